"""Discovery of the annotations in a dataset's directory."""

import re
from collections.abc import Iterable
from pathlib import Path

from tfcaption.data.dataset import Skipped, UnusedOptionError
from tfcaption.data.image_files import walk_files
from tfcaption.data.readers.columns import format_columns
from tfcaption.data.readers.file import read_file
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.readers.sidecar import SIDECAR_SUFFIXES, find_sidecars, read_sidecars
from tfcaption.data.readers.text_file import read_text
from tfcaption.data.readers.workbook import WORKBOOK_SUFFIXES
from tfcaption.data.records import Annotations, NotCaptionsError
from tfcaption.data.splits.declared import find_file_split, is_list_name
from tfcaption.errors import InputError

MAX_ANNOTATION_DEPTH = 2
MAX_SIDECAR_DEPTH = 3

_ANNOTATION_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".txt", ".token", *WORKBOOK_SUFFIXES)
_SHARD_SUFFIXES = (".tar", ".parquet")  # By precedence: img2dataset's Parquet files are metadata.
_IGNORED_NAME = re.compile(
    r"readme|licen[cs]e|instances_|person_keypoints_|panoptic_|stuff_|image_info_"
    r"|flickr8k\.lemma|expertannotations|crowdflowerannotations|dataset_infos?\.|\d+_stats\.json",
    re.IGNORECASE,
)
_SHARD_NUMBER = re.compile(r"[-_.]?\d+(-of-\d+(-[0-9a-f]{16})?)?$")


def read_directory(directory: Path, options: ReadOptions) -> list[Annotations]:
    """Read the first kind of captions that `directory` contains.

    The kinds are, in order: the topmost annotation files, a caption file for each image, shards,
    and files whose format is only tentative.
    """
    suffixes = (*_ANNOTATION_SUFFIXES, *SIDECAR_SUFFIXES, *_SHARD_SUFFIXES)
    files = list(walk_files(directory, MAX_SIDECAR_DEPTH, suffixes))
    images = list(walk_files(directory, MAX_SIDECAR_DEPTH))
    sidecars = find_sidecars(images, files)
    sidecar_paths = {path for pairs in sidecars.values() for path in pairs.values()}
    files = [p for p in files if p not in sidecar_paths and not _IGNORED_NAME.match(p.name)]

    reader = _DirectoryReader(directory, options)
    found = (
        reader.read_annotation_files(files)
        or reader.read_sidecar_files(images, sidecars)
        or reader.read_shards(files)
        or reader.use_tentative_files()
    )
    errors = {path: error for path, error in reader.errors.items() if not is_list_name(path.name)}
    if not found:
        for error in errors.values():
            if isinstance(error, UnusedOptionError):
                raise error
        causes = "".join(f" {error}" for error in list(errors.values())[:3])
        raise InputError(
            f"Found no captions in {directory}: no annotation file, no shard, and no .txt or "
            ".caption beside the images. If they are elsewhere, name their file, and set `images` "
            f"to this directory.{causes}"
        )
    found[0].skipped += [Skipped(str(path), str(error)) for path, error in errors.items()]
    return found


class _DirectoryReader:
    """Reads one kind of captions at a time, and collects the reasons why files are not used."""

    def __init__(self, directory: Path, options: ReadOptions) -> None:
        self.directory = directory
        self.options = options
        self.errors: dict[Path, InputError] = {}
        self._tentative: list[Annotations] = []

    def read_annotation_files(self, files: list[Path]) -> list[Annotations]:
        for paths in self._group_by_depth(files, _ANNOTATION_SUFFIXES):
            found = self._read_files(paths)
            tentative = [annotations for annotations in found if annotations.is_tentative]
            self._tentative = self._tentative or tentative
            for path in (annotations.path for annotations in tentative):
                self.errors[path] = InputError("not used; to read it as captions, name this file")
            if found := [annotations for annotations in found if not annotations.is_tentative]:
                self._check_single_dataset([annotations.path for annotations in found])
                return found
        return []

    def read_sidecar_files(
        self, images: list[Path], sidecars: dict[str, dict[Path, Path]]
    ) -> list[Annotations]:
        if not sidecars:
            return []
        annotations = Annotations(self.directory)
        depth, encoding = len(self.directory.parts), self.options.encoding
        names = {image: "/".join(image.parts[depth:]) for image in images}
        read_sidecars(names, sidecars, lambda p: read_text(p, encoding), annotations, self.options)
        return [annotations] if annotations.records else []

    def read_shards(self, files: list[Path]) -> list[Annotations]:
        for suffix in _SHARD_SUFFIXES:
            for paths in self._group_by_depth(files, (suffix,)):
                series = {(path.parent, _SHARD_NUMBER.sub("", path.stem)): path for path in paths}
                if suffix == ".parquet":  # Checked first, because extraction takes long.
                    self._check_single_dataset(list(series.values()))
                if found := self._read_files(paths):
                    self._check_single_dataset([p for p in series.values() if p not in self.errors])
                    return found
        return []

    def use_tentative_files(self) -> list[Annotations]:
        paths = [annotations.path for annotations in self._tentative]
        self._check_single_dataset(paths)
        for path in paths:
            del self.errors[path]
        return self._tentative

    def _group_by_depth(self, files: list[Path], suffixes: tuple[str, ...]) -> list[list[Path]]:
        groups: list[list[Path]] = [[] for _ in range(MAX_ANNOTATION_DEPTH + 1)]
        for path in files:
            depth = len(path.parts) - len(self.directory.parts) - 1
            if depth <= MAX_ANNOTATION_DEPTH and path.suffix.lower() in suffixes:
                groups[depth].append(path)
        return groups

    def _read_files(self, paths: Iterable[Path]) -> list[Annotations]:
        found = []
        for path in paths:
            try:
                found.append(read_file(path, self.options))
            except (NotCaptionsError, UnusedOptionError) as error:
                self.errors[path] = error
        return found

    def _check_single_dataset(self, paths: list[Path]) -> None:
        """Files belong together if each is another split, or each is a directory's `metadata`."""
        splits = set(map(find_file_split, paths)) - {None}
        directories = {path.parent for path in paths if path.stem.lower() == "metadata"}
        if len(paths) not in (1, len(splits), len(directories)):
            names = [str(path.relative_to(self.directory)) for path in paths]
            raise InputError(
                f"{self.directory} contains several annotation files: {format_columns(names)}. "
                "Name the file or the subdirectory to use."
            )
