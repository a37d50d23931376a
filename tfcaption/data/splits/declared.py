"""Splits that are declared outside the annotations: by file names, image lists or directories."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfcaption.data.dataset import Skipped
from tfcaption.data.image_files import is_image_name, is_system_file, strip_image_suffix
from tfcaption.data.image_index import PathIndex
from tfcaption.data.readers.text_file import read_text
from tfcaption.data.records import SPLIT_WORDS, Annotations, Record
from tfcaption.data.values import normalize_file_name

_SPLIT_WORD = "|".join(sorted(SPLIT_WORDS, key=len, reverse=True))
_SPLIT_IN_NAME = re.compile(rf"(?<![a-z])({_SPLIT_WORD})(?![a-z])")
_LIST_NAME = re.compile(
    rf"(?<!train)({_SPLIT_WORD})[ _.-]?(?:images?|imgs?|ids?|list|set|split|files)?\.txt$"
)
# Stricter than `_SPLIT_IN_NAME`, since `train_station` and `test_tube` are class directories.
_DIRECTORY_NAME = re.compile(
    rf"(?:(?:images?|imgs?)[ _.-]?)?({_SPLIT_WORD})[ _.-]?(?:\d{{4}}|images?|imgs?|set|data)?"
)
_NAME_AND_TEXT = re.compile(r"([^\s,;|]+)[\s,;|].*?[^\W\d_]")
_MAX_STRAY_FRACTION = 0.1


def find_split_in_name(name: str) -> str | None:
    """Return the split in a name such as `captions_val2017.json`, if it mentions exactly one."""
    splits = {SPLIT_WORDS[word] for word in _SPLIT_IN_NAME.findall(name.lower())}
    return splits.pop() if len(splits) == 1 else None


def find_file_split(path: Path) -> str | None:
    """Return the split in an annotation file's name, else the split of its directory."""
    return find_split_in_name(path.name) or SPLIT_WORDS.get(path.parent.name.lower())


def is_list_name(name: str) -> bool:
    """Return whether `name` is that of a list of a split's images, such as `train.txt`."""
    return bool(_LIST_NAME.search(name.lower()))


def find_split_lists(annotation_path: Path) -> dict[Path, str]:
    """Return the split of each file beside the annotations whose name is that of an image list."""
    directory = annotation_path if annotation_path.is_dir() else annotation_path.parent
    return {
        path: SPLIT_WORDS[match[1]]
        for path in sorted(directory.glob("*.txt", case_sensitive=False))
        if (match := _LIST_NAME.search(path.name.lower()))
        and path != annotation_path
        and path.is_file()
        and not is_system_file(path.name)
    }


def apply_stated_splits(files: list[Annotations], encoding: str | None) -> None:
    """Assign every declared split that can be determined without locating the images."""
    apply_file_splits(files, encoding)
    records = [record for annotations in files for record in annotations.records]
    apply_directory_splits(records, [record.file_name.split("/")[:-1] for record in records])


def apply_file_splits(files: list[Annotations], encoding: str | None) -> None:
    """Give each file that has no splits the split in its name, else those of the image lists."""
    noted_splits = set()
    for annotations in files:
        if any(record.split for record in annotations.records):
            continue
        if len(files) > 1 and (split := find_file_split(annotations.path)):
            if split not in noted_splits:  # One note for a split, however many shards it has.
                annotations.notes.append(f"{annotations.path} is the {split} split.")
                noted_splits.add(split)
            for record in annotations.records:
                record.assign_split(split)
        elif lists := find_split_lists(annotations.path):
            _apply_split_lists(annotations, lists, encoding)


def apply_directory_splits(records: Sequence[Record], directories: Iterable[Sequence[str]]) -> bool:
    """If no record has a split, assign that of each image's innermost directory such as `test/`.

    Args:
        records: The records to update. One that is outside all such directories gets no split.
        directories: The names of each image's directories, outermost first.

    Returns:
        Whether the directories divide the images, and were therefore used.
    """
    if any(record.split for record in records):
        return False
    splits = [_find_directory_split(names) for names in directories]
    distinct_splits = set(splits) - {None}
    # `test/` beside `images/` is a held-out split; `test/` and a few stray images is not.
    has_implicit_train = splits.count(None) > _MAX_STRAY_FRACTION * len(splits)
    if len(distinct_splits) < 2 and not (distinct_splits - {"train"} and has_implicit_train):
        return False
    for record, split in zip(records, splits, strict=True):
        record.assign_split(split)
    return True


def _find_directory_split(names: Sequence[str]) -> str | None:
    matches = (_DIRECTORY_NAME.fullmatch(name.lower()) for name in reversed(names))
    return next((SPLIT_WORDS[match[1]] for match in matches if match), None)


def _apply_split_lists(
    annotations: Annotations, lists: dict[Path, str], encoding: str | None
) -> None:
    index = _RecordIndex(annotations.records)
    used_names = []
    for path, split in lists.items():
        lines = read_text(path, encoding).split("\n")
        names = (normalize_file_name(line.strip(' \t,"')) for line in lines)
        listed = {name: index.find_records(name) for name in names if name}
        caption_count = sum(not listed[line] and index.is_caption_line(line) for line in listed)
        if sum(map(bool, listed.values())) <= caption_count:
            annotations.notes.append(f"{path.name} is not used: it is not a list of these images.")
            continue
        used_names.append(path.name)
        for name, records in listed.items():
            if not records:
                annotations.skipped.append(Skipped(name, f"in {path.name}, but has no caption"))
            for record in records:
                record.assign_split(split)
    if used_names:
        annotations.notes.append(f"The splits come from {', '.join(used_names)}.")


class _RecordIndex:
    """Finds records by a line of an image list: an id, or a path with or without its suffix."""

    def __init__(self, records: Sequence[Record]) -> None:
        stems = [(strip_image_suffix(record.file_name).lower(), record) for record in records]
        self.by_trailing_path = PathIndex(stems)
        self.by_key: dict[str, list[Record]] = {}
        for stem, record in stems:
            for key in {stem, stem.rpartition("/")[2], str(record.id)}:
                self.by_key.setdefault(key, []).append(record)

    def find_records(self, name: str) -> Sequence[Record]:
        stem = strip_image_suffix(name).lower()
        records = self.by_key.get(stem) or self.by_trailing_path.find(stem)
        return [record for record in records if record.file_name == name] or records

    def is_caption_line(self, line: str) -> bool:
        """Return whether `line` is the name of an image followed by text."""
        match = None if is_image_name(line) else _NAME_AND_TEXT.match(line)
        return bool(match and strip_image_suffix(match[1]).lower() in self.by_key)
