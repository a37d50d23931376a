"""The settings that every paper has. `docs/training.md` explains them."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tfcaption.errors import InputError

if TYPE_CHECKING:
    from tfcaption.data import Dataset

MAX_WORDS = 200
MAX_BEAM = 64
TYPE_NAMES: Mapping[Any, str] = {
    int: "an integer",
    float: "a number",
    bool: "true or false",
    str: "a string",
}


def bounded_field(default: float, low: float, high: float = math.inf) -> Any:
    """Return a dataclass field whose value must lie in `[low, high]`."""
    return field(default=default, metadata={"range": (low, high)})


def choice_field(*choices: str, kw_only: bool = False) -> Any:
    """Return a dataclass field whose value must be one of `choices`; the first is the default."""
    return field(default=choices[0], metadata={"choices": choices}, kw_only=kw_only)


@dataclass(frozen=True)
class Recipe:
    """The settings of a run. Subclass it to add settings for your own decoder.

    `min_count`, `max_words`, `epochs` and `patience` are chosen from the data when they are 0.

    Args:
        paper: A paper's name, or any name for a run with your own decoder.
    """

    title: ClassVar[str] = "Show and Tell (Vinyals et al. 2015)"

    paper: str = "nic"
    backbone: str = "resnet50"
    features: str = field(default="", kw_only=True)
    seed: int = bounded_field(0, 0, 2**31 - 1)
    # Text
    tokenizer: str = choice_field("auto", "reversible", "normalized", kw_only=True)
    min_count: int = bounded_field(0, 0)
    max_vocabulary: int = bounded_field(20_000, 1)
    max_words: int = bounded_field(0, 0, MAX_WORDS)
    dictionary: str = ""
    # Model
    units: int = bounded_field(512, 1, 8192)
    embedding: int = bounded_field(256, 1, 8192)
    dropout: float = bounded_field(0.3, 0, 0.95)
    output_dropout: float = bounded_field(0.5, 0, 0.95)
    # Schedule
    epochs: int = bounded_field(0, 0, 10_000)
    usual_epochs: int = bounded_field(7, 1, 10_000)
    batch_images: int = bounded_field(16, 1, 4096)
    learning_rate: float = bounded_field(4e-3, 0, 1)
    schedule: str = choice_field("cosine", "constant", "halved")
    beta_1: float = bounded_field(0.9, 0, 0.9999)
    beta_2: float = bounded_field(0.98, 0, 0.9999)
    weight_decay: float = bounded_field(0.2, 0, 10)
    clip_norm: float = bounded_field(5.0, 1e-6)
    label_smoothing: float = bounded_field(0.1, 0, 0.9)
    scheduled_sampling: float = bounded_field(0.0, 0, 1)
    patience: int = bounded_field(0, 0)
    precision: str = choice_field("auto", "float32", "bfloat16")
    # Later stages
    finetune_epochs: int = bounded_field(0, 0, 10_000)
    finetune_from: str = "last"
    finetune_rate: float = bounded_field(1e-5, 0, 1)
    self_critical_epochs: int = bounded_field(0, 0, 10_000)
    self_critical_rate: float = bounded_field(2e-4, 0, 1)
    self_critical_samples: int = bounded_field(5, 2, 64)
    # Decoding
    beam: int = bounded_field(8, 1, MAX_BEAM)
    length_penalty: float = bounded_field(0.7, 0, 5)
    no_repeat: int = bounded_field(0, 0, 10)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, kind = getattr(self, setting.name), setting.type
            metadata = self._get_constraints(setting.name)
            low, high = metadata.get("range", (None, None))
            choices = metadata.get("choices")
            if kind in TYPE_NAMES and type(value) not in (
                (int, float) if kind is float else (kind,)
            ):
                expected = TYPE_NAMES[kind]
            elif low is not None and not low <= value <= high:
                expected = f"{low} or more" if high == math.inf else f"from {low} to {high}"
            elif choices and value not in choices:
                expected = f"one of {', '.join(choices)}"
            else:
                continue
            raise InputError(
                f"{setting.name} must be {expected}. Received: {value!r}", parameter=setting.name
            )

    @classmethod
    def _get_constraints(cls, name: str) -> Mapping[str, Any]:
        """A subclass that only changes a default keeps its base's range or choices."""
        inherited = (getattr(base, "__dataclass_fields__", {}).get(name) for base in cls.__mro__)
        return next((x.metadata for x in inherited if x is not None and x.metadata), {})

    def change(self, **settings: Any) -> Self:
        """Return a copy with other settings. A value may be a string, as on the command line."""
        kinds = {setting.name: setting.type for setting in fields(self) if setting.name != "paper"}
        for name in settings.keys() - kinds.keys():
            [nearest] = difflib.get_close_matches(name, kinds, n=1, cutoff=0)
            raise InputError(
                f"The {self.paper} recipe has no setting {name!r}. Did you mean {nearest!r}? "
                f"`tfcaption papers {self.paper}` lists them all.",
                parameter=name,
            )
        return replace(self, **{k: _parse_value(kinds[k], x) for k, x in settings.items()})

    def adapt_to_data(self, data: Dataset) -> Self:
        """Return the recipe with any paper-specific defaults that depend on `data`."""
        return self

    def get_self_critical_share(self) -> float:
        """Return the fraction of the self-critical stage's weight change that is kept."""
        return 1.0


def _parse_value(kind: Any, value: Any) -> Any:
    """Convert a string or path to `kind` if possible. `__post_init__` refuses what is left."""
    if kind is str and hasattr(value, "__fspath__"):
        return str(value)
    if not isinstance(value, str) or kind not in TYPE_NAMES:
        return value
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(value.lower(), value)
    try:
        return kind(value)
    except ValueError:
        return value


@dataclass(frozen=True)
class AttentionRecipe(Recipe):
    """The settings of decoders that attend to image regions."""

    feature_units: int = bounded_field(512, 1, 8192)
    attention_units: int = bounded_field(128, 1, 8192)


@dataclass(frozen=True)
class WordVectorSettings:
    """The source of pretrained word vectors; by default, CBOW on the training captions."""

    vectors_file: str = field(default="", kw_only=True)
    vectors_corpus: str = field(default="", kw_only=True)
