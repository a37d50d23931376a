"""What a run is, and its form in `run.json`."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any

from tfcaption.data import Dataset, Example
from tfcaption.recipes import RECIPES, Recipe, get_base_paper
from tfcaption.text import Tokenizer, Vocabulary

FORMAT_VERSION = 2
PLAIN_FIELDS = ("backbone_checksum", "data", "decoder", "decoder_checksum", "init")
DATA_KEYS = ("name", "source", "synthetic", "fingerprints")


@dataclass(frozen=True)
class RunMetadata:
    """The description of a run.

    Attributes:
        data: The data set's `name`, `source`, whether `synthetic`, and its splits' `fingerprints`.
        decoder: The name of a user's decoder class, for messages only.
        decoder_checksum: The checksum of that class's code.
        init: The checksum of the weights that training started from, if any.
    """

    recipe: Recipe
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    backbone_checksum: str
    data: Mapping[str, Any] = field(default_factory=dict)
    decoder: str = ""
    decoder_checksum: str = ""
    init: str = ""

    def to_config(self) -> dict[str, Any]:
        """Return the content of `run.json`. The vocabulary has its own file."""
        return {
            "format": FORMAT_VERSION,
            "recipe": vars(self.recipe),
            "base_paper": get_base_paper(self.recipe),
            "tokenizer": self.tokenizer.to_config(),
        } | {name: getattr(self, name) for name in PLAIN_FIELDS}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], vocabulary: Vocabulary) -> RunMetadata:
        values = {name: config[name] for name in PLAIN_FIELDS}
        values["data"] = {key: config["data"][key] for key in DATA_KEYS}
        return cls(
            _deserialize_recipe(config["recipe"], config["base_paper"]),
            Tokenizer.from_config(config["tokenizer"]),
            vocabulary,
            **values,
        )

    def has_split(self, data: Dataset, split: str) -> bool:
        """Return whether that split of `data` is the one that the run was trained with."""
        return self.data["fingerprints"].get(split) == hash_examples(data.splits[split])


def describe_dataset(data: Dataset) -> dict[str, Any]:
    """Return `RunMetadata.data`."""
    fingerprints = {name: hash_examples(examples) for name, examples in data.splits.items()}
    description = {"name": data.name, "source": data.source, "synthetic": data.synthetic}
    return description | {"fingerprints": fingerprints}


def hash_examples(examples: Sequence[Example]) -> str:
    """Return a fingerprint of a split's ids, captions, keywords and boxes, but not its paths."""
    digest = hashlib.sha256()
    for example in examples:
        boxes = [(box.x, box.y, box.width, box.height, box.score) for box in example.boxes or ()]
        record = [str(example.id), example.captions, example.keywords, boxes]
        digest.update(json.dumps(record).encode())
    return digest.hexdigest()[:16]


def _deserialize_recipe(settings: dict[str, Any], base_paper: str) -> Recipe:
    """Settings that a user's recipe class added become plain fields, so no code is imported."""
    cls: Any = type(RECIPES[base_paper])
    if added := settings.keys() - {setting.name for setting in fields(cls)}:
        if not all(name.isidentifier() and not hasattr(cls, name) for name in added):
            raise ValueError(f"invalid setting names {sorted(added)}")
        extra = [(name, type(settings[name]), field(default=None)) for name in sorted(added)]
        cls = make_dataclass(cls.__name__, extra, bases=(cls,), frozen=True)
    return cls(**settings)
