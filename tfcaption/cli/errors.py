"""Run a command, and report its errors and log messages in terms of its own flags."""

import argparse
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields

from tfcaption.errors import InputError
from tfcaption.recipes import RECIPES

# The library writes a parameter as `name` or `name=value`.
PARAMETER_PATTERN = re.compile(r"`([a-z_][a-z0-9_]*)(?:=([^`\n]*))?`")
EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE


def run_command(
    parser: argparse.ArgumentParser,
    function: Callable[[argparse.Namespace], int | None],
    arguments: Sequence[str] | None = None,
) -> int:
    """Parse `arguments`, call `function` with them, and return the exit status.

    An `InputError` or `OSError` is printed as one message, with exit status 2, unless the command
    was given `--verbose`.

    Args:
        parser: The program's parser. A subcommand stores its own as the default of `parser`.
        function: The command. It returns an exit status, or `None` for 0.
        arguments: By default, `sys.argv[1:]`.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = parser.parse_args(arguments)
    command_parser = getattr(args, "parser", parser)
    try:
        with _use_log_formatter(FlagFormatter(command_parser)):
            return function(args) or 0
    except BrokenPipeError:  # The reader, such as `head`, has closed stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except (InputError, OSError) as error:
        if getattr(args, "verbose", False):
            raise
        print(f"{parser.prog}: {replace_parameters(str(error), command_parser)}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except KeyboardInterrupt as interrupt:
        print("Stopped.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return EXIT_INTERRUPTED


@contextmanager
def add_resume_hint() -> Iterator[None]:
    """Mark a job as resumable: a `KeyboardInterrupt` inside it is reported with that fact."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("The same command resumes.")
        raise


def replace_parameters(message: str, parser: argparse.ArgumentParser) -> str:
    """Replace each backticked parameter in `message` with its flag, if `parser` has one."""
    actions = {action.dest: action for action in parser._actions}
    settings = {field.name for recipe in RECIPES.values() for field in fields(recipe)}

    def format_flag(match: re.Match[str]) -> str:
        name, value = match[1], match[2] and match[2].strip("'\"")
        action = actions.get(name)
        if action is None:
            if value and "set" in actions and name in settings:
                return f"--set {name}={value}"
            return match[0]
        if not action.option_strings:
            return f"{action.metavar or name} {value}" if value else str(action.metavar or name)
        flag = action.option_strings[-1]
        if action.nargs != 0:
            return f"{flag} {value}" if value else flag
        # A switch stands for one value of its parameter: `--no-meteor` for `meteor=False`.
        return flag if (value or "True") == str(action.const) else match[0]

    return PARAMETER_PATTERN.sub(format_flag, message)


class FlagFormatter(logging.Formatter):
    """Formats log messages with `replace_parameters`."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        super().__init__()
        self.parser = parser

    def format(self, record: logging.LogRecord) -> str:
        return replace_parameters(super().format(record), self.parser)


@contextmanager
def _use_log_formatter(formatter: logging.Formatter) -> Iterator[None]:
    previous = {handler: handler.formatter for handler in logging.getLogger("tfcaption").handlers}
    for handler in previous:
        handler.setFormatter(formatter)
    try:
        yield
    finally:
        for handler, previous_formatter in previous.items():
            handler.setFormatter(previous_formatter)
