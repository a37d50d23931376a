"""Train and evaluate a Faster R-CNN on boxes in COCO's instances format."""

import json
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfcaption.data import Example, read_instances, select_subset
from tfcaption.detection.dataset import DetectionDataset
from tfcaption.detection.faster_rcnn import (
    DEFAULT_PROPOSALS,
    FILE_NAME,
    FasterRCNN,
    load_detector,
    save_detector,
)
from tfcaption.detection.metrics import predict_boxes, score_boxes
from tfcaption.detection.roi_features import RoiFeatures
from tfcaption.detection.training import label_regions, train_heads, train_proposal_network
from tfcaption.errors import InputError, OutputExistsError
from tfcaption.features.backbones import load_backbone
from tfcaption.utils.files import OUTPUT_MARKER, check_output_path, write_output

logger = logging.getLogger(__name__)

DEFAULT_HEAD_IMAGES = 2000
REPORT_NAME = "detector.json"


def train_detector(
    data: str | Path,
    images: str | Path,
    out: str | Path,
    *,
    val: str | Path | None = None,
    backbone: str = "vgg16",
    epochs: int | None = None,
    proposals: int = DEFAULT_PROPOSALS,
    head_images: int = DEFAULT_HEAD_IMAGES,
    limit: int | None = None,
    seed: int = 0,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Train a detector, and write `detector.npz` and `detector.json`.

    Args:
        data: A COCO instances JSON file.
        images: The directory that holds the images of `data` and of `val`.
        out: The output directory. It must hold no detector.
        val: Instances for validation. By default, about a tenth of `data` is held out.
        backbone: A keras-hub VGG classifier preset.
        epochs: The proposal network's epochs. By default 3, and at least 500 steps.
        proposals: The number of boxes in an image that pass through fc6 in validation.
        head_images: The maximum number of images for the heads, whose fc7 is held in memory.
        limit: Keep a stable random subset of this many images from each file.
        seed: The seed of the initial weights and of shuffling.
        encoding: The text encoding of `data` and `val`.

    Returns:
        The content of `detector.json`: the validation scores and the settings.
    """
    _check_minimum(1, epochs=epochs, proposals=proposals, head_images=head_images, limit=limit)
    _check_minimum(0, seed=seed)
    output_directory = Path(out).expanduser()
    examples, classes = read_instances(data, images, encoding)
    val_examples = read_instances(val, images, encoding)[0] if val else None
    _prepare_output_directory(output_directory)
    vgg = load_backbone(backbone)
    roi_features = RoiFeatures(vgg)

    dataset = DetectionDataset.from_examples(vgg, _limit_examples(examples, limit))
    if val_examples is None:
        train_set, val_set = dataset.split_validation()
    else:
        val_set = DetectionDataset.from_examples(vgg, _limit_examples(val_examples, limit))
        train_set = dataset.exclude_duplicates(val_set)
        if duplicate_count := len(dataset) - len(train_set):
            logger.info(f"Excluded {duplicate_count:,} training images that are also in {val}.")
    train_set.require_boxes("training")
    val_set.require_boxes("validation")
    logger.info(f"Training on {len(train_set):,} images; {len(val_set):,} are for validation.")

    rng = np.random.default_rng(seed)
    weight_seed = int(rng.integers(2**31))
    detector = FasterRCNN(classes, vgg.channels, roi_features.units, vgg.checksum, weight_seed)
    train_proposal_network(detector, train_set, epochs, rng)
    head_set = train_set.select_images(rng.permutation(len(train_set))[:head_images].tolist())
    train_heads(detector, label_regions(detector, roi_features, head_set), rng)
    _prepare_output_directory(output_directory)
    save_detector(detector, output_directory)

    errors = {**dataset.features.errors, **val_set.features.errors}
    report = {
        "generator": OUTPUT_MARKER,
        **_score_detector(load_detector(output_directory), roi_features, val_set, proposals),
        "train_images": len(train_set),
        "head_images": len(head_set),
        "backbone": backbone,
        "epochs": epochs,
        "seed": seed,
        "skipped": [{"item": str(path), "reason": reason} for path, reason in errors.items()],
    }
    with write_output(output_directory / REPORT_NAME) as temporary_path:
        text = json.dumps(report, ensure_ascii=False, indent=1) + "\n"
        temporary_path.write_text(text, encoding="utf-8")
    return report


def evaluate_detector(
    data: str | Path,
    images: str | Path,
    source: str | Path = "",
    *,
    backbone: str = "vgg16",
    proposals: int = DEFAULT_PROPOSALS,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Score a detector. Classes are matched by name.

    Args:
        data: A COCO instances JSON file.
        images: The directory that holds its images.
        source: A detector's directory. By default, the shipped detector is scored.
        backbone: The backbone that the detector was trained on.
        proposals: The number of boxes in an image that pass through fc6.
        encoding: The text encoding of `data`.

    Returns:
        `AP`, `AP50` and `recall` in [0, 1], with the numbers of `images` and `proposals`.
    """
    _check_minimum(1, proposals=proposals)
    examples, _ = read_instances(data, images, encoding)
    detector, vgg = load_detector(source), load_backbone(backbone)
    detector.verify_backbone(vgg)
    dataset = DetectionDataset.from_examples(vgg, examples)
    dataset.require_boxes("validation")
    return _score_detector(detector, RoiFeatures(vgg), dataset, proposals)


def _score_detector(
    detector: FasterRCNN, roi_features: RoiFeatures, dataset: DetectionDataset, proposals: int
) -> dict[str, Any]:
    predictions = predict_boxes(detector, roi_features, dataset, proposals)
    scores = score_boxes(predictions, [example.boxes or () for example in dataset.examples])
    return {**scores, "images": len(dataset), "proposals": proposals}


def _limit_examples(examples: Sequence[Example], limit: int | None) -> list[Example]:
    return [examples[index] for index in select_subset([x.id for x in examples], limit)]


def _check_minimum(minimum: int, **settings: int | None) -> None:
    for name, value in settings.items():
        if value is not None and value < minimum:
            raise InputError(
                f"`{name}` must be at least {minimum}. Received: {value}", parameter=name
            )


def _prepare_output_directory(directory: Path) -> None:
    """Create `directory`. Refuse one that is not writable, or whose files would be replaced."""
    try:
        if (directory / FILE_NAME).exists(follow_symlinks=False):
            raise OutputExistsError(
                f"{directory} already holds a detector. Remove it, or change `out`.",
                parameter="out",
            )
        check_output_path(directory / REPORT_NAME)
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to the directory {directory}: {error.strerror}.", parameter="out"
        ) from error
