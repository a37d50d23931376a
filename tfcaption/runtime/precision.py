"""The floating-point format of matrix products in training and feature extraction."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import tensorflow as tf

BFLOAT16_CPU_FLAGS = {"avx512_bf16", "amx_bf16"}


def resolve_precision(precision: str) -> str:
    """Return `precision`, with "auto" replaced by bfloat16 if the hardware has it, else float32."""
    if precision != "auto":
        return precision
    if gpus := tf.config.list_physical_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        has_bfloat16 = details.get("compute_capability", (0, 0)) >= (8, 0)
    else:
        cpuinfo = Path("/proc/cpuinfo")
        flags = cpuinfo.read_text(encoding="utf-8").split() if cpuinfo.exists() else []
        has_bfloat16 = not BFLOAT16_CPU_FLAGS.isdisjoint(flags)
    return "bfloat16" if has_bfloat16 else "float32"


@contextmanager
def use_precision(precision: str, layers: Iterable[keras.Layer]) -> Iterator[None]:
    """Temporarily give `layers` the mixed dtype policy of `precision`. Weights stay float32."""
    policies = [] if precision == "float32" else [(layer, layer.dtype_policy) for layer in layers]
    for layer, _ in policies:
        layer.dtype_policy = f"mixed_{precision}"
    try:
        yield
    finally:
        for layer, policy in policies:
            layer.dtype_policy = policy
