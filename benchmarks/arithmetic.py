"""The matrix products that training needs, and how fast this machine can multiply."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from benchmarks.measure import measure_seconds
from tfcaption.layers import Noise
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.teacher_forcing import get_condition

PRODUCTS = {"MatMul": "transpose_a", "BatchMatMulV2": "adj_x", "BatchMatMulV3": "adj_x"}
SHAPE_ONLY = {"Shape", "Size", "ZerosLike"}


def measure_peak_flops(precision: str, size: int = 2048) -> float:
    """Return FLOPs a second in one large product, with XLA or without, whichever is faster."""
    x = tf.cast(tf.random.uniform((size, size)), precision)
    functions = [tf.function(tf.matmul, jit_compile=compiled) for compiled in (False, True)]
    return 2 * size**3 / min(measure_seconds(lambda f=f: f(x, x).numpy()) for f in functions)


def count_caption_flops(
    bundle: ModelBundle, features: Mapping[str, Any], num_sequences: int, length: float
) -> float:
    """Return the FLOPs to train on one of an image's `num_sequences` captions of `length` tokens.

    It counts the decoder's own graph, for real tokens alone, without padding.
    """
    decoder, inputs = bundle.decoder, bundle.encoder(features)
    batch_size = len(tf.nest.flatten(inputs)[0])

    def count_unrolled_flops(steps: int) -> int:
        def run_forward_pass() -> None:
            memory = decoder.prepare(inputs, Noise())
            condition = get_condition(inputs, memory) + tf.zeros((batch_size, num_sequences, 1))
            state = decoder.start(memory, condition)
            for _ in range(steps):
                embedded = decoder.embed(tf.ones((batch_size, num_sequences), tf.int32), Noise())
                state, output, _ = decoder.step(memory, state, embedded, Noise())
                decoder.logits(output, Noise())

        return count_graph_flops(
            tf.function(run_forward_pass, autograph=False).get_concrete_function().graph
        )

    per_image, per_step = count_unrolled_flops(0), count_unrolled_flops(2) - count_unrolled_flops(1)
    return (per_image + length * per_step) / (batch_size * num_sequences)


def count_graph_flops(graph: tf.Graph) -> int:
    """Each product counts once, and once more for each factor that needs a gradient."""
    differentiable, total = set(), 0
    for op in graph.get_operations():
        gradients = sum(x.op in differentiable for x in op.inputs) * (op.type not in SHAPE_ONLY)
        if gradients or op.type == "ReadVariableOp":
            differentiable.add(op)
        if op.type in PRODUCTS:
            inner = op.inputs[0].shape[-2 if op.get_attr(PRODUCTS[op.type]) else -1]
            total += 2 * inner * op.outputs[0].shape.num_elements() * (1 + gradients)
    return total
