"""Datasets: annotation readers, image decoding and splits. No module here imports TensorFlow."""

from tfcaption.data.boxes import read_boxes, read_instances
from tfcaption.data.captions import read_captions
from tfcaption.data.dataset import (
    SPLITS,
    Box,
    Dataset,
    Example,
    Skipped,
    log_skipped,
    select_subset,
)
from tfcaption.data.image_files import find_images
from tfcaption.data.image_index import ImageIndex
from tfcaption.data.images import MAX_PIXELS, ImageError, ImageSource, read_image
from tfcaption.data.load import load_dataset
from tfcaption.data.readers.keyword_table import read_keyword_table
from tfcaption.data.records import Record
from tfcaption.data.sources.shape_words import compute_naming_accuracy, find_named_objects
from tfcaption.data.sources.shapes import make_shapes
from tfcaption.data.splits.duplicates import find_duplicates
from tfcaption.data.splits.image_hashes import HASH_BYTES, compute_image_hashes
from tfcaption.data.splits.leakage import exclude_leaked_training_images

__all__ = [
    "HASH_BYTES",
    "MAX_PIXELS",
    "SPLITS",
    "Box",
    "Dataset",
    "Example",
    "ImageError",
    "ImageIndex",
    "ImageSource",
    "Record",
    "Skipped",
    "compute_image_hashes",
    "compute_naming_accuracy",
    "exclude_leaked_training_images",
    "find_duplicates",
    "find_images",
    "find_named_objects",
    "load_dataset",
    "log_skipped",
    "make_shapes",
    "read_boxes",
    "read_captions",
    "read_image",
    "read_instances",
    "read_keyword_table",
    "select_subset",
]
