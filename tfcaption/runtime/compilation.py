"""When to compile with XLA."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf


def create_function(function: Callable, **options: Any) -> Any:
    """Return `tf.function(function, **options)`, without AutoGraph.

    TensorFlow counts traces by code object, so it would warn of retracing when a process has traced
    five models once each. A partial has no code object, and is counted on its own.
    """
    return tf.function(functools.partial(function), autograph=False, **options)


def supports_xla(*layers: keras.Layer) -> bool:
    """Return whether Keras would accept `jit_compile=True` for a model that has `layers`.

    It declines under op determinism, on Apple GPUs, and for layers with `supports_jit=False`.
    """
    model = keras.Model()
    model.members = list(layers)
    with warnings.catch_warnings(action="ignore"):
        model.jit_compile = True
    return bool(model.jit_compile)


def is_compiling() -> bool:
    """Return whether the caller is being traced for XLA. TensorFlow has no public query for it."""
    return tf.__internal__.get_enclosing_xla_context() is not None
