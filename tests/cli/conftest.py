import pytest

from tfcaption.cli.main import main


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Run a command line in `tmp_path`, and return its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_arguments(arguments):
        capsys.readouterr()
        return main(arguments.split()), *capsys.readouterr()

    return run_arguments
