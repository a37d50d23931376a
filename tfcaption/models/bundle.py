"""A trained model's parts, and their weights by name."""

from dataclasses import dataclass
from functools import cached_property

import keras
import numpy as np

from tfcaption.errors import InputError
from tfcaption.models.caption_model import create_caption_model, get_input_shapes
from tfcaption.models.encoder import Encoder
from tfcaption.recipes import Recipe
from tfcaption.runtime.traversal import get_named_weights
from tfcaption.text import TokenIndex, Tokenizer, Vocabulary
from tfcaption.utils.arrays import Arrays

ENCODER_PREFIX = "encoder/"
BACKBONE_PREFIX = "backbone/"


@dataclass(frozen=True, eq=False)
class ModelBundle:
    """Everything that captions an image. `decoder` is a `Decoder` or any Keras layer."""

    recipe: Recipe
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    encoder: Encoder
    decoder: keras.Layer

    @cached_property
    def model(self) -> keras.Model:
        """The decoder as a functional model, from the encoder's outputs and token ids to logits."""
        return create_caption_model(self.decoder, get_input_shapes(self.encoder), self.recipe.paper)

    @cached_property
    def token_index(self) -> TokenIndex:
        return TokenIndex(self.vocabulary, self.tokenizer)

    def get_named_weights(self) -> dict[str, keras.Variable]:
        """Return the decoder's weights and any fine-tuned ones, by their keys in a run."""
        layers = self.encoder.finetuned_layers
        finetuned = layers.weights if layers is not None and self.encoder.is_finetuned else []
        return get_named_weights(self.decoder, "decoder") | {
            f"{BACKBONE_PREFIX}{index}": weight for index, weight in enumerate(finetuned)
        }

    def get_weight_arrays(self) -> Arrays:
        return {name: weight.numpy() for name, weight in self.get_named_weights().items()}

    def get_arrays(self) -> Arrays:
        """Return the weights and the encoder's state, as a run stores them."""
        state = {ENCODER_PREFIX + name: array for name, array in self.encoder.state.items()}
        return state | self.get_weight_arrays()

    def assign_weights(self, arrays: Arrays, allow_new_tokens: bool = False) -> None:
        """Set the weights from `arrays`, whose other entries are ignored.

        Args:
            allow_new_tokens: Whether `arrays` may be of a smaller vocabulary. The new tokens keep
                their present weights.
        """
        self.encoder.is_finetuned = has_finetuned_weights(arrays)
        weights = self.get_named_weights()
        stored = {name for name in arrays if name.startswith(("decoder/", BACKBONE_PREFIX))}
        if mismatched := weights.keys() ^ stored:
            raise InputError(
                f"The stored weights do not fit {type(self.decoder).__name__}: only one of them "
                f"has {min(mismatched)}."
            )
        for name, weight in weights.items():
            if not self._assign_weight(weight, arrays[name], allow_new_tokens):
                raise InputError(
                    f"The stored weights do not fit {type(self.decoder).__name__}. Expected "
                    f"{name} to have the shape {weight.shape}. Received: {arrays[name].shape}."
                )

    def assign_matching_weights(self, arrays: Arrays) -> list[str]:
        """Set each weight that `arrays` has in a compatible shape, and return those names."""
        return [
            name
            for name, weight in self.get_named_weights().items()
            if name in arrays and self._assign_weight(weight, arrays[name], allow_new_tokens=True)
        ]

    def _assign_weight(
        self, weight: keras.Variable, value: np.ndarray, allow_new_tokens: bool
    ) -> bool:
        """Assign `value` if its shape is compatible, and return whether it is."""
        is_compatible = value.ndim == weight.ndim and all(
            old == new or (allow_new_tokens and old < new == len(self.vocabulary))
            for old, new in zip(value.shape, weight.shape, strict=True)
        )
        if is_compatible:
            merged = np.array(weight.numpy())
            merged[tuple(map(slice, value.shape))] = value
            weight.assign(merged)
        return is_compatible


def has_finetuned_weights(arrays: Arrays) -> bool:
    return f"{BACKBONE_PREFIX}0" in arrays


def get_encoder_state(arrays: Arrays) -> Arrays:
    return {
        name.removeprefix(ENCODER_PREFIX): array
        for name, array in arrays.items()
        if name.startswith(ENCODER_PREFIX)
    }
