"""Devices, XLA compilation, numeric precision and layer traversal."""
