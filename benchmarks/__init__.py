"""Timings of each feature beside its baseline. Run `python -m benchmarks --help`."""

import tfcaption  # noqa: F401 - it selects TensorFlow's allocator, so it must be imported first.
