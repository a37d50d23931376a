"""Train, score, inspect, export and serve attention-based image captioners."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

import tfcaption
from tfcaption.cli.errors import run_command

# Each has a module with `add_arguments(parser)` and `execute_command(args)`.
COMMANDS = (
    *("train", "papers", "data", "caption", "evaluate", "score"),
    *("compare", "report", "export", "serve", "train-detector"),
)


def create_parser() -> argparse.ArgumentParser:
    """Return the parser of `tfcaption`, with a subparser for each of `COMMANDS`."""
    parser = argparse.ArgumentParser(prog="tfcaption", description=__doc__, suggest_on_error=True)
    parser.add_argument("--version", action="version", version=f"tfcaption {tfcaption.__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name in COMMANDS:
        module = import_module(f"tfcaption.cli.{name.replace('-', '_')}")
        description = module.__doc__ or ""
        subparser = subparsers.add_parser(
            name, help=description.partition("\n")[0], description=description
        )
        module.add_arguments(subparser)
        subparser.add_argument(
            "--verbose", action="store_true", help="show TensorFlow's messages, and tracebacks"
        )
        subparser.set_defaults(handler=module.execute_command, parser=subparser)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `tfcaption` and return its exit status."""
    return run_command(create_parser(), lambda args: args.handler(args), arguments)


def run_train_command() -> int:
    """Run `tfcaption-train`, which is `tfcaption train`."""
    return main(["train", *sys.argv[1:]])
