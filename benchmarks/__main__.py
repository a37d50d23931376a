"""Time each feature beside its baseline. A ratio is our figure over the baseline's.

An external script is run by --torch with `--regions N --channels N`, and prints its rate last.
Where the hardware computes in bfloat16, --baseline is run with `--bfloat16` too, and its better
rate counts. Use a quiet machine, and compare figures from one run only.
"""

import argparse
import os
import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from benchmarks.suite import BENCHMARKS, Row
from tfcaption.errors import InputError
from tfcaption.utils.files import OUTPUT_MARKER, check_output_path, write_json

LINE = "{:<11}{:<46}{:<11}{:>9}{:>10}{:>7}  {}"


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:<12}{x.__doc__}" for name, x in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", metavar="NAME", nargs="*", help="from the list below (default: all)")
    add(
        "--data",
        metavar="FLICKR8K",
        default="flickr8k",
        help="its directory (default: download it)",
    )
    add("--torch", metavar="PYTHON", help="an interpreter that has torch and timm")
    add("--baseline", metavar="SCRIPT", help="prints captions a second in training")
    add("--peer", metavar="SCRIPT", help="prints images a second in beam search")
    add("--run", default="runs/eca", help="the run to serve (default: runs/eca)")
    add("--backbone", metavar="NAME", help="extract with this one alone")
    add("--detector", metavar="DIR", default="", help="default: the shipped one")
    add("--json", metavar="FILE", type=Path, help="also write the figures there")
    args = parser.parse_args(arguments)
    if unknown := [name for name in args.names if name not in BENCHMARKS]:
        parser.error(f"NAME must be one of {', '.join(BENCHMARKS)}. Received: {unknown[0]!r}")
    for script in filter(None, (args.baseline, args.peer)):
        if not args.torch or not Path(script).is_file():
            parser.error(f"{script} must be a file, and needs --torch to run it.")
    if args.json:
        try:
            check_output_path(args.json, "--json")
        except InputError as error:
            parser.error(str(error))
    return args


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text(encoding="utf-8").splitlines() if cpuinfo.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    processor = next(names, platform.machine())
    return f"{processor}, {os.cpu_count()} cores, TensorFlow {version('tensorflow')}"


def print_row(name: str, row: Row) -> None:
    def format_number(x: float) -> str:
        return f"{x:,.0f}" if x >= 100 else f"{x:.3g}"

    comparison = ("", "", "")
    if row.baseline:
        comparison = format_number(row.baseline), f"{row.ratio:.2f}", row.baseline_name
    print(
        LINE.format(name, row.case, row.unit, format_number(row.value), *comparison).rstrip(),
        flush=True,
    )


def main(arguments: Sequence[str] | None = None) -> int:
    """A benchmark that cannot run is named, the others still run, and the exit status is 2."""
    args, rows, status = parse_arguments(arguments), [], 0
    print(describe_machine())
    print(LINE.format("", "case", "unit", "ours", "baseline", "ratio", "against"), flush=True)
    for name in args.names or BENCHMARKS:
        try:
            for row in BENCHMARKS[name](args):
                print_row(name, row)
                rows.append({"benchmark": name} | asdict(row) | {"ratio": row.ratio})
                if args.json:
                    write_json(
                        args.json,
                        {"generator": OUTPUT_MARKER, "machine": describe_machine(), "rows": rows},
                    )
        except (InputError, OSError) as error:
            print(f"{name} did not finish: {error}", file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
