"""Beam search, sampling and constraints, for any decoder."""
