"""The base class of stepwise decoders."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfcaption.errors import InputError
from tfcaption.layers import Linear, Noise
from tfcaption.models.packing import PackedCaptions
from tfcaption.models.teacher_forcing import run_teacher_forcing

type Tensors = dict[str, Any]


class Decoder(keras.Layer):
    """A decoder that defines one step. It holds the token embedding and the output layer.

    A subclass implements `prepare`, `start`, `embed` and `step`, and inherits `call`. Its
    `__init__` receives the recipe's settings that it names. Each method takes a `Noise`, which is
    false outside training; Keras sublayers receive `training` as usual.

    States have the shape `(batch_size, num_sequences, ...)`, where an image's sequences are its
    captions or its beams. `embed` and `logits` must accept any leading axes.

    A subclass that also overrides `call` is trained through it, on all positions at once, and
    decodes through `step`. The two must compute the same logits.

    Args:
        vocabulary_size: The number of token ids, the reserved ones included.
        units: The size of the recurrent state.
        embedding: The size of a token's embedding.
        dropout: The dropout rate on features and embeddings.
        output_dropout: The dropout rate before the output layer.

    Call arguments:
        inputs: A dict of the encoder's outputs (see `prepare`) and `token_ids`, shape
            `(batch_size, length)`: the start token, followed by the caption.

    Returns:
        The next token's logits at each position, `(batch_size, length, vocabulary_size)`.
    """

    uses_hard_attention = False  # If true, figures mark one region instead of drawing a heat map.

    def __init__(
        self,
        vocabulary_size: int,
        units: int = 512,
        embedding: int = 256,
        dropout: float = 0.0,
        output_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.compute_dtype != "float32":
            raise InputError(
                f"{type(self).__name__} needs the Keras dtype policy float32. Received: "
                f"{self.dtype_policy.name}. For mixed precision, set `precision=bfloat16`.",
                parameter="precision",
            )
        self.vocabulary_size = vocabulary_size
        self.units = units
        self.embedding = embedding
        self.dropout = dropout
        self.output_dropout = output_dropout
        self.seed_generator = keras.random.SeedGenerator()
        self.token_embedding = keras.layers.Embedding(
            vocabulary_size, embedding, keras.initializers.RandomUniform(-0.8, 0.8)
        )
        self.token_embedding.build()
        self.output_projection = Linear(vocabulary_size, use_bias=False)
        self.output_bias = self.add_weight((vocabulary_size,), "zeros", name="output_bias")

    def build(self, input_shape: dict[str, tuple]) -> None:
        """Create the sublayers' weights by running one step on zeros."""
        with tf.init_scope():
            inputs = {
                name: tf.zeros((1, *(size or 1 for size in shape[1:])), get_input_dtype(name))
                for name, shape in input_shape.items()
            }
            if "condition" in inputs:
                inputs["condition"] = tf.reshape(inputs["condition"], (1, 1, -1))
            memory = self.prepare(inputs, Noise())
            state = self.start(memory, inputs.get("condition", tf.zeros((1, 1, 1))))
            embedded = self.embed(tf.zeros((1, 1), tf.int32), Noise())
            self.logits(self.step(memory, state, embedded, Noise())[1], Noise())

    def call(self, inputs: Tensors, training: bool = False) -> Any:
        noise = Noise(self.seed_generator.next() if training else None)
        features = {name: x for name, x in inputs.items() if name != "token_ids"}
        if isinstance(inputs["token_ids"], PackedCaptions):  # The training step's faster layout.
            return run_teacher_forcing(self, features, inputs["token_ids"], noise)
        if "condition" in features:
            features["condition"] = features["condition"][:, None]
        captions = PackedCaptions.from_inputs(inputs["token_ids"])
        logits, _ = run_teacher_forcing(self, features, captions, noise)
        return tf.transpose(captions.unpack(logits)[:, :, 0], (1, 0, 2))

    def prepare(self, inputs: Tensors, noise: Noise) -> Tensors:
        """Return the memory: everything that is computed once for an image.

        Args:
            inputs: The encoder's outputs. By default `regions`, shape
                `(batch_size, num_regions, channels)`, and `pooled`, `(batch_size, channels)`.
        """
        raise NotImplementedError

    def start(self, memory: Tensors, condition: tf.Tensor) -> Tensors:
        """Return the initial state.

        Args:
            condition: Shape `(batch_size, num_sequences, n)`: each sequence's keyword vector if the
                encoder gives one, and otherwise a zero.
        """
        raise NotImplementedError

    def embed(self, token_ids: tf.Tensor, noise: Noise) -> Any:
        """Return everything that depends on the previous token alone: a tensor, or a nest of them.

        Training calls it once for each distinct token of a batch, whose uses share a dropout mask.
        """
        raise NotImplementedError

    def step(
        self, memory: Tensors, state: Tensors, embedded: Any, noise: Noise
    ) -> tuple[Tensors, Any, Tensors]:
        """Return the next state, the input of `logits`, and a dict of attention weights.

        Figures draw `attention`, shape `(batch_size, num_sequences, num_regions)`,
        `input_attention` and `sentinel`.
        """
        raise NotImplementedError

    def logits(self, outputs: Any, noise: Noise) -> tf.Tensor:
        """Return the next token's logits, given the second result of `step`."""
        outputs = noise.dropout(outputs, self.output_dropout)
        return self.output_projection(outputs) + self.output_bias.value

    def extra_losses(
        self, attention: Tensors, mask: tf.Tensor, log_likelihood: tf.Tensor
    ) -> tf.Tensor:
        """Return a term to add to each caption's summed loss, `(batch_size, num_sequences)`.

        It is called once in each cross-entropy step, and may assign non-trainable weights.

        Args:
            attention: The third result of `step`, stacked along a new first axis.
            mask: 1 for a real token, shape `(num_steps, batch_size, num_sequences)`.
            log_likelihood: Each caption's log-probability, `(batch_size, num_sequences)`.
        """
        return tf.zeros_like(log_likelihood)

    def lookup(self, token_ids: tf.Tensor, noise: Noise) -> tf.Tensor:
        """Return the tokens' embeddings, after dropout."""
        return noise.dropout(self.token_embedding(token_ids), self.dropout)

    def initialize_output_bias(self, token_counts: np.ndarray) -> None:
        """Set the output bias to the tokens' smoothed log frequencies."""
        self.output_bias.assign(np.log((token_counts + 0.1) / (token_counts + 0.1).sum()))


def get_input_dtype(name: str) -> str:
    return {"token_ids": "int32", "attributes": "int32", "mask": "bool"}.get(name, "float32")


def repeat_for_sequences(x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
    """Broadcast `x` from `(batch_size, n)` to `(batch_size, num_sequences, n)`."""
    return x[:, None] + tf.zeros_like(condition[..., :1])
