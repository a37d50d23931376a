"""Show what is read from a dataset, and what is skipped and why."""

import argparse
import json

from tfcaption.cli.errors import replace_parameters
from tfcaption.cli.options import add_data_options, get_data_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a directory, an annotation file, shapes, flickr8k or tfds:coco_captions",
    )
    parser.add_argument("--quick", action="store_true", help="do not look for damaged images")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_data_options(parser)


def execute_command(args: argparse.Namespace) -> None:
    from tfcaption.data import load_dataset
    from tfcaption.data.summary import format_summary, summarize_dataset

    data = load_dataset(args.source, strict=False, **get_data_options(args))
    summary = summarize_dataset(data, check_images=not args.quick)
    summary["notes"] = [replace_parameters(note, args.parser) for note in summary["notes"]]
    print(json.dumps(summary) if args.json else format_summary(summary))
