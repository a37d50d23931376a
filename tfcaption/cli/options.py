"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import Any

DATA_OPTIONS = (
    *("images", "language", "encoding", "boxes"),
    *("limit", "image_column", "caption_column"),
)
# The arguments of `add_argument` for a repeatable option that takes one or more words.
WORD_LIST: dict[str, Any] = {"metavar": "WORD", "nargs": "+", "action": "extend"}


def parse_output_path(text: str) -> Path:
    """Expand `~`, which a shell leaves in `--out=~/captions.csv`."""
    return Path(text).expanduser()


def get_given_options(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return those of the options `names` that have a value, so that library defaults apply."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def add_data_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that correspond to the arguments of `load_dataset`."""
    add = parser.add_argument_group("reading data").add_argument
    add("--images", metavar="DIR", help="the image directory (default: beside the annotations)")
    add("--language", metavar="CODE", help="a BCP 47 code (default: detected from the captions)")
    add("--encoding", metavar="NAME", help="of the annotations, such as gb18030 (default: UTF-8)")
    add("--boxes", metavar="FILE", help="your own detector's boxes, as COCO results JSON")
    add("--limit", metavar="N", type=int, help="keep a stable random N images of each split")
    add("--image-column", metavar="NAME", help="the table column that names the image")
    add(
        "--caption-column",
        metavar="NAME",
        help="the column, or dotted JSON path, of the caption; several as NAME,NAME",
    )


def add_metric_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that choose the metrics."""
    add = parser.add_argument_group("metrics").add_argument
    add("--unit", choices=["word", "char"], default="word", help="of N-grams (default: word)")
    add("--no-meteor", dest="meteor", action="store_false", help="omit METEOR, which needs Java")
    add("--spice", action="store_true", help="add SPICE, which needs Java and Stanford CoreNLP")
    add("--objects", metavar="INSTANCES.json", help="add CHAIR, from these COCO annotations")
    add("--clipscore", action="store_true", help="add CLIPScore, which downloads SigLIP 2")
    add("--per-image", metavar="FILE.csv", type=parse_output_path, help="each image's scores")


def get_data_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the data options that were given, as keyword arguments of `load_dataset`."""
    return get_given_options(args, *DATA_OPTIONS)
