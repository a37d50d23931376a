"""Selection of a table's columns by role, from their names and a sample of their values."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from tfcaption.data.image_files import is_image_name
from tfcaption.data.readers.objects import PROMPT_SPEAKERS
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.records import NotCaptionsError
from tfcaption.data.values import convert_to_text, fold_text, normalize_file_name
from tfcaption.errors import InputError

type Cells = dict[int, Any]  # A row's values by column index. Empty cells may be absent.

MAX_LISTED_COLUMNS = 20

# Patterns for each role, by decreasing confidence. They match a column name that is case-folded
# and reduced to its letters and digits.
_PATTERNS = {
    "image": (
        r"(image|img|photo|picture|pic)s?(file)?(name|path)?|file(name)?"
        r"|(图片|图像|照片|圖片)(文件)?(名称?|路径)?|文件名?称?",
        r".*(image|photo|picture)(file)?(name|path)?|(file)?path|(文件)?路径|.*(图片|图像|主图)",
        r"(image|img|photo)id|(图片|图像)(id|编号)",
    ),
    # These name the image only if no other column does: an `id` may well be a row number.
    "fallback_image": (r"(image|img)?url|name|id|图片(地址|链接)", r"key"),
    "caption": (
        r"(caption|description|desc|text|sentence|raw)s?\d*"
        r"|(图片|图像|商品|产品|中文)?(描述|文案|说明|文本|字幕)\d*",
        r"(?!.*(id|ids|number|no|index|count|length|编号)$).*(caption|description|描述).*",
        r"comments?|title|alt(text)?|prompt|(商品|图片)?标题",
        r"report|gpt|assistant",
    ),
    "keywords": (r"keywords?\d*|(关键|關鍵)[词字詞]\d*", r"tags?|标签"),
    "split": (r"split|划分|数据集?划分", r"subset|partition"),
    "group": (r"group(id)?|分组|组别?",),
    "comment_number": (r"commentnumber",),
    "id": (r"(image|img|coco)id",),
    "cocoid": (r"cocoid",),
    "imgid": (r"imgid",),
}


@lru_cache(maxsize=4096)
def rank_column(name: str, role: str) -> int | None:
    """Return the index of the first pattern of `role` that matches `name`, or `None`."""
    key = normalize_column_name(name[:200])
    return next(
        (i for i, pattern in enumerate(_PATTERNS[role]) if re.fullmatch(pattern, key)), None
    )


def normalize_column_name(name: str) -> str:
    """Return the case-folded letters and digits of a column name."""
    return re.sub(r"[\W_]+", "", fold_text(name))


def find_columns(names: Mapping[int, str], role: str) -> list[int]:
    """Return the indices of the columns that match the best matching pattern of `role`."""
    ranks = {i: rank for i, name in names.items() if (rank := rank_column(name, role)) is not None}
    best_rank = min(ranks.values(), default=None)
    return [i for i, rank in ranks.items() if rank == best_rank]


def find_named_columns(header: Sequence[str], names: str) -> list[int]:
    """Return the indices of one name or of comma-separated names; none if any is absent."""
    keys = [normalize_column_name(name) for name in header]
    requested = [names] if normalize_column_name(names) in keys else names.split(",")
    matches = [
        [i for i, key in enumerate(keys) if key == requested_key]
        for requested_key in map(normalize_column_name, requested)
    ]
    return [i for indices in matches for i in indices] if all(matches) else []


def format_columns(names: Sequence[str]) -> str:
    """Format the first `MAX_LISTED_COLUMNS` column names for a message."""
    listed = ", ".join(name[:80] for name in names[:MAX_LISTED_COLUMNS])
    omitted_count = len(names) - MAX_LISTED_COLUMNS
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed


@dataclass(frozen=True)
class Columns:
    """The candidates for the image and the caption columns, as indices into `header`.

    Attributes:
        is_fallback: Whether the image column was selected only by a name such as `id`.
    """

    header: Sequence[str]
    options: ReadOptions
    images: list[int]
    captions: list[int]
    is_fallback: bool = False

    @property
    def is_complete(self) -> bool:
        return bool(self.images and self.captions)

    def check_unambiguous(self, path: Path) -> None:
        """Raise `InputError` unless there is one image column and one series of caption columns."""
        if not self.is_complete:
            raise self.create_missing_error(path)
        if len(self.images) > 1:
            raise self._create_ambiguity_error(path, "image", self.images)
        series = {normalize_column_name(self.header[i]).rstrip("0123456789") for i in self.captions}
        if len(series) > 1 and self.options.caption_column is None:
            raise self._create_ambiguity_error(path, "caption", self.captions)

    def create_missing_error(self, path: Path) -> NotCaptionsError:
        """Return the error for a table without an image column or without a caption column."""
        candidates = {"image": self.images, "caption": self.captions}
        roles = [role for role, indices in candidates.items() if not indices] or ["image"]
        descriptions = [
            f"{role} column {name!r}"
            if (name := getattr(self.options, f"{role}_column"))
            else f"{role} column"
            for role in roles
        ]
        return NotCaptionsError(
            f"Found no {' and no '.join(descriptions)} in {path}, among "
            f"{format_columns([repr(name) for name in self.header if name])}. Set "
            f"{' and '.join(f'`{role}_column`' for role in roles)}, or give the table a header "
            "such as: image,caption",
            parameter=f"{roles[0]}_column",
        )

    def _create_ambiguity_error(self, path: Path, role: str, indices: list[int]) -> InputError:
        return InputError(
            f"In {path}, several columns could be the {role}: "
            f"{format_columns([repr(self.header[i]) for i in indices])}. "
            f"Select one with `{role}_column`.",
            parameter=f"{role}_column",
        )


def select_columns(
    header: Sequence[str],
    sample: Sequence[Cells],
    options: ReadOptions,
    nested: Collection[int] = (),
) -> Columns:
    """Select the image and the caption columns. Those named in `options` take precedence.

    Args:
        header: The column names.
        sample: The first rows, whose values show which columns contain image file names.
        options: The caller's choice of columns.
        nested: The indices of the names that are dotted paths into nested objects.
    """
    names = {i: name for i, name in enumerate(header) if i not in nested}
    paths = {i: header[i].split(".") for i in sorted(nested)}
    captions = find_named_columns(header, options.caption_column) if options.caption_column else []
    if options.image_column:
        images, is_fallback = find_named_columns(header, options.image_column), False
    else:
        images, is_fallback = _find_image_columns(names, paths, sample)
    if not options.caption_column:
        for i in images:
            names.pop(i, None)
            paths.pop(i, None)
        captions = find_columns(names, "caption")
        if not any(cells.get(i) for cells in sample for i in captions):  # As in `"comments": []`.
            captions = _find_nested_caption_columns(paths) or captions
    return Columns(header, options, images, [i for i in captions if i not in images], is_fallback)


def _find_image_columns(
    names: Mapping[int, str], paths: Mapping[int, list[str]], sample: Sequence[Cells]
) -> tuple[list[int], bool]:
    """Return the candidates for the image column, and whether they are only a fallback."""
    named = find_columns(names, "image")
    if len(named) == 1:
        return named, False
    file_names = _collect_image_names(sample)
    urls = [i for i, values in file_names.items() if "://" in values[0]]
    local = {i: values for i, values in file_names.items() if i not in urls}
    if named:
        return _drop_redundant_columns({i: local[i] for i in named if i in local}) or named, False
    leaves = {i: path[-1] for i, path in paths.items()}
    if local:
        local_names = {i: names.get(i) or leaves.get(i, "") for i in local}
        best = find_columns(local_names, "image") or find_columns(local_names, "fallback_image")
        return _drop_redundant_columns({i: local[i] for i in best or local}), False
    if fallback := find_columns(names, "fallback_image"):
        return sorted({*fallback, *urls}), True
    return find_columns(leaves, "image") or urls, False


def _collect_image_names(sample: Iterable[Cells]) -> dict[int, list[str]]:
    """Return the values of the columns in which most values are image file names."""
    columns: dict[int, list[str]] = {}
    for cells in sample:
        for i, cell in cells.items():
            values = cell if isinstance(cell, list) else [cell]
            columns.setdefault(i, []).extend(filter(None, map(convert_to_text, values)))
    return {
        i: values
        for i, values in sorted(columns.items())
        if 2 * sum(map(is_image_name, values)) > len(values)
    }


def _drop_redundant_columns(file_names: Mapping[int, list[str]]) -> list[int]:
    """Of the columns that name the same files, keep the one with the longest paths."""
    kept: dict[tuple[str, ...], int] = {}
    for i in sorted(file_names, key=lambda i: -len(file_names[i][0])):
        paths = [normalize_file_name(name) for name in file_names[i]]
        key = tuple(path.rpartition("/")[2] for path in paths)
        longest = file_names[kept.setdefault(key, i)]
        if not f"/{normalize_file_name(longest[0])}".endswith(f"/{paths[0].lstrip('/')}"):
            kept[tuple(paths)] = i  # `before/1.jpg` and `after/1.jpg` are different files.
    return sorted(kept.values())


def _find_nested_caption_columns(paths: Mapping[int, list[str]]) -> list[int]:
    """Match the last key of each path, else the key above it, as in `caption.en`."""
    paths = {i: path for i, path in paths.items() if PROMPT_SPEAKERS.isdisjoint(path)}
    for level in (-1, -2):
        if columns := find_columns({i: path[level] for i, path in paths.items()}, "caption"):
            return columns
    return []
