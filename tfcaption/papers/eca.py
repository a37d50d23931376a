"""Zhou and He: image captioning with efficient channel attention."""

from typing import Any

import keras

from tfcaption.layers import ECA, Noise
from tfcaption.models.decoder import Tensors
from tfcaption.papers.paper import Paper
from tfcaption.papers.soft import SoftDecoder


@keras.saving.register_keras_serializable("tfcaption")
class EcaDecoder(SoftDecoder):
    """`SoftDecoder` on regions whose channels ECA has rescaled (eqs. 3–9).

    Args:
        eca: False gives the same model without channel attention.
    """

    def __init__(self, vocabulary_size: int, eca: bool = True, **kwargs: Any) -> None:
        super().__init__(vocabulary_size, **kwargs)
        self.eca = eca
        self.channel_attention = self.create_channel_attention() if eca else None

    def create_channel_attention(self) -> keras.Layer:
        """Return a layer that maps `(batch_size, num_regions, channels)` to the same shape.

        It may return `(outputs, gates)`, and figures then draw the gates.
        """
        return ECA(return_gates=True)

    def prepare(self, inputs: Tensors, noise: Noise) -> Tensors:
        if self.channel_attention is None:
            return super().prepare(inputs, noise)
        regions, *gates = keras.tree.flatten(self.channel_attention(inputs["regions"]))
        memory = super().prepare(inputs | {"regions": regions}, noise)
        return memory | ({"channel_weights": gates[0]} if gates else {})


PAPER = Paper(EcaDecoder)
