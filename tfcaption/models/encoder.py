"""The base encoder, which gives a backbone's regions and pooled vector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfcaption.data import Box, Example
from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone
from tfcaption.features.cache import FeatureCache
from tfcaption.features.extraction import (
    Features,
    Tensors,
    cast_to_float16,
    cast_to_float32,
    extract_backbone_features,
    extract_from_images,
)
from tfcaption.models.corpus import Corpus
from tfcaption.utils.arrays import Arrays

# From image indices `(batch_size,)`, caption indices `(batch_size, num_sequences)` and a generator,
# the features that replace the encoder's own predictions in training.
type TrainingInputs = Callable[[np.ndarray, np.ndarray, np.random.Generator], Arrays]
# From token ids, the words to display.
type WordDecoder = Callable[[np.ndarray], tuple[str, ...]]


@dataclass(frozen=True)
class FrozenStem:
    """The backbone below the fine-tuned layers. Being no layer, it is hidden from Keras."""

    model: keras.Model


class Encoder(keras.Layer):
    """Turns pixels into a decoder's inputs, in two parts.

    `compute_frozen_features` never changes, so `extract_features` caches its results. `call` does
    the rest: any fine-tuned layers, and any look-up in the state that `fit` learned.

    Args:
        backbone: The pretrained image model.
        spatial: Whether to give `regions` `(batch_size, num_regions, channels)` as well as `pooled`
            `(batch_size, channels)`.

    Attributes:
        state: What `fit` learned from the training split. The run stores it.
        accepted_inputs: What a caller may supply for an image: "keywords" or "boxes".
        required_inputs: What a caller must supply.
        num_variants: The most conditions that an image gets. Each gets a caption.
        uses_oracle: Whether validation always reads the references, as training did.
        rerank: None, or a function from features and token ids `(batch_size, n, num_steps)` to a
            bonus `(batch_size, n)` that is added to the final scores of a beam.
        estimate_confidence: None, or a function from the same arguments to values in [0, 1].
        is_finetuned: Whether `finetuned_layers` replace the backbone's own upper layers.
    """

    accepted_inputs: frozenset[str] = frozenset()
    required_inputs: frozenset[str] = frozenset()
    num_variants = 1
    uses_oracle = False
    rerank: Callable[[Mapping[str, tf.Tensor], tf.Tensor], tf.Tensor] | None = None
    estimate_confidence: Callable[[Mapping[str, tf.Tensor], tf.Tensor], tf.Tensor] | None = None

    def __init__(self, backbone: Backbone, spatial: bool = True, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.backbone = backbone
        self.spatial = spatial
        self.state: Arrays = {}
        self.is_finetuned = False
        self.finetuned_layers: keras.Model | None = None

    def build(self, input_shape: Any) -> None:
        """Weights are created by `load_state` and `split_backbone`, before the first call."""

    def split_backbone(self, block: str) -> None:
        """Copy the backbone's layers from `block` upwards, for `is_finetuned` to switch to."""
        stem, self.finetuned_layers = self.backbone.split(block)
        self.stem = FrozenStem(stem)

    def compute_frozen_features(self, pixels: tf.Tensor, boxes: Tensors | None = None) -> Tensors:
        """Return the features of uint8 `(batch_size, size, size, 3)`, as the cache holds them."""
        stem_features = self._compute_stem_features(pixels) if self.is_finetuned else {}
        return cast_to_float16(self.backbone(pixels) | stem_features)

    def create_zero_features(self) -> Tensors:
        """Return zeros shaped as one image's frozen features."""
        channels = self.backbone.channels
        shapes = {"grid": (*self.backbone.grid, channels), "pooled": (channels,)}
        if self.is_finetuned:
            shapes["cut"] = self.stem.model.output.shape[1:]
        return {name: tf.zeros((1, *shape)) for name, shape in shapes.items()}

    def _compute_stem_features(self, pixels: tf.Tensor) -> Tensors:
        outputs = self.stem.model(self.backbone.normalize(pixels), training=False)
        return {"cut": tf.cast(outputs, tf.float32)}

    def extract_features(self, examples: Sequence[Example], precision: str) -> Features:
        """Return `compute_frozen_features` of each readable image, through the cache."""
        backbone = self.backbone
        features = extract_backbone_features(backbone, [x.image for x in examples], precision)
        readable = [example for example in examples if example.image not in features.errors]
        features = self.derive_features(features, readable)
        if not self.is_finetuned:
            return features
        precision = backbone.resolve_precision(precision)
        cache = FeatureCache("cut", 2, backbone.checksum, precision, self.stem.model.name)
        with backbone.use_precision(precision):
            stem_features = extract_from_images(
                cache, [x.image for x in readable], backbone, self._compute_stem_features
            )
        return features.join(stem_features.select_arrays("cut"))

    def derive_features(self, features: Features, examples: Sequence[Example]) -> Features:
        """Return what this encoder reads from the cache, given the backbone's features."""
        if self.spatial and not self.is_finetuned:
            return features.select_arrays("grid", "pooled")
        return features.select_arrays("pooled")

    def call(self, features: Mapping[str, tf.Tensor]) -> Tensors:
        features = self.apply_finetuned_layers(features)
        outputs = {"pooled": features["pooled"]}
        if self.spatial:
            _, height, width, channels = features["grid"].shape
            outputs["regions"] = tf.reshape(features["grid"], (-1, height * width, channels))
        return outputs

    def apply_finetuned_layers(self, features: Mapping[str, tf.Tensor]) -> Tensors:
        """Return `features` in float32, with the fine-tuned `grid` and `pooled` if any."""
        features = cast_to_float32(features)
        if not self.is_finetuned or self.finetuned_layers is None:
            return features
        outputs = self.finetuned_layers(features["cut"], training=False)
        return features | self.backbone.format_outputs(outputs)

    def fit(self, corpus: Corpus, features: Features) -> tuple[Arrays, TrainingInputs]:
        """Learn from the training split. Return the new `state`, and the inputs for training.

        `self.state` is that of the run that this one starts from, if any.
        """
        return {}, lambda images, captions, generator: {}

    def set_initial_state(self, state: Arrays) -> None:
        """Take a stored run's state, or an empty one. It is called before any extraction."""
        self.state = state

    def load_state(self, state: Arrays) -> None:
        """Create the weights that `call` reads from `state`. It is called once."""
        self.state = state

    def calibrate_confidence(
        self, features: Features, token_ids: np.ndarray, cider: np.ndarray
    ) -> None:
        """Update `state` for `estimate_confidence`, from each validation caption and its score."""

    def add_table(self, name: str, values: np.ndarray) -> keras.Variable:
        """Add a non-trainable weight. Integers are int64: XLA cannot read int32 on a GPU."""
        dtype = "int64" if values.dtype.kind in "iu" else "float32"
        return self.add_weight(
            values.shape, lambda *_, **__: values.astype(dtype), dtype, trainable=False, name=name
        )

    def read_oracle_inputs(self, corpus: Corpus) -> Arrays:
        """Return inputs read from each image's own references. They give an upper bound."""
        raise InputError(
            "`oracle` needs a model that takes attributes or keywords.", parameter="oracle"
        )

    def encode_boxes(self, boxes: Sequence[Box] | None, size: np.ndarray) -> Arrays:
        """Return one image's `boxes` and `mask`, if `accepted_inputs` has "boxes"."""
        raise NotImplementedError

    def explain_outputs(self, outputs: Arrays, decode_words: WordDecoder) -> dict[str, Any]:
        """Return fields of an `Explanation`, given one image's outputs of `call`."""
        has_grid = self.spatial and self.backbone.has_spatial_grid
        return {"grid": self.backbone.grid} if has_grid else {}
