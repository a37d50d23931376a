"""Print the Markdown reports of the studies' results files."""

import argparse
from pathlib import Path

from experiments.command import RESULTS_DIRECTORY
from tfcaption import InputError
from tfcaption.cli import run_command
from tfcaption.studies import StudyResult, format_results, update_page


def write_tables(args: argparse.Namespace) -> None:
    if not (paths := args.files or sorted(RESULTS_DIRECTORY.glob("*.json"))):
        raise InputError(f"{RESULTS_DIRECTORY} has no results files. Run a study first.")
    results = [StudyResult.load(path) for path in paths]
    if args.into:
        update_page(args.into, results)
    else:
        print(format_results(results))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m experiments.tables", description=__doc__)
    parser.add_argument("files", metavar="FILE", type=Path, nargs="*", help="default: all")
    parser.add_argument("--into", metavar="PAGE", type=Path, help="replace the page's marked part")
    return run_command(parser, write_tables, arguments)


if __name__ == "__main__":
    raise SystemExit(main())
