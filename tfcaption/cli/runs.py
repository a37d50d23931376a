"""Options and steps of the commands that open a run: its data, decoder class and features."""

import argparse
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import tfcaption
from tfcaption.cli.options import add_data_options, get_data_options
from tfcaption.cli.startup import import_tensorflow
from tfcaption.errors import InputError

if TYPE_CHECKING:
    from tfcaption.captioner import Captioner
    from tfcaption.data import Dataset


def add_run_data_options(parser: argparse.ArgumentParser) -> None:
    """Add `--data` and the data options. Their defaults are what the run was trained on."""
    parser.add_argument("--data", metavar="SOURCE", help="default: the run's training data")
    add_data_options(parser)


def load_run_dataset(run: str, args: argparse.Namespace) -> Dataset:
    """Load the dataset of `run`, with the changes that the data options make."""
    from tfcaption.runs.directory import RunDirectory

    source = {} if args.data is None else {"source": args.data}
    return RunDirectory.open(run).load_dataset(**source, **get_data_options(args))


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add `--decoder` and `--features`."""
    add = parser.add_argument_group("custom models").add_argument
    add(
        "--decoder",
        metavar="MODULE:CLASS",
        help="your own decoder class; MODULE may be in the working directory",
    )
    add("--features", metavar="DIR", help="precomputed features, as IMAGE_NAME.npy for each image")


def load_captioner(runs: Sequence[str], args: argparse.Namespace) -> Captioner:
    """Load a run, a preset or an ensemble. A wrong name is refused before TensorFlow loads."""
    from tfcaption.runs.directory import RunDirectory

    for run in runs:
        RunDirectory.open(run)
    import_tensorflow(args.verbose)
    return tfcaption.load(*runs, decoder=import_decoder(args.decoder), features=args.features)


def import_decoder(name: str | None) -> type | None:
    """Import the Keras layer class named `MODULE:CLASS`, searching the working directory first."""
    if name is None:
        return None
    module_name, _, class_name = name.partition(":")
    parts = [*module_name.split("."), *class_name.split(".")]
    if module_name.endswith(".py") or not all(part.isidentifier() for part in parts):
        raise InputError(
            "--decoder must be MODULE:CLASS, such as my_model:GRUDecoder for the class GRUDecoder "
            f"in my_model.py. Received: {name!r}"
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        decoder = pkgutil.resolve_name(name)
    except Exception as error:  # The module is the user's code, and can raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        locations = [f" ({x.filename}, line {x.lineno})" for x in frames if x.name == "<module>"]
        raise InputError(
            f"Cannot import --decoder {name}: {type(error).__name__}: {error}"
            + "".join(locations[:1])
        ) from error
    import keras

    if not (isinstance(decoder, type) and issubclass(decoder, keras.Layer)):
        raise InputError(f"--decoder {name} must be a keras.Layer class. Received: {decoder!r}")
    return decoder
