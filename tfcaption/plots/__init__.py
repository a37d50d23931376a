"""Figures of a model's attention and training history, and the HTML report.

Each figure is a function of plain arrays that returns a matplotlib `Figure` without using pyplot.
matplotlib is imported on the first access to one of them.
"""

from importlib import import_module
from typing import Any

_MODULE_BY_NAME = {
    "captioned_photo": "attention",
    "chosen_cells": "attention",
    "heat_maps": "attention",
    "region_boxes": "attention",
    "attribute_weights": "weights",
    "channel_weights": "weights",
    "training_curves": "curves",
    "nearest_words": "keywords",
    "retrieved_neighbours": "keywords",
    "word_map": "keywords",
    "save_figure": "layout",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
