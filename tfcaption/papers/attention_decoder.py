"""The base of the decoders that attend to image regions."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.layers import LSTM, AdditiveAttention, Linear, Noise, Projection
from tfcaption.layers.pooling import compute_masked_mean
from tfcaption.models.decoder import Tensors, repeat_for_sequences
from tfcaption.papers.recurrent_decoder import RecurrentDecoder


class AttentionDecoder(RecurrentDecoder):
    """Projects the regions, attends to them, and initializes the cell from their mean.

    `inputs["mask"]`, shape `(batch_size, num_regions)`, is false for padded regions. Only the
    encoder of `adaptive` pads.

    Args:
        feature_units: The size of a projected region.
        attention_units: The size of the attention's hidden layer.
    """

    def __init__(
        self,
        vocabulary_size: int,
        feature_units: int = 512,
        attention_units: int = 512,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, **kwargs)
        self.feature_units = feature_units
        self.attention_units = attention_units
        self.projection = Projection(feature_units)
        self.attention = self.create_attention()
        self.initial_hidden = Linear(self.units)
        self.initial_cell = Linear(self.units)

    def create_cell(self) -> keras.Layer:
        """Return the recurrent cell: an `LSTM`, or a Keras cell such as `GRUCell(self.units)`."""
        return LSTM(self.units, self.feature_units)

    def create_attention(self) -> keras.Layer:
        """Return a layer from `(query, value)` to `(context, weights)`, as `AdditiveAttention`.

        If it has `compute_keys(value)`, that runs once for an image and is passed as `keys`. With
        padded regions it also receives `value_mask`, and in `keyword` a `query_bias`.
        """
        return AdditiveAttention(self.attention_units)

    def prepare(self, inputs: Tensors, noise: Noise) -> Tensors:
        values = noise.dropout(self.projection(inputs["regions"]), self.dropout)
        arguments = {"value_mask": inputs["mask"]} if "mask" in inputs else {}
        if hasattr(self.attention, "compute_keys"):
            arguments["keys"] = self.attention.compute_keys(values)
        mean = compute_masked_mean(values, inputs.get("mask"))
        return {"values": values, "mean": mean, "attention_arguments": arguments}

    def start(self, memory: Tensors, condition: tf.Tensor) -> Tensors:
        layers = {"h": self.initial_hidden, "c": self.initial_cell}
        return {
            name: repeat_for_sequences(ops.tanh(layers[name](memory["mean"])), condition)
            for name in self.cell.state_names
        }

    def embed(self, token_ids: tf.Tensor, noise: Noise) -> Any:
        return self.cell.project(self.lookup(token_ids, noise))

    def attend_to_regions(
        self, memory: Tensors, query: tf.Tensor, **kwargs: Any
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the context and the attention weights for `query`."""
        return self.attention(query, memory["values"], **memory["attention_arguments"], **kwargs)
