import gzip
import json
import os
import shutil
import sys
import tempfile

import pytest

from tfcaption.evaluation import java, score

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    """Replace the PATH with a directory whose `java` runs the given Python code."""
    if os.name == "nt":
        pytest.skip("needs executable scripts")

    def install_script(code):
        (tmp_path / "java").write_text(f"#!{sys.executable}\n{code}\n")
        (tmp_path / "java").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install_script


def score_metric(metric):
    return score({1: "a dog", 2: "a cat"}, {1: ["a dog"], 2: ["a cat"]}, metrics=["Bleu", metric])


@needs_java
def test_meteor_matches_coco_example_in_german_locale(real_data, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    results = json.loads((real_data / "scoring" / "coco_results.json").read_bytes())
    annotations = json.loads((real_data / "scoring" / "coco_references.json").read_bytes())
    predictions = {item["image_id"]: item["caption"].replace(" ", "\n") for item in results}
    references = {}
    for item in annotations["annotations"]:
        references.setdefault(item["image_id"], []).append(item["caption"])
    scores = score(predictions, references, metrics=["METEOR"])
    assert scores.values["METEOR"] == pytest.approx(0.19525467, abs=1e-6)


def test_meteor_input_has_equal_reference_counts(fake_java):
    fake_java(
        "assert open('test').read() == 'a dog\\n\\n'\n"
        "assert open('refs').read() == 'a b\\nc\\nd\\nd\\n'\n"
        "print('Final score:  0.25')"
    )
    scores = score({1: "A\ndog", 2: ""}, {1: ["a\rb", "c"], 2: ["d"]})
    assert scores.values["METEOR"] == 0.25


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (None, "no `java` on the PATH"),
        ("raise SystemExit('java.lang.OutOfMemoryError')", "status 1: java.lang.OutOfMemoryError"),
        ("print('Final score: NaN')", "printed no score"),
        ("import signal; signal.pause()", "timed out"),
    ],
)
def test_meteor_failure_is_reported_as_unavailable(fake_java, monkeypatch, code, reason):
    if code:
        fake_java(code)
    if reason == "timed out":
        monkeypatch.setattr(java, "BASE_TIMEOUT_SECONDS", 0)
    scores = score_metric("METEOR")
    assert (scores.values["METEOR"], scores.values["Bleu_1"]) == (None, pytest.approx(1))
    assert reason in scores.notes[0]


@needs_java
@pytest.mark.skipif(sys.getfilesystemencoding() != "utf-8", reason="needs a UTF-8 locale")
def test_meteor_with_spaces_and_non_ascii_paths(tmp_path, monkeypatch):
    installation, temporary_directory = tmp_path / "my 环境 100%20!", tmp_path / "Temp 张三"
    installation.mkdir()
    temporary_directory.mkdir()
    shutil.copy(java._get_resource_path("meteor", "meteor-1.5.jar"), installation)
    (installation / "paraphrase-en.gz").write_bytes(gzip.compress(b"0.5\nzork\nblip\n"))
    monkeypatch.setattr(java, "_get_resource_path", lambda *parts: installation / parts[-1])
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    # One paraphrase match, whose weight in METEOR's English settings is 0.6.
    assert java.compute_meteor(["zork"], [["blip"]]) == pytest.approx(0.6)


def test_spice_needs_installed_parser_and_no_javascript_engine(fake_java, tmp_path, monkeypatch):
    monkeypatch.setattr(java, "_get_resource_path", lambda *parts: tmp_path / parts[-1])
    # The options and the output format are those of spice-1.0.jar.
    fake_java(
        "import json, sys\n"
        "assert not {'-out', '-silent'} & set(sys.argv)\n"
        "assert json.load(open('in.json'))[1] == dict(image_id=1, test='a cat', refs=['a cat'])\n"
        r"print('\nAll tuples\n  f-score:\t0.250 (SPICE metric)\n  precision:\t0.500')"
    )
    assert "SPICE" not in score_metric("CIDEr").values
    scores = score_metric("SPICE")
    assert scores.values["SPICE"] is None
    assert "385 MB" in scores.notes[0]
    (tmp_path / "stanford-corenlp-3.6.0-models.jar").touch()
    assert score_metric("SPICE").values["SPICE"] == 0.25
