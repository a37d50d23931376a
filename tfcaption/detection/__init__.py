"""Faster R-CNN: the model, its training and its metrics."""
