"""Commands that answer, or refuse their arguments, before a model is loaded."""

import socket
import subprocess
import sys

import pytest
from PIL import Image

from tfcaption.cli.runs import import_decoder
from tfcaption.errors import InputError

PROGRAM_WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = sys.modules["starlette"] = None
from tfcaption.cli.main import COMMANDS, main

assert main(["papers"]) == 0
assert main(["train", "--set", "unit=3"]) == 2
assert main(["caption", "a.jpg", "--model", "missing"]) == 2
assert main(["serve"]) == 2
for arguments in [["--help"], *([command, "--help"] for command in COMMANDS)]:
    try:
        main(arguments)
    except SystemExit as exit:
        assert exit.code == 0
assert "keras" not in sys.modules
"""


def test_help_papers_and_early_errors_do_not_import_tensorflow():
    command = [sys.executable, "-c", PROGRAM_WITHOUT_TENSORFLOW]
    process = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stderr
    assert '".[serve]"' in process.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --paper ecca", "nic, soft"),
        ("train --set learnig_rate=1", "learning_rate"),
        ("train --set dropout=lots", "'lots'"),
        ("train --set dropout=nan", "Received: nan"),
        ("train --set beam=1000", "from 1 to 64"),
        ("train --paper nic --set eca=false", "no setting 'eca'"),
        ("train --set epochs", "KEY=VALUE"),
        ("train --epochs 0", "1 or more"),
        ("train --epochs 2 --set epochs=3", "Both --epochs and --set"),
        ("train --language no_such!", "--language"),
        ("evaluate missing", "not a run directory"),
        ("export missing served", "not a run directory"),
        ("caption a.jpg --encoding gb18030", "--keywords-file"),
        ("caption a.jpg --overwrite", "--out and --sidecar"),
        ("caption a.jpg --seed 1", "--temperature"),
        ("caption a.jpg --keywords a --keywords-file b", "not both"),
        ("caption a.jpg --out captions.txt", ".csv, .jsonl, .xlsx"),
        ("serve --port 70000", "--port 70000"),
        ("serve --max-pixels 0", "--max-pixels must be 1 or more"),
    ],
)
def test_invalid_argument_gives_one_message(run_cli, tmp_path, arguments, message):
    status, stdout, stderr = run_cli(arguments)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("caption photo.png --plot .", "--plot"),
        ("caption photo.png --plot table.csv", "--plot"),
        ("caption photo.png --out table.csv", "--overwrite"),
        ("caption photo.png --out table.csv --overwrite --keywords-file table.csv", "an input"),
        ("report missing --out table.csv", "--out"),
    ],
)
def test_user_file_is_protected_before_model_loads(run_cli, tmp_path, arguments, message):
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.png")
    (tmp_path / "table.csv").write_text("image,keywords\nphoto.png,dog\n")
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, stderr = run_cli(arguments + " --decoder never:Imported")
    assert status == 2 and message in stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents


def test_port_in_use_is_reported(run_cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        status, _, stderr = run_cli(f"serve --port {listener.getsockname()[1]}")
    assert status == 2 and "Cannot listen on --host 127.0.0.1" in stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my_decoders", "must be MODULE:CLASS"),
        ("my_decoders.py:Decoder", "must be MODULE:CLASS"),
        ("missing_module:Decoder", "No module named 'missing_module'"),
        ("my_decoders:Missing", "no attribute 'Missing'"),
        ("my_decoders:value", "must be a keras.Layer class"),
        ("failing_module:Decoder", r"ZeroDivisionError.*failing_module.py, line 2"),
    ],
)
def test_invalid_decoder_is_refused(tmp_path, monkeypatch, name, message):
    (tmp_path / "my_decoders.py").write_text("value = 1\n")
    (tmp_path / "failing_module.py").write_text("\n1 / 0\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(InputError, match=message):
        import_decoder(name)
