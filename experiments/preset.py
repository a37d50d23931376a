"""Write a run as a preset: float16 weights, without the location of its data."""

import argparse
from pathlib import Path

from tfcaption.cli import run_command
from tfcaption.studies import RunDirectory, write_preset


def convert_run(args: argparse.Namespace) -> None:
    write_preset(RunDirectory.open(args.run), args.directory)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m experiments.preset", description=__doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "directory", metavar="DIR", type=Path, help="such as tfcaption/presets/NAME"
    )
    return run_command(parser, convert_run, arguments)


if __name__ == "__main__":
    raise SystemExit(main())
