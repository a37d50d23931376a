"""Measure whether runs trained on the synthetic shapes attend to the objects that they name."""

import argparse
import json
from dataclasses import asdict

import tfcaption
from tfcaption.cli import run_command
from tfcaption.studies import format_grounding, measure_grounding


def print_grounding(args: argparse.Namespace) -> None:
    results = [measure_grounding(tfcaption.load(run), limit=args.limit) for run in args.runs]
    if args.json:
        print("\n".join(json.dumps(asdict(result)) for result in results))
    else:
        print("The scenes are synthetic: these figures do not apply to photographs.\n")
        print(format_grounding(results))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m experiments.grounding", description=__doc__)
    parser.add_argument("runs", metavar="RUN", nargs="+")
    parser.add_argument("--limit", metavar="IMAGES", type=int, help="use a subset of this size")
    parser.add_argument("--json", action="store_true", help="print one JSON line for each run")
    return run_command(parser, print_grounding, arguments)


if __name__ == "__main__":
    raise SystemExit(main())
