"""Write a self-contained HTML report of a run."""

import argparse

import tfcaption
from tfcaption.cli.options import parse_output_path
from tfcaption.cli.runs import (
    add_model_options,
    add_run_data_options,
    load_captioner,
    load_run_dataset,
)
from tfcaption.utils.files import check_output_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "--out", metavar="FILE", type=parse_output_path, help="default: RUN/report.html"
    )
    add_model_options(parser)
    add_run_data_options(parser)


def execute_command(args: argparse.Namespace) -> None:
    if args.out is not None:
        check_output_path(args.out, "out")
    data = load_run_dataset(args.run, args)
    captioner = load_captioner([args.run], args)
    print(tfcaption.report(captioner, data, args.out))
