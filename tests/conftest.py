import os
from pathlib import Path

import pytest
import tiny
from hypothesis import settings

# The tests' models are tiny, so compiling them costs far more than running them.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

pytest.register_assert_rewrite("run_checks")

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keep the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        path = tmp_path_factory.mktemp("cache")
        patch.setenv("TFCAPTION_CACHE", str(path))
        yield path


@pytest.fixture(scope="session")
def real_data():
    directory = os.environ.get("TFCAPTION_TEST_DATA")
    if not directory:
        pytest.skip("needs real data: set TFCAPTION_TEST_DATA (see docs/development.md)")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """Return the directory of a tiny keras-hub preset."""
    return tiny.save_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="module")
def without_xla():
    """Train without XLA for the rest of the module. Compilation is half of a tiny run's time."""
    with pytest.MonkeyPatch.context() as patch:
        tiny.set_training_xla(patch, False)
        yield
