"""What every export format writes with: numbered versions, and a SavedModel of signatures."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf

from tfcaption.errors import InputError


def write_next_version(directory: Path, write: Callable[[Path], None]) -> Path:
    """Create the next free version under `directory`, atomically, and return its path.

    Args:
        directory: The output directory. It is created if necessary.
        write: Fills the empty directory that it receives.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory) as temporary_directory:
            temporary_path = Path(temporary_directory, "model")
            temporary_path.mkdir()
            write(temporary_path)
            versions = (int(path.name) for path in directory.iterdir() if path.name.isdecimal())
            return temporary_path.rename(directory / str(max(versions, default=0) + 1))
    except (OSError, tf.errors.OpError) as error:
        reason = error.strerror if isinstance(error, OSError) else error.message
        raise InputError(f"Cannot write the export to {directory}: {reason}") from error


def save_signatures(
    signatures: Mapping[str, tf.types.experimental.ConcreteFunction], path: Path
) -> None:
    """Write a SavedModel that holds `signatures` and only the variables that they read."""
    # `keras.export.ExportArchive.track` would store each weight twice.
    module = tf.Module()
    variables = (variable for function in signatures.values() for variable in function.variables)
    module.weights = list({id(variable): variable for variable in variables}.values())
    tf.saved_model.save(module, str(path), signatures)
