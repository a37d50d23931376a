"""The layers of SigLIP's two towers (Zhai et al. 2023, Tschannen et al. 2025).

Weights start as zeros, since `siglip.py` assigns every one from a checkpoint.
"""

from typing import Any

import keras
from keras import layers, ops


class PositionEmbedding(keras.Layer):
    """Adds a learned vector to each position of `(batch_size, length, channels)`."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.embeddings = self.add_weight(input_shape[1:], "zeros", name="embeddings")

    def call(self, inputs: Any) -> Any:
        return inputs + self.embeddings

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape


class AttentionBlock(keras.Layer):
    """Multi-head attention and a residual MLP, for subclasses to connect.

    Args:
        num_heads: The number of attention heads.
        mlp_units: The width of the MLP's hidden layer.
        epsilon: The epsilon of layer normalization.
    """

    def __init__(self, num_heads: int, mlp_units: int, epsilon: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads, self.mlp_units, self.epsilon = num_heads, mlp_units, epsilon

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        options = {"kernel_initializer": "zeros", "dtype": self.dtype_policy}
        self.attention = layers.MultiHeadAttention(
            self.num_heads, channels // self.num_heads, **options
        )
        self.mlp_norm = layers.LayerNormalization(epsilon=self.epsilon, dtype=self.dtype_policy)
        self.mlp_hidden = layers.Dense(self.mlp_units, **options)
        self.mlp_output = layers.Dense(channels, **options)
        self.attention.build(input_shape, input_shape)
        self.mlp_norm.build(input_shape)
        self.mlp_hidden.build(input_shape)
        self.mlp_output.build((*input_shape[:-1], self.mlp_units))

    def apply_mlp(self, x: Any) -> Any:
        """Return `x + MLP(LayerNorm(x))`."""
        return x + self.mlp_output(ops.gelu(self.mlp_hidden(self.mlp_norm(x)), approximate=True))

    def get_config(self) -> dict[str, Any]:
        config = {"num_heads": self.num_heads, "mlp_units": self.mlp_units, "epsilon": self.epsilon}
        return dict(super().get_config()) | config


class EncoderBlock(AttentionBlock):
    """A pre-normalization Transformer block over `(batch_size, length, channels)`, unmasked."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        super().build(input_shape)
        self.attention_norm = layers.LayerNormalization(
            epsilon=self.epsilon, dtype=self.dtype_policy
        )
        self.attention_norm.build(input_shape)

    def call(self, inputs: Any) -> Any:
        normalized = self.attention_norm(inputs)
        return self.apply_mlp(inputs + self.attention(normalized, normalized))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape


class AttentionPooling(AttentionBlock):
    """Pools `(batch_size, length, channels)` to `(batch_size, 1, channels)` by a learned query."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        super().build(input_shape)
        self.probe = self.add_weight((1, 1, input_shape[-1]), "zeros", name="probe")

    def call(self, inputs: Any) -> Any:
        queries = ops.zeros_like(inputs[:, :1]) + self.probe
        return self.apply_mlp(self.attention(queries, inputs))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], 1, input_shape[-1]
