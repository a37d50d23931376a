"""Conversions from earlier run formats. They work in memory: reading a run never alters it."""
