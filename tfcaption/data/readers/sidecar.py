"""A caption file for each image, with the same name: `dog.caption`, `dog.txt` or `dog.jpg.txt`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePath

from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.readers.table import create_object_table
from tfcaption.data.readers.table_records import read_table
from tfcaption.data.readers.text_file import parse_json
from tfcaption.data.records import Annotations
from tfcaption.errors import InputError

# By precedence. Beside a .caption, a .txt contains tags; beside a .txt, a .json contains metadata.
SIDECAR_SUFFIXES = (".caption", ".txt", ".json")

_IMAGE_COLUMN = "(paired file)"


def pair_sidecars[P: PurePath](images: Iterable[P], texts: Iterable[P]) -> dict[P, P | None]:
    """Map each image to the file in `texts` that has its name or stem, or to `None`."""
    by_stem = {(path.parent, path.stem.lower()): path for path in texts}
    return {
        path: by_stem.get((path.parent, path.name.lower()))
        or by_stem.get((path.parent, path.stem.lower()))
        for path in images
    }


def find_sidecars[P: PurePath](images: list[P], files: Iterable[P]) -> dict[str, dict[P, P]]:
    """Return the image-to-sidecar mapping of each of `SIDECAR_SUFFIXES` that occurs."""
    by_suffix: dict[str, list[P]] = {suffix: [] for suffix in SIDECAR_SUFFIXES}
    for path in files:
        by_suffix.get(path.suffix.lower(), []).append(path)
    sidecars = {}
    for suffix, paths in by_suffix.items():
        pairs = pair_sidecars(images, paths) if paths else {}
        found = {image: sidecar for image, sidecar in pairs.items() if sidecar}
        # A few JSON files that share a name with an image are not sidecars: train.json, train.png.
        if found and (suffix != ".json" or 2 * len(found) > len(images)):
            sidecars[suffix] = found
    return sidecars


def read_sidecars[P: PurePath](
    names: Mapping[P, str],
    sidecars: Mapping[str, Mapping[P, P]],
    read_sidecar: Callable[[P], str],
    into: Annotations,
    options: ReadOptions,
    ids: Mapping[P, str] | None = None,
) -> None:
    """Add a record for each image that has a sidecar.

    Text sidecars have a caption on each line. JSON sidecars are read if there are no others, or if
    `options.caption_column` is set.

    Args:
        names: The record's file name for each image.
        sidecars: The result of `find_sidecars`, which must not be empty.
        read_sidecar: Returns the text of a sidecar.
        into: Receives the records.
        options: The caller's options.
        ids: The record's id for each image. Defaults to its file name.
    """
    suffixes = [".json"] if options.caption_column and ".json" in sidecars else list(sidecars)
    if len(suffixes) > 1 and ".json" in suffixes:
        suffixes.remove(".json")
    format = f"a {suffixes[0]} beside each image"
    options.reject_options(into.path, format, "image_column")
    if suffixes != [".json"]:
        options.reject_options(into.path, format, "caption_column")
    # One suffix for each directory, so that tags never replace an image's missing caption.
    suffix_by_directory = {i.parent: suffix for suffix in suffixes[::-1] for i in sidecars[suffix]}
    objects = []
    for image, name in names.items():
        suffix = suffix_by_directory.get(image.parent, suffixes[0])
        image_id = (ids or names)[image]
        if (sidecar := sidecars[suffix].get(image)) is None:
            into.skip_entry(image_id, "no caption file")
        elif suffix != ".json":
            lines = [line for line in read_sidecar(sidecar).split("\n") if line.strip()]
            into.add_captions(sidecar.name, name, lines, id=image_id)
        elif item := _parse_object(read_sidecar(sidecar), Path(sidecar)):
            objects.append((sidecar.name, {"image_id": image_id, **item, _IMAGE_COLUMN: name}))
        else:
            into.skip_entry(sidecar.name, "not a valid JSON object")
    if objects:
        options = replace(options, image_column=_IMAGE_COLUMN)
        read_table(create_object_table(format, objects, options), into, options)
    into.format = format


def _parse_object(text: str, path: Path) -> dict | None:
    try:
        content = parse_json(text, path)
    except InputError:
        return None
    return content if isinstance(content, dict) else None
