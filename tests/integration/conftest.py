"""Fixtures for end-to-end tests, on the generated `shapes` data and a tiny backbone."""

import functools
import sys
from pathlib import Path

import pytest
import tiny

import tfcaption
from tfcaption.cli.main import main
from tfcaption.data import make_shapes


@pytest.fixture(scope="module", autouse=True)
def without_java():
    """METEOR takes ten seconds to start, and has tests of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent))
        patch.delenv("JAVA_HOME", raising=False)
        yield


@pytest.fixture(scope="session")
def detector(tmp_path_factory, backbone):
    return tiny.save_detector(tmp_path_factory.mktemp("detector"), backbone)


@pytest.fixture(scope="session")
def shapes(session_cache):
    return make_shapes(24, 6, 6, size=64)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, backbone, detector):
    """Return a cached function from a paper and a language to a captioner with varied captions."""

    @functools.cache
    def train_paper(paper, language):
        settings = {"detector": detector} if paper == "adaptive" else {}
        recipe = tiny.recipe(paper, backbone, epochs=10, **settings)
        data = make_shapes(320, 12, 12, language, size=64)
        with pytest.MonkeyPatch.context() as patch:
            tiny.set_training_xla(patch, True)  # Whichever module asks first.
            return tfcaption.train(recipe, data, tmp_path_factory.mktemp(paper))

    return lambda paper, language="en": train_paper(paper, language)


@pytest.fixture
def command(capsys):
    """Return a function that runs a command in this process: its status, stdout and stderr."""

    def run_command(*arguments):
        capsys.readouterr()
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run_command
