"""Validation of the arrays that the figures take."""

import numpy as np
from numpy.typing import ArrayLike

from tfcaption.errors import InputError


def validate_array(parameter: str, values: ArrayLike, *shape: int | None) -> np.ndarray:
    """Return `values` as finite float32 numbers of `shape`, in which None is any length."""
    array = np.asarray(values, dtype=np.float32)
    if array.ndim != len(shape) or any(
        expected not in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    ):
        raise InputError(
            f"Expected `{parameter}` of shape {shape}. Received: {array.shape}.",
            parameter=parameter,
        )
    if not np.isfinite(array).all():
        raise InputError(
            f"Expected finite numbers in `{parameter}`. Received NaN or infinity.",
            parameter=parameter,
        )
    return array
