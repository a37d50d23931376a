"""The committed package, installed outside the checkout, has every file that training needs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tiny

ROOT = Path(__file__).parents[2]
SYSTEM_PATH = os.environ["PATH"]  # A fixture later narrows PATH, to hide Java.
PIP = sys.executable, "-m", "pip"
PIP_OPTIONS = "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"


def run_process(*command, **options):
    options.setdefault("env", os.environ | {"PATH": SYSTEM_PATH})
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_trains_keyword(source, backbone, tmp_path):
    if not (ROOT / ".git").exists() or not shutil.which("git", path=SYSTEM_PATH):
        pytest.skip("needs git and a clone")
    package, site_directory = f"git+{ROOT.as_uri()}", tmp_path / "site"
    if source == "wheel":
        run_process("git", "clone", ROOT, tmp_path / "clone")
        run_process(*PIP, "wheel", *PIP_OPTIONS, "--wheel-dir", tmp_path, tmp_path / "clone")
        [package] = tmp_path.glob("*.whl")
    run_process(*PIP, "install", *PIP_OPTIONS, "--target", site_directory, package)

    names = run_process(
        "git", "ls-tree", "-r", "--name-only", "HEAD", "tfcaption", cwd=ROOT
    ).split()
    assert "tfcaption/py.typed" in names
    assert [name for name in names if not (site_directory / name).is_file()] == []

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site_directory)}}
    program = "import tfcaption; print(tfcaption.__file__)"
    location = run_process(sys.executable, "-c", program, **options)
    assert Path(location.strip()).is_relative_to(site_directory)

    settings = [f"{name}={value}" for name, value in tiny.SETTINGS.items()]
    arguments = "--paper", "keyword", "--limit", 8, "--backbone", backbone, "--set", *settings
    stdout = run_process(site_directory / "bin" / "tfcaption-train", *arguments, **options)
    assert "CIDEr-D" in stdout
    assert (tmp_path / "runs" / "keyword" / "metrics.json").exists()
