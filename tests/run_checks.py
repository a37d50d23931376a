"""Helpers for tests that interrupt training and compare run directories."""

from contextlib import contextmanager

import numpy as np
import pytest


@contextmanager
def interrupt_at_call(owner, name, call_number):
    """Expect the block to end at that call of `owner.name`, which raises `KeyboardInterrupt`."""
    original, calls = getattr(owner, name), []

    def call_or_interrupt(*args, **kwargs):
        calls.append(args)
        if len(calls) == call_number:
            raise KeyboardInterrupt
        return original(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, call_or_interrupt)
        yield


def read_files(directory):
    """Return the content of every file under `directory`, but for the empty lock file."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {x: x.read_bytes() for x in paths if x.name != ".lock" or x.stat().st_size}


def assert_runs_equal(run, expected):
    """Assert that two runs have exactly the same weights, losses and scores."""
    np.testing.assert_equal(run.read_weights(), expected.read_weights())
    assert [x["loss"] for x in run.read_history()] == [x["loss"] for x in expected.read_history()]
    assert run.read_metrics() == expected.read_metrics()


def format_settings(recipe):
    """Return the command-line arguments that give every setting of `recipe`."""
    settings = {name: value for name, value in vars(recipe).items() if name != "paper"}
    return ["--paper", recipe.paper, "--set", *(f"{k}={x}" for k, x in settings.items())]
