"""Xu et al. 2015, *Show, Attend and Tell*: deterministic, soft attention."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.layers import Linear, Noise
from tfcaption.models.decoder import Tensors
from tfcaption.papers.attention_decoder import AttentionDecoder
from tfcaption.papers.paper import Paper


@keras.saving.register_keras_serializable("tfcaption")
class SoftDecoder(AttentionDecoder):
    """The LSTM decoder with a gated context and a deep output layer.

        α = softmax(f_att(a, h[t−1]))        z = σ(f_β(h[t−1])) Σ_i α_i a_i
        h[t] = LSTM(E y[t−1], z, h[t−1])     p ∝ exp(L_o(E y[t−1] + L_h h[t] + L_z z))

    Args:
        coverage: λ in the doubly stochastic penalty `λ Σ_i (1 − Σ_t α_ti)²`.
    """

    def __init__(self, vocabulary_size: int, coverage: float = 0.0, **kwargs: Any) -> None:
        super().__init__(vocabulary_size, **kwargs)
        self.coverage = coverage
        self.gate = Linear(1)
        self.add_cell()
        self.deep_output = Linear(self.embedding)

    def embed(self, token_ids: tf.Tensor, noise: Noise) -> Any:
        embeddings = self.lookup(token_ids, noise)
        return embeddings, self.cell.project(embeddings)

    def compute_context(
        self, memory: Tensors, h: tf.Tensor, noise: Noise
    ) -> tuple[tf.Tensor, Tensors]:
        """Return the context `z`, and the attention weights by name."""
        context, alpha = self.attend_to_regions(memory, h)
        return ops.sigmoid(self.gate(h)) * context, {"attention": alpha}

    def step(
        self, memory: Tensors, state: Tensors, embedded: Any, noise: Noise
    ) -> tuple[Tensors, Any, Tensors]:
        embeddings, projected = embedded
        context, attention = self.compute_context(memory, state["h"], noise)
        state = self.cell(state, projected=projected, context=context)
        return state, (embeddings, state["h"], context), attention

    def logits(self, outputs: Any, noise: Noise) -> tf.Tensor:
        embeddings, h, context = outputs
        hidden = noise.dropout(ops.concatenate([h, context], -1), self.output_dropout)
        return (
            self.output_projection(embeddings + self.deep_output(hidden)) + self.output_bias.value
        )

    def extra_losses(
        self, attention: Tensors, mask: tf.Tensor, log_likelihood: tf.Tensor
    ) -> tf.Tensor:
        if not self.coverage:
            return super().extra_losses(attention, mask, log_likelihood)
        totals = ops.sum(attention["attention"] * mask[..., None], axis=0)
        return self.coverage * ops.sum(ops.square(1 - totals), axis=-1)


PAPER = Paper(SoftDecoder)
