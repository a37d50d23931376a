"""The content of an annotation file, before any image file is located."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from tfcaption.data.dataset import Skipped
from tfcaption.data.image_files import is_image_name
from tfcaption.data.markup import remove_markup
from tfcaption.data.values import convert_to_text, fold_text, normalize_file_name, parse_keywords
from tfcaption.errors import InputError

MAX_CAPTION_CHARACTERS = 2_000
EMPTY_CAPTION = "empty caption"

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "restval", "训练", "训练集"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "验证", "验证集"], "val"),
    **dict.fromkeys(["test", "testing", "测试", "测试集"], "test"),
}

_ALPHANUMERIC = re.compile(r"[^\W_]")


class NotCaptionsError(InputError):
    """A readable file whose content is not captions."""


@dataclass(slots=True)
class Record:
    """One image of an annotation file.

    Attributes:
        id: The dataset's own id, else the file name.
        file_name: As the file states it, with forward slashes.
        split: `train`, `val`, `test`, or `None` if the data states none.
        group: Images with the same group, such as those of one product, stay in one split.
        other_ids: Further ids that a results file may use, by field name, such as `imgid`.
    """

    id: int | str
    file_name: str
    captions: tuple[str, ...]
    split: str | None = None
    keywords: tuple[str, ...] = ()
    group: str | None = None
    other_ids: dict[str, str] = field(default_factory=dict, compare=False)

    def merge(self, *others: Record) -> None:
        """Add the content of other records of the same image."""
        for other in others:
            self.assign_split(other.split)
            self.group = self.group or other.group
        self.captions += tuple(chain.from_iterable(other.captions for other in others))
        keywords = chain(self.keywords, *(other.keywords for other in others))
        self.keywords = tuple(dict.fromkeys(keywords))

    def assign_split(self, split: str | None) -> None:
        """Set the split, and raise `InputError` if the record has a different one."""
        if split and self.split and split != self.split:
            raise InputError(
                f"The image {self.file_name} is in both {self.split} and {split}, which would "
                "inflate scores. Split by image, so that all of an image's captions stay together."
            )
        self.split = self.split or split


@dataclass
class Annotations:
    """The records of one file. Readers fill it through `add_captions` and `skip_entry`.

    Attributes:
        uncaptioned: A record with no captions for each empty caption that was skipped.
        image_directory: For a shard, the cache directory that its images were extracted to.
        is_tentative: Whether unrelated files can have this format too. In a directory, such a
            file is used only if there is no other source of captions.
    """

    path: Path
    format: str = ""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    uncaptioned: list[Record] = field(default_factory=list)
    image_directory: Path | None = None
    is_tentative: bool = False
    _records: dict[tuple[str, str], list[Record]] = field(default_factory=dict, repr=False)

    @property
    def records(self) -> list[Record]:
        """One record for each image, in order of first occurrence."""
        for duplicates in self._records.values():
            if len(duplicates) > 1:  # Merging row by row would be quadratic in an image's rows.
                duplicates[0].merge(*duplicates[1:])
                del duplicates[1:]
        return [record for [record] in self._records.values()]

    def skip_entry(self, location: str, reason: str) -> None:
        """Record that the entry at `location`, such as "line 7", is not used."""
        self.skipped.append(Skipped(f"{self.path.name}, {location}", reason))

    def iterate_objects(self, items: list, kind: str) -> Iterator[tuple[str, dict]]:
        """Yield `(location, item)` for each object of a JSON list, and skip other values."""
        for number, item in enumerate(items, 1):
            if isinstance(item, dict):
                yield f"{kind} {number}", item
            else:
                self.skip_entry(f"{kind} {number}", "not a JSON object")

    def add_captions(
        self,
        location: str,
        file_name: object,
        captions: Iterable[object],
        *,
        id: object = None,
        split: object = None,
        keywords: object = None,
        group: object = None,
        other_ids: Mapping[str, object] | None = None,
    ) -> None:
        """Add captions to an image. The arguments are the raw values at `location`."""
        name = normalize_file_name(file_name)
        if not name:
            return self.skip_entry(location, "no image name")
        texts, has_empty_caption = [], False
        for caption in list(captions) or [None]:
            text = " ".join(remove_markup(convert_to_text(caption)).split())
            if reason := _find_caption_error(caption, text, name):
                self.skip_entry(f"{location} ({name})", reason)
                has_empty_caption |= reason == EMPTY_CAPTION
            else:
                texts.append(text)
        record = Record(
            id if isinstance(id, int) else convert_to_text(id) or name, name, tuple(texts)
        )
        if other_ids:
            id_texts = {key: convert_to_text(value) for key, value in other_ids.items()}
            record.other_ids = {key: text for key, text in id_texts.items() if text}
        if not texts:
            if has_empty_caption:
                self.uncaptioned.append(record)
            return None
        if split is not None:
            record.split = self._parse_split(split, location)
        if keywords:
            record.keywords = parse_keywords(keywords)
        if group is not None:
            record.group = fold_text(convert_to_text(group)) or None
        self._records.setdefault((str(record.id), name), []).append(record)

    def _parse_split(self, value: object, location: str) -> str | None:
        word = fold_text(convert_to_text(value))
        if word and word not in SPLIT_WORDS:
            raise InputError(
                f"{self.path}, {location}: expected the split train, val or test, "
                f"received {value!r}."
            )
        return SPLIT_WORDS.get(word)


def _find_caption_error(value: object, text: str, image_name: str) -> str | None:
    """Return why `value`, normalized to `text`, is no usable caption, or `None` if it is one."""
    if not isinstance(value, str) and (text or isinstance(value, (list, dict))):
        return "the caption is not text"
    if not _ALPHANUMERIC.search(text):
        return EMPTY_CAPTION
    if len(text) > MAX_CAPTION_CHARACTERS:
        return f"the caption is longer than {MAX_CAPTION_CHARACTERS:,} characters"
    if is_image_name(text[-8:]):
        base_name = normalize_file_name(text).rpartition("/")[2]
        if " " not in base_name or base_name == image_name.rpartition("/")[2]:
            return "an image's file name, not a caption"
    return None
