"""Zhao, Yin and Zhao 2020: global-local features with adaptive attention."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tfcaption.data import Box, Example
from tfcaption.detection.faster_rcnn import FasterRCNN, load_detector
from tfcaption.detection.roi_features import RoiFeatures
from tfcaption.errors import InputError, MissingBoxesError
from tfcaption.features.backbones import Backbone
from tfcaption.features.cache import FeatureCache
from tfcaption.features.extraction import Features, cast_to_float16, cast_to_float32, fill_cache
from tfcaption.layers import LSTM, Linear, Noise, VisualSentinel
from tfcaption.models.corpus import Corpus
from tfcaption.models.decoder import Tensors, repeat_for_sequences
from tfcaption.models.encoder import Encoder, TrainingInputs, WordDecoder
from tfcaption.papers.attention_decoder import AttentionDecoder
from tfcaption.papers.paper import Paper
from tfcaption.recipes.adaptive import GIVEN_BOXES, AdaptiveRecipe
from tfcaption.runtime.compilation import supports_xla
from tfcaption.utils.arrays import Arrays
from tfcaption.utils.hashing import hash_arrays, hash_values


@keras.saving.register_keras_serializable("tfcaption")
class AdaptiveDecoder(AttentionDecoder):
    """Fuses the global feature G and the local ones L for the LSTM, then applies the sentinel.

        v = Σ_i softmax(wᵀ tanh(W_h h[t−1] + W_f f_i + b))_i f_i,  f ∈ {G, L_1 … L_n}    eqs. 5–7
        h[t], s = LSTM([w, v], h[t−1])                                                   eqs. 12–13
        p = softmax(W_p (ĉ + h[t])), with ĉ from `VisualSentinel`                        eq. 17

    Args:
        regions: With "grid" it is Lu et al.'s model: v is the grid's mean at every step.
        sentinel: False fixes β at 0. True needs the `LSTM` cell, whose fifth gate gives s.
    """

    def __init__(
        self, vocabulary_size: int, regions: str = "boxes", sentinel: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(vocabulary_size, **kwargs)
        self.regions = regions
        self.sentinel = sentinel
        self.add_cell()
        if sentinel and not getattr(self.cell, "sentinel", False):
            raise InputError(
                "The sentinel is a gate of `LSTM(sentinel=True)`. With another cell, set "
                "`sentinel=False`.",
                parameter="sentinel",
            )
        self.adaptive_attention = VisualSentinel(self.attention_units)
        self.value_projection = Linear(self.units)

    def create_cell(self) -> keras.Layer:
        return LSTM(self.units, self.feature_units, sentinel=self.sentinel)

    def prepare(self, inputs: Tensors, noise: Noise) -> Tensors:
        memory = super().prepare(inputs, noise)
        values = memory["values"]
        if self.feature_units != self.units:
            values = self.value_projection(values)
        arguments = {"value": values, "keys": self.adaptive_attention.compute_keys(values)}
        if "mask" in inputs:
            arguments["value_mask"] = inputs["mask"]
        return memory | {"sentinel_arguments": arguments}

    def step(
        self, memory: Tensors, state: Tensors, embedded: Any, noise: Noise
    ) -> tuple[Tensors, Any, Tensors]:
        if self.regions == "grid":
            fused = repeat_for_sequences(memory["mean"], state["h"])
        else:
            fused, _ = self.attend_to_regions(memory, state["h"])
        state = self.cell(state, projected=embedded, context=fused)
        context, alpha, beta = self.adaptive_attention(
            state["h"], sentinel=state.pop("s", None), **memory["sentinel_arguments"]
        )
        attention = {"attention": alpha} | ({"sentinel": beta} if self.sentinel else {})
        return state, context + state["h"], attention


class RegionEncoder(Encoder):
    """Gives fc7 `regions` `(batch_size, 1 + max_boxes, 4096)`, the whole image first, their `mask`,
    and the `boxes` `(batch_size, max_boxes, 4)` as (top, left, bottom, right) fractions.

    Its state is a copy of the detector, unless the boxes come with the data.
    """

    def __init__(self, recipe: AdaptiveRecipe, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.recipe = recipe
        self.max_boxes = recipe.max_boxes if recipe.regions == "boxes" else 0
        if self.max_boxes:
            self.accepted_inputs = frozenset({"boxes"})
        if recipe.detector == GIVEN_BOXES:
            self.required_inputs = self.accepted_inputs
        self.roi_features = RoiFeatures(backbone)
        self.detector: FasterRCNN | None = None

    def fit(self, corpus: Corpus, features: Features) -> tuple[Arrays, TrainingInputs]:
        return self.state, super().fit(corpus, features)[1]

    def set_initial_state(self, state: Arrays) -> None:
        """Extraction needs the detector, so it is created here and not in `load_state`."""
        if not state and self.accepted_inputs and not self.required_inputs:
            state = load_detector(self.recipe.detector).to_arrays()
        super().set_initial_state(state)
        if state:
            self.detector = FasterRCNN.from_arrays(state)
            self.detector.verify_backbone(self.backbone)

    def compute_frozen_features(self, pixels: tf.Tensor, boxes: Tensors | None = None) -> Tensors:
        features = super().compute_frozen_features(pixels)
        return features | cast_to_float16(
            self._find_regions(cast_to_float32(features)["grid"], boxes)
        )

    def create_zero_features(self) -> Tensors:
        boxes = tf.zeros((1, self.max_boxes, 4))
        regions = tf.zeros((1, 1 + self.max_boxes, self.roi_features.units))
        features = {"regions": regions, "boxes": boxes, "mask": boxes[..., 0] > 0}
        return super().create_zero_features() | features

    def _find_regions(self, grid: tf.Tensor, given: Tensors | None) -> Tensors:
        if not self.max_boxes:
            no_boxes = tf.zeros((tf.shape(grid)[0], 0, 4))
            given = {"boxes": no_boxes, "mask": no_boxes[..., 0] > 0}
        if given is not None:
            return given | {"regions": self._pool_regions(grid, given["boxes"])}
        if self.required_inputs or self.detector is None:
            raise MissingBoxesError
        found = self.detector.detect(grid, self.roi_features, self.recipe.proposals, self.max_boxes)
        regions = tf.concat([self._pool_regions(grid, found["boxes"][:, :0]), found["features"]], 1)
        return {"regions": regions, "boxes": found["boxes"], "mask": found["mask"]}

    def _pool_regions(self, grid: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
        whole_image = tf.zeros((tf.shape(grid)[0], 1, 4)) + tf.constant([0.0, 0.0, 1.0, 1.0])
        return self.roi_features(grid, tf.concat([whole_image, boxes], 1))

    def derive_features(self, features: Features, examples: Sequence[Example]) -> Features:
        detector = hash_arrays(x for _, x in sorted(self.state.items())), self.recipe.proposals
        cache = FeatureCache(
            "regions", 1, features.cache_name, self.roi_features.checksum, self.max_boxes, detector
        )
        keys = features.keys
        if self.required_inputs:
            keys = [hash_values(key, x.boxes) for key, x in zip(keys, examples, strict=True)]

        def load_inputs(index: int) -> Arrays:
            arrays = features.read(index)
            if not self.required_inputs:
                return {"grid": arrays["grid"]}
            return {"grid": arrays["grid"]} | self.encode_boxes(
                examples[index].boxes, arrays["size"]
            )

        def compute_regions(batch: Tensors) -> Tensors:
            grid = batch.pop("grid")
            return self._find_regions(grid, batch or None)

        options: Any = {"jit_compile": supports_xla(self), "batch_size": 32}
        fill_cache(cache, keys, load_inputs, compute_regions, "Region features", **options)
        return Features.from_cache(cache, features.keys, keys, features.errors)

    def encode_boxes(self, boxes: Sequence[Box] | None, size: np.ndarray) -> Arrays:
        if boxes is None:
            raise MissingBoxesError
        ranked = sorted(boxes, key=lambda box: -box.score)
        coco = np.array([(box.x, box.y, box.width, box.height) for box in ranked], np.float32)
        encoded = self.convert_coco_boxes(coco.reshape(1, -1, 4), size[None])
        return {name: tensor[0].numpy() for name, tensor in encoded.items()}

    def convert_coco_boxes(self, boxes: tf.Tensor, sizes: tf.Tensor) -> Tensors:
        """Convert `(batch_size, n, 4)` as (x, y, width, height) in pixels, masking empty ones."""
        padded = tf.pad(boxes, [(0, 0), (0, self.max_boxes), (0, 0)])[:, : self.max_boxes]
        x, y, width, height = tf.unstack(tf.reshape(padded, (-1, self.max_boxes, 4)), axis=2)
        scale = tf.cast(tf.maximum(tf.tile(sizes, (1, 2)), 1), tf.float32)[:, None]
        corners = ops.clip(tf.stack([y, x, y + height, x + width], -1) / scale, 0, 1)
        return {"boxes": corners, "mask": tf.reduce_all(corners[..., 2:] > corners[..., :2], -1)}

    def call(self, features: Mapping[str, tf.Tensor]) -> Tensors:
        features = self.apply_finetuned_layers(features)
        regions, boxes = features["regions"], features["boxes"]
        if self.is_finetuned:  # The boxes remain those of the frozen detector.
            regions = self._pool_regions(features["grid"], boxes)
        mask = tf.pad(features["mask"], [(0, 0), (1, 0)], constant_values=True)
        return {"regions": regions, "mask": mask, "boxes": boxes}

    def explain_outputs(self, outputs: Arrays, decode_words: WordDecoder) -> dict[str, Any]:
        return {"boxes": outputs["boxes"][outputs["mask"][1:]]}


def _create_encoder(recipe: AdaptiveRecipe, backbone: Backbone) -> Encoder:
    return Encoder(backbone) if recipe.regions == "grid" else RegionEncoder(recipe, backbone)


PAPER = Paper(AdaptiveDecoder, _create_encoder)
