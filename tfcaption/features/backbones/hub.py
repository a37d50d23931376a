"""The named backbones' pinned revisions, and cache-first downloads from the Hugging Face Hub."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

from tfcaption.errors import InputError

HUB_SCHEME = "hf://"
NAMED_BACKBONES = {
    "resnet50": "hf://timm/resnet50.tv_in1k@78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "vgg16": "hf://timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "dinov2-small": "hf://facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "siglip2-base": "hf://google/siglip2-base-patch16-224@75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
}


def is_hub_source(source: str) -> bool:
    """Return whether `source` is a key of `NAMED_BACKBONES` or an `hf://` handle."""
    return source in NAMED_BACKBONES or source.startswith(HUB_SCHEME)


def download_files(source: str, *file_names: str) -> Path:
    """Return a directory that holds a model's `config.json` and `file_names`.

    The hub is contacted only for files that are not in the Hugging Face cache.

    Args:
        source: A key of `NAMED_BACKBONES`, `hf://OWNER/NAME[@REVISION]`, or a local directory,
            which is returned as it is.
        *file_names: The other files that are needed.

    Raises:
        FileNotFoundError: If the repository has no such file.
    """
    if not is_hub_source(source):
        return Path(source)
    handle = NAMED_BACKBONES.get(source, source)
    repository, _, revision = handle.removeprefix(HUB_SCHEME).partition("@")
    directory = _download_file(repository, "config.json", revision or None).parent
    for file_name in file_names:
        _download_file(repository, file_name, directory.name)  # A snapshot is named by its commit.
    return directory


def read_config(source: str, file_name: str = "config.json") -> dict[str, Any]:
    """Return the content of one of a model's JSON files. `source` is as in `download_files`."""
    return dict(json.loads((download_files(source, file_name) / file_name).read_bytes()))


@contextmanager
def convert_loading_errors(name: str) -> Iterator[None]:
    """Convert any failure to load the pretrained weights of backbone `name` to `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Keras raises a bare `Exception` for a failed download.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(
            f"Could not load the backbone {name!r}: {reason}\n"
            f"Expected one of {', '.join(NAMED_BACKBONES)}, a keras.applications name such as "
            "InceptionV3, a .keras file, or a keras-hub preset handle or directory. "
            "The first use of a backbone downloads its weights, and so needs the network.",
            parameter="backbone",
        ) from error


def _download_file(repository: str, file_name: str, revision: str | None) -> Path:
    cached_path = huggingface_hub.try_to_load_from_cache(repository, file_name, revision=revision)
    if isinstance(cached_path, str):
        return Path(cached_path)
    if cached_path is None:  # Any other value records that the repository has no such file.
        try:
            return Path(huggingface_hub.hf_hub_download(repository, file_name, revision=revision))
        except LocalEntryNotFoundError as error:  # A `FileNotFoundError`, for a network failure.
            raise ConnectionError(error) from error
        except RemoteEntryNotFoundError:
            pass
    raise FileNotFoundError(f"{repository} has no {file_name}")
