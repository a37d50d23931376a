"""Images with ground-truth boxes, as the detector's training and evaluation read them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import tensorflow as tf

from tfcaption.data import Example, Skipped, compute_image_hashes, find_duplicates, log_skipped
from tfcaption.data.splits.duplicates import group_duplicates
from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone
from tfcaption.features.extraction import Features, Tensors, extract_backbone_features
from tfcaption.runtime.compilation import supports_xla
from tfcaption.runtime.precision import resolve_precision
from tfcaption.utils.arrays import Arrays
from tfcaption.utils.progress import track_progress

VALIDATION_FRACTION = 0.1
MIN_PADDED_BOXES = 16
PROPOSALS_PER_BATCH = 256


@dataclass(frozen=True)
class DetectionDataset:
    """Examples and their cached feature maps, in the same order."""

    examples: Sequence[Example]
    features: Features

    @classmethod
    def from_examples(cls, backbone: Backbone, examples: Sequence[Example]) -> Self:
        """Extract the feature maps of `examples`. Unreadable images are logged and excluded."""
        paths = [example.image for example in examples]
        features = extract_backbone_features(backbone, paths, resolve_precision("auto"))
        log_skipped(Skipped(str(path), reason) for path, reason in features.errors.items())
        readable = [example for example in examples if example.image not in features.errors]
        return cls(readable, features.select_arrays("grid", "size"))

    def __len__(self) -> int:
        return len(self.examples)

    def select_images(self, indices: Sequence[int]) -> Self:
        return type(self)([self.examples[i] for i in indices], self.features.select_images(indices))

    def exclude_duplicates(self, other: DetectionDataset) -> Self:
        """Return the images that are neither copies nor near-duplicates of an image in `other`."""
        is_duplicate = find_duplicates(self._hash_images(), other._hash_images())
        return self.select_images(np.flatnonzero(~is_duplicate).tolist())

    def split_validation(self) -> tuple[Self, Self]:
        """Return the training images and about a tenth for validation, by a hash of their content.

        Near-duplicates stay together. Their cluster is keyed by its largest file, so adding other
        images or reduced copies moves none.
        """
        labels = group_duplicates(self._hash_images())
        file_sizes = [example.image.stat().st_size for example in self.examples]
        members = sorted(zip(file_sizes, self.features.keys, labels, strict=True))
        cluster_keys = {label: key for _, key, label in members}
        positions = np.array([int(cluster_keys[label][:8], 16) / 16**8 for label in labels])
        boxed_positions = (x for x, e in zip(positions, self.examples, strict=True) if e.boxes)
        is_held_out = positions <= max(VALIDATION_FRACTION, min(boxed_positions, default=0))
        return (
            self.select_images(np.flatnonzero(~is_held_out).tolist()),
            self.select_images(np.flatnonzero(is_held_out).tolist()),
        )

    def require_boxes(self, purpose: str) -> None:
        """Raise `InputError`, naming `purpose`, if no image has a box."""
        if not any(example.boxes for example in self.examples):
            raise InputError(
                f"No readable image with a box is left for {purpose}. Training and validation "
                "each need at least one, and cannot share it."
            )

    def read_batch(
        self, indices: Sequence[int] | np.ndarray, classes: Sequence[str] = ()
    ) -> Arrays:
        """Return `grid` and `size`; given `classes`, also ground-truth `boxes` and `labels`.

        Boxes are padded with zeros to a power of two, so that few shapes are compiled.
        """
        batch = self.features.read_batch(indices)
        if not classes:
            return batch
        true_boxes = [self.examples[index].boxes or () for index in indices]
        box_count = max(MIN_PADDED_BOXES, 1 << (max(map(len, true_boxes)) - 1).bit_length())
        boxes = np.zeros((len(indices), box_count, 4), np.float32)
        labels = np.zeros((len(indices), box_count), np.int32)
        for row, image_boxes in enumerate(true_boxes):
            for column, box in enumerate(image_boxes):
                boxes[row, column] = box.y, box.x, box.y + box.height, box.x + box.width
                labels[row, column] = classes.index(box.label)
        boxes /= np.tile(batch["size"], 2)[:, None]
        return batch | {"boxes": boxes.clip(0, 1), "labels": labels}

    def map_batches(
        self,
        compute: Callable[[Tensors], Tensors],
        proposals: int,
        title: str,
        classes: Sequence[str] = (),
    ) -> Iterator[Arrays]:
        """Yield each image's row of `compute(read_batch(indices, classes))`.

        Args:
            compute: Maps a batch to a batch of outputs.
            proposals: The number of boxes that `compute` pools in an image. It sets the batch size.
            title: The label of the progress bar.
            classes: As in `read_batch`.
        """
        batch_size = min(len(self), max(1, PROPOSALS_PER_BATCH // proposals))
        compute_batch = tf.function(compute, jit_compile=supports_xla(), autograph=False)
        with track_progress(title, len(self)) as advance:
            for start in range(0, len(self), batch_size):
                indices = np.arange(start, min(start + batch_size, len(self)))
                outputs = compute_batch(self.read_batch(np.resize(indices, batch_size), classes))
                arrays = {name: output.numpy() for name, output in outputs.items()}
                for row in range(len(indices)):
                    yield {name: array[row] for name, array in arrays.items()}
                advance(len(indices))

    def _hash_images(self) -> np.ndarray:
        return compute_image_hashes([example.image for example in self.examples])
