"""Downloading Flickr8k into the cache."""

import logging
import shutil
import zipfile
from pathlib import Path

import pooch
from filelock import FileLock

from tfcaption.data.image_files import is_system_file
from tfcaption.errors import InputError
from tfcaption.utils.files import get_cache_directory

logger = logging.getLogger(__name__)

FLICKR8K_URL = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k/"

# The checksums that the source of torchvision for R publishes.
FLICKR8K_ARCHIVES = {
    "Flickr8k_text.zip": "md5:bf6c1abcb8e4a833b7f922104de18627",
    "Flickr8k_Dataset.zip": "md5:f18a1e2920de5bd84dae7cf08ec78978",
}

_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**20


def fetch_flickr8k() -> Path:
    """Return the Flickr8k directory, which is created only when the download is complete."""
    directory = get_cache_directory().absolute() / "datasets" / "flickr8k"
    if directory.is_dir():
        return directory
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            if not directory.is_dir():
                _download_archives(directory)
    except (OSError, ValueError) as error:  # pooch raises ValueError for a checksum mismatch.
        raise InputError(
            f"Cannot download Flickr8k from {FLICKR8K_URL} into {directory.parent}: {error} "
            f"Try again, or extract {' and '.join(FLICKR8K_ARCHIVES)} into one directory and "
            "pass that directory."
        ) from error
    return directory


def _download_archives(directory: Path) -> None:
    logger.info(
        "Downloading Flickr8k (1.1 GB). Its images belong to their owners: for research only."
    )
    staging_directory = directory.with_suffix(".partial")
    extracted_directory = staging_directory / "extracted"
    shutil.rmtree(extracted_directory, ignore_errors=True)
    downloader = pooch.HTTPDownloader(
        progressbar=True, chunk_size=_CHUNK_BYTES, timeout=_TIMEOUT_SECONDS
    )
    for name, checksum in FLICKR8K_ARCHIVES.items():
        path = pooch.retrieve(
            FLICKR8K_URL + name, checksum, name, staging_directory, downloader=downloader
        )
        # `extractall` confines every member to the destination.
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.namelist() if not any(map(is_system_file, m.split("/")))]
            archive.extractall(extracted_directory, members)
    extracted_directory.rename(directory)
    shutil.rmtree(staging_directory)
