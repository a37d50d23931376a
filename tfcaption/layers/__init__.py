"""The papers' building blocks, as Keras layers.

An image has several sequences: its captions in training, and its beams in decoding. Per-sequence
tensors have the leading axes `(batch_size, num_sequences)`. Per-image tensors have `(batch_size,)`
alone, and are shared by the image's sequences.
"""

from tfcaption.layers.additive_attention import AdditiveAttention
from tfcaption.layers.eca import ECA
from tfcaption.layers.linear import Linear
from tfcaption.layers.lstm import LSTM
from tfcaption.layers.noise import Noise
from tfcaption.layers.projection import Projection
from tfcaption.layers.semantic_attention import SemanticAttention
from tfcaption.layers.visual_sentinel import VisualSentinel

__all__ = [
    "ECA",
    "LSTM",
    "AdditiveAttention",
    "Linear",
    "Noise",
    "Projection",
    "SemanticAttention",
    "VisualSentinel",
]
