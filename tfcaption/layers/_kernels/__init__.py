"""Custom gradients and compiler hints. They change speed, and no value.

Each has a plain version, which the tests compare it with and `benchmarks.kernels` times it against.
"""
