"""Prediction from images or cached features, and evaluation."""
