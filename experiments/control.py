"""Measure how often a keyword steers a run's captions. The keyword is an oracle's."""

import argparse
import json
from dataclasses import asdict

import tfcaption
from tfcaption.cli import run_command
from tfcaption.studies import measure_keyword_control


def print_keyword_control(args: argparse.Namespace) -> None:
    result = measure_keyword_control(tfcaption.load(args.run), limit=args.limit, seed=args.seed)
    print(json.dumps(asdict(result)) if args.json else result.format_report())


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m experiments.control", description=__doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--limit", metavar="IMAGES", type=int, help="use a subset of this size")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="for drawing the keywords")
    parser.add_argument("--json", action="store_true")
    return run_command(parser, print_keyword_control, arguments)


if __name__ == "__main__":
    raise SystemExit(main())
