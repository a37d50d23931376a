"""COCO captions from tensorflow-datasets, exported once as image files and JSON lines."""

import json
import logging
import os
from pathlib import Path
from typing import Any

from filelock import FileLock

from tfcaption.errors import InputError
from tfcaption.utils.files import get_cache_directory, write_text
from tfcaption.utils.progress import track_progress

logger = logging.getLogger(__name__)


def export_tfds(name: str) -> Path:
    """Return the annotation file of the dataset `name`. It is written after all of the images."""
    if name != "coco_captions":
        raise InputError(f"Expected tfds:coco_captions. Received: tfds:{name}.")
    annotation_path = get_cache_directory().absolute() / "datasets" / name / f"{name}.jsonl"
    if annotation_path.is_file():
        return annotation_path
    try:
        import importlib_resources  # noqa: F401 (An undeclared dependency of tensorflow-datasets.)
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise InputError(
            f"tfds:{name} requires two more packages ({error}): "
            "pip install tensorflow-datasets importlib_resources"
        ) from error
    try:
        annotation_path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(annotation_path.parent.with_suffix(".lock")):
            if not annotation_path.is_file():
                _export_splits(tfds, name, annotation_path)
    except (OSError, tfds.download.DownloadError) as error:
        raise InputError(
            f"Cannot download tfds:{name} into {get_cache_directory()}: {error}"
        ) from error
    return annotation_path


def _export_splits(tfds: Any, name: str, annotation_path: Path) -> None:
    data_directory = (
        os.environ.get("TFDS_DATA_DIR") or get_cache_directory() / "tensorflow_datasets"
    )
    builder = tfds.builder(name, data_dir=data_directory)
    if not builder.is_prepared():
        logger.warning(
            f"tfds:{name} downloads 38 GiB into {data_directory}, and needs more disk space to "
            "unpack and copy the images. To use another disk, set TFDS_DATA_DIR and "
            "TFCAPTION_CACHE. If you already have COCO, pass its directory instead."
        )
    builder.download_and_prepare()
    lines = []
    for split in ("train", "restval", "val", "test"):
        items = builder.as_dataset(split=split, decoders={"image": tfds.decode.SkipDecoding()})
        with track_progress(f"Copying {split}", builder.info.splits[split].num_examples) as advance:
            for item in tfds.as_numpy(items):
                image_id = int(item["image/id"])
                file_name = f"{image_id:012}.jpg"
                (annotation_path.parent / file_name).write_bytes(item["image"])
                captions = [text.decode() for text in item["captions"]["text"]]
                row = {"image_id": image_id, "file_name": file_name, "caption": captions}
                lines.append(json.dumps({**row, "split": split}) + "\n")
                advance(1)
    write_text(annotation_path, "".join(lines))
