"""Export a SavedModel for TensorFlow Serving, or a LiteRT model for devices."""

import argparse

from tfcaption.cli.options import WORD_LIST, get_given_options, parse_output_path
from tfcaption.cli.runs import add_model_options, load_captioner
from tfcaption.export import EXPORT_FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="RUN|PRESET")
    add("directory", metavar="DIR", type=parse_output_path, help="gets DIR/1, or the next version")
    add("--format", choices=EXPORT_FORMATS, help="default: savedmodel")
    add("--quantize", action="store_true", help="litert: store the weights as 8-bit integers")
    add("--beam", metavar="K", type=int, help="default: the recipe's")
    add("--ban", **WORD_LIST, help="words that no caption may contain")
    add_model_options(parser)


def execute_command(args: argparse.Namespace) -> None:
    options = get_given_options(args, "format", "quantize", "beam", "ban")
    print(load_captioner([args.model], args).export(args.directory, **options))
