"""Compare runs, with paired bootstrap intervals of their differences.

Each system is compared with the first. Runs that differ only in their seed are one system.
"""

import argparse
import json
from collections.abc import Mapping, Sequence
from typing import Any

import tfcaption
from tfcaption.cli.runs import add_run_data_options, load_run_dataset
from tfcaption.utils.tables import TABLE_FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+")
    parser.add_argument("--split", choices=["val", "test"], default="val")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--format", choices=TABLE_FORMATS, help="print a table with every metric")
    output.add_argument("--json", action="store_true", help="print one JSON object")
    add_run_data_options(parser)


def execute_command(args: argparse.Namespace) -> None:
    from tfcaption.runs.comparison import format_comparison

    systems = tfcaption.compare(args.runs, args.split, load_run_dataset(args.runs[0], args))
    if args.json:
        print(json.dumps({"split": args.split, "systems": systems}, ensure_ascii=False))
    elif args.format:
        print(format_comparison(systems, args.format))
    else:
        _print_systems(systems, args.split)


def _print_systems(systems: Sequence[Mapping[str, Any]], split: str) -> None:
    from tfcaption.evaluation.metrics import METRIC_LABELS

    for system in systems:
        suffix = " (oracle: an upper bound)" if system["oracle"] else ""
        print(", ".join(system["runs"]) + suffix)
        for name, label in METRIC_LABELS.items():
            if name in system:
                print(f"  {label:8}{_format_metric(system[name])}")
    print(f"\nThe {split} split. ± is the standard deviation over seeds. Differences are from")
    print("the first system, with 95% intervals over the choice of images.")


def _format_metric(entry: Mapping[str, Any]) -> str:
    spread = "" if entry["spread"] is None else f" ± {100 * entry['spread']:.1f}"
    text = f"{100 * entry['mean']:6.1f}{spread:7}"
    if difference := entry.get("difference"):
        text += f"{100 * difference['value']:+7.1f}"
        if difference["low"] is not None:
            text += f"  [{100 * difference['low']:+.1f}, {100 * difference['high']:+.1f}]"
    return text.rstrip()
