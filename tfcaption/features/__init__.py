"""Backbones, feature extraction, the feature cache and retrieval."""
