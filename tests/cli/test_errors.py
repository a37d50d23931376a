import argparse
import ast
import logging
import re
from pathlib import Path

import pytest

import tfcaption
from tfcaption.cli import run_command
from tfcaption.cli.errors import add_resume_hint, replace_parameters
from tfcaption.cli.main import create_parser
from tfcaption.errors import InputError


@pytest.mark.parametrize(
    ("arguments", "message", "expected"),
    [
        ("train", "Pass `encoding=gb18030`.", "Pass --encoding gb18030."),
        ("train", "`image_column` or `language='zh'`", "--image-column or --language zh"),
        ("train", "Try `max_words=30`.", "Try --set max_words=30."),
        ("train", "`max_words` is 3", "`max_words` is 3"),
        ("caption a", "Try `max_words=30`.", "Try --max-words 30."),
        ("caption a", "Pass `overwrite=True`.", "Pass --overwrite."),
        ("caption a", "`overwrite=False`", "`overwrite=False`"),
        ("evaluate a", "Pass `meteor=False`.", "Pass --no-meteor."),
        ("export a b", "Change `directory`.", "Change DIR."),
        ("papers", "`encoding` and `tfcaption data`", "`encoding` and `tfcaption data`"),
    ],
)
def test_parameters_become_flags_of_the_command(arguments, message, expected):
    parser = create_parser().parse_args(arguments.split()).parser
    assert replace_parameters(message, parser) == expected


@pytest.fixture
def parser():
    parser = argparse.ArgumentParser(prog="program")
    parser.add_argument("--limit")
    parser.add_argument("--verbose", action="store_true")
    return parser


def raise_input_error(args):
    logging.getLogger("tfcaption.test").warning("Lower `limit`.")
    raise InputError("`limit` is invalid.")


def test_errors_and_log_messages_name_flags_only_during_command(parser, capsys):
    assert run_command(parser, raise_input_error, []) == 2
    logging.getLogger("tfcaption.test").warning("Lower `limit`.")
    expected = "Lower --limit.\nprogram: --limit is invalid.\nLower `limit`.\n"
    assert capsys.readouterr() == ("", expected)


def test_verbose_keeps_traceback(parser):
    with pytest.raises(InputError):
        run_command(parser, raise_input_error, ["--verbose"])


def test_interrupt_reports_resumability(parser, capsys):
    def interrupt_job(args):
        with add_resume_hint():
            raise KeyboardInterrupt

    assert run_command(parser, interrupt_job, []) == 130
    assert capsys.readouterr().err == "Stopped. The same command resumes.\n"


def test_library_strings_name_no_flag():
    subparsers = create_parser()._subparsers._group_actions[0].choices.values()
    flags = {flag for parser in subparsers for flag in parser._option_string_actions} - {"-h"}
    root, violations = Path(tfcaption.__file__).parent, []
    for path in set(root.rglob("*.py")) - set(root.glob("cli/*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                found = flags.intersection(re.findall(r"(?<![\w-])--[a-z-]+", node.value))
                violations += [f"{path}:{node.lineno}: {flag}" for flag in found]
    assert violations == []
