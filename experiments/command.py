"""The command line that every study shares."""

import argparse
import math
from functools import partial
from pathlib import Path

from tfcaption import InputError, load_dataset
from tfcaption.cli import add_data_options, get_data_options, run_command
from tfcaption.studies import Study, StudyRunner

RESULTS_DIRECTORY = Path(__file__).parent / "results"


def create_parser(study: Study) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"python -m experiments.{study.name}",
        description=f"Test the claims of {study.name}. Trains missing runs, and resumes others.",
    )
    add = parser.add_argument
    add("--data", metavar="SOURCE", required=True, help="as for `tfcaption train`")
    add("--runs", metavar="DIR", default="runs/experiments", help="default: %(default)s")
    add("--results", metavar="DIR", default=RESULTS_DIRECTORY, help="default: experiments/results")
    add("--split", choices=["val", "test"], default="val")
    add("--set", metavar="KEY=VALUE", nargs="+", action="extend", default=[], help="for every run")
    kinds = sorted({claim.kind for claim in study.claims})
    add("--kind", choices=kinds, help="test only the claims of this kind")
    add("--one-seed", action="store_true", help="train seed 0 only; close claims get no verdict")
    add("--minutes", metavar="N", type=float, default=math.inf, help="start no run after N minutes")
    add_data_options(parser)
    return parser


def run_study(study: Study, args: argparse.Namespace) -> None:
    """Run `study`, save its results file and print its report."""
    if malformed := [text for text in args.set if "=" not in text]:
        raise InputError(f"--set takes KEY=VALUE. Received: {malformed[0]!r}")
    settings = dict(text.split("=", 1) for text in args.set)
    study.create_recipes(settings)  # Refuse an invalid setting before any download.
    runner = StudyRunner(
        study,
        load_dataset(args.data, **get_data_options(args)),
        runs=args.runs,
        split=args.split,
        seeds=1 if args.one_seed else None,
        settings=settings,
        kind=args.kind,
        minutes=args.minutes,
    )
    print(runner.run(args.results).format_report())


def run_study_command(study: Study, arguments: list[str] | None = None) -> int:
    """Parse `arguments`, by default the process's, run `study` and return the exit status."""
    return run_command(create_parser(study), partial(run_study, study), arguments)
