"""Vinyals et al. 2015, *Show and Tell: A Neural Image Caption Generator*."""

from typing import Any

import keras
import tensorflow as tf

from tfcaption.layers import Noise, Projection
from tfcaption.models.decoder import Tensors, repeat_for_sequences
from tfcaption.models.encoder import Encoder
from tfcaption.papers.paper import Paper
from tfcaption.papers.recurrent_decoder import RecurrentDecoder


@keras.saving.register_keras_serializable("tfcaption")
class NicDecoder(RecurrentDecoder):
    """The pooled image vector is the LSTM's first input, and is not used again (eqs. 10–12)."""

    def __init__(self, vocabulary_size: int, **kwargs: Any) -> None:
        super().__init__(vocabulary_size, **kwargs)
        self.image_projection = Projection(self.embedding, activate=False)
        self.add_cell()

    def prepare(self, inputs: Tensors, noise: Noise) -> Tensors:
        x = self.image_projection(noise.dropout(inputs["pooled"], self.dropout))
        return self.cell(self.cell.zero_state(x), projected=self.cell.project(x))

    def start(self, memory: Tensors, condition: tf.Tensor) -> Tensors:
        return {name: repeat_for_sequences(x, condition) for name, x in memory.items()}

    def embed(self, token_ids: tf.Tensor, noise: Noise) -> Any:
        return self.cell.project(self.lookup(token_ids, noise))

    def step(
        self, memory: Tensors, state: Tensors, embedded: Any, noise: Noise
    ) -> tuple[Tensors, Any, Tensors]:
        state = self.cell(state, projected=embedded)
        return state, state["h"], {}


PAPER = Paper(NicDecoder, lambda recipe, backbone: Encoder(backbone, spatial=False))
