"""WebDataset shards: tar archives in which each image is followed by its caption file."""

import tarfile
from pathlib import PurePosixPath

from tfcaption.data.image_files import is_image_name, is_system_file
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.readers.shard_images import ImageExtractor
from tfcaption.data.readers.sidecar import find_sidecars, read_sidecars
from tfcaption.data.readers.text_file import check_size, decode_annotations
from tfcaption.data.records import Annotations, NotCaptionsError
from tfcaption.errors import InputError


def read_webdataset(into: Annotations, options: ReadOptions) -> None:
    """Read the uncompressed archive `into.path`, extracting its images."""
    try:
        with tarfile.open(into.path, "r:") as archive:
            _read_archive(archive, into, options)
    except (tarfile.TarError, OSError) as error:
        raise InputError(f"Cannot read {into.path} as a tar archive: {error}.") from error
    into.format = "WebDataset"


def _read_archive(archive: tarfile.TarFile, into: Annotations, options: ReadOptions) -> None:
    members: dict[PurePosixPath, tarfile.TarInfo] = {}
    for member in archive:
        path = PurePosixPath(member.name)
        if path in members:
            raise InputError(f"{into.path} contains several files named {path}.")
        if member.isfile() and not is_system_file(path.name):
            members[path] = member
    images = [path for path in members if is_image_name(path.name)]
    sidecars = find_sidecars(images, members)
    if not sidecars:
        raise NotCaptionsError(
            f"{into.path} is not a WebDataset shard: no image in it has a .txt, .caption or .json "
            "file of the same name. Unpack it, and name the directory."
        )

    def read_member(path: PurePosixPath) -> bytes:
        check_size(into.path / str(path).lstrip("/"), members[path].size)
        file = archive.extractfile(members[path])
        assert file is not None  # Only regular files are listed.
        return file.read()

    def read_sidecar(path: PurePosixPath) -> str:
        return decode_annotations(read_member(path), into.path / path.name, options.encoding)

    extractor = ImageExtractor(into, options)
    ids = {path: str(path) for path in images}
    names = {path: extractor.extract_image(read_member(path), ids[path])[1] for path in images}
    read_sidecars(names, sidecars, read_sidecar, into, options, ids)
