"""Attention-based image captioning in TensorFlow and Keras.

>>> data = tfcaption.load_dataset("flickr8k")
>>> captioner = tfcaption.train("eca", data, out="runs/eca")
>>> captioner.caption(["dog.jpg"])[0].text

Names are imported when they are first used, so that scoring and data never wait for TensorFlow.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfcaption.utils.logging import configure_logging

if TYPE_CHECKING:
    from tfcaption.captioner import Captioner, load, train
    from tfcaption.data import Box, Dataset, Example, load_dataset
    from tfcaption.errors import InputError
    from tfcaption.evaluation import score
    from tfcaption.inference.caption import Caption
    from tfcaption.models.decoder import Decoder
    from tfcaption.recipes import Recipe, recipe
    from tfcaption.reporting import report
    from tfcaption.runs.comparison import compare

# Keep freed tensors' memory. Otherwise each training step faults in its 200 MB afresh.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")

configure_logging()

__version__ = "0.1.0"
__all__ = [
    "Box",
    "Caption",
    "Captioner",
    "Dataset",
    "Decoder",
    "Example",
    "InputError",
    "Recipe",
    "compare",
    "load",
    "load_dataset",
    "recipe",
    "report",
    "score",
    "train",
]
_NAMES_BY_MODULE = {
    "captioner": ("Captioner", "load", "train"),
    "data": ("Box", "Dataset", "Example", "load_dataset"),
    "errors": ("InputError",),
    "evaluation": ("score",),
    "inference.caption": ("Caption",),
    "models.decoder": ("Decoder",),
    "recipes": ("Recipe", "recipe"),
    "reporting": ("report",),
    "runs.comparison": ("compare",),
}
_SUBPACKAGES = ("layers", "papers", "plots", "studies")


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]


if sys.modules.get("keras"):  # Register the layers and decoders for `keras.saving.load_model`.
    import_module(f"{__name__}.papers")
