import csv
import io

import pytest

import tfcaption
from tfcaption import Dataset, Example, InputError
from tfcaption.runs.comparison import format_comparison
from tfcaption.runs.directory import RunDirectory
from tfcaption.runs.metadata import RunMetadata, describe_dataset
from tfcaption.text import Tokenizer, Vocabulary

REFERENCES = {index: f"a{index} b{index} c{index} d{index}" for index in range(10)}
DATA = Dataset({"val": [Example(id_, f"{id_}.jpg", text) for id_, text in REFERENCES.items()]})


@pytest.fixture
def write_run(tmp_path, monkeypatch):
    """Return a function that writes a run whose first `correct_count` predictions are exact."""
    monkeypatch.chdir(tmp_path)

    def write_run(name, correct_count, *, seed=0, ids=REFERENCES, meteor=None, checksum=""):
        run, recipe = RunDirectory(name), tfcaption.recipe("soft", seed=seed)
        arguments = recipe, Tokenizer("en"), Vocabulary(["a"]), "", describe_dataset(DATA)
        run.write_metadata(RunMetadata(*arguments, decoder_checksum=checksum))
        run.write_weights({})
        predictions = {id_: REFERENCES[id_] if id_ < correct_count else "wrong" for id_ in ids}
        run.write_scores("val", predictions, {"METEOR": meteor, "images": len(ids)})
        return name

    return write_run


def test_seeds_are_averaged_and_stored_metrics_included(write_run):
    runs = [
        write_run("base", 2, meteor=0.1),
        write_run("new0", 6, meteor=0.2, checksum="edited"),
        write_run("new1", 8, meteor=0.4, checksum="edited", seed=1),
    ]
    baseline, method = tfcaption.compare(runs, data=DATA)
    assert (baseline["runs"], method["runs"]) == (["base"], ["new0", "new1"])
    assert baseline["ROUGE_L"] == {"mean": pytest.approx(0.2), "spread": None}
    assert method["ROUGE_L"]["spread"] == pytest.approx(0.02**0.5)
    value, low, high = method["ROUGE_L"]["difference"].values()
    assert 0 < low < value == pytest.approx(0.5) and value < high
    assert method["METEOR"]["mean"] == pytest.approx(0.3)
    assert method["METEOR"]["difference"] == {
        "value": pytest.approx(0.2),
        "low": None,
        "high": None,
    }


def test_only_common_images_are_compared(write_run, capsys):
    runs = [write_run("all", 5, meteor=0.1), write_run("some", 5, ids=range(2, 10), meteor=0.2)]
    complete, partial = tfcaption.compare(runs, data=DATA)
    assert (complete["images"], partial["images"]) == (8, 8)
    assert complete["ROUGE_L"]["mean"] == pytest.approx(3 / 8)
    assert partial["CIDEr"]["difference"] == {"value": 0, "low": 0, "high": 0}
    assert "METEOR" not in complete  # Its stored value covers other images.
    assert partial["METEOR"] == {"mean": 0.2, "spread": None}
    assert "Excluded images: 2" in capsys.readouterr().err


def test_incomparable_runs_are_refused(write_run):
    runs = [write_run("a", 5, ids=[0, 1]), write_run("b", 5, ids=[2, 3]), write_run("c", 5)]
    with pytest.raises(InputError, match="no image in common"):
        tfcaption.compare(runs, data=DATA)
    with pytest.raises(InputError, match="not evaluated on this val split"):
        tfcaption.compare(runs[1:], data=DATA.limit(9))
    with pytest.raises(InputError, match="two or more distinct runs"):
        tfcaption.compare(["a", "./a"], data=DATA)


def test_format_comparison_has_every_metric_and_escapes_names(write_run):
    runs = [write_run("=base", 8, meteor=0.3), write_run("se_50%", 2, meteor=0.1)]
    systems = tfcaption.compare(runs, data=DATA)
    baseline, method = csv.DictReader(io.StringIO(format_comparison(systems, "csv")))
    assert (baseline["System"], baseline["Δ METEOR"]) == ("'=base", "")
    assert [float(method[x]) for x in ("METEOR", "Δ METEOR", "Δ ROUGE-L")] == [10, -20, -60]
    assert float(method["Δ ROUGE-L low"]) < -60 < float(method["Δ ROUGE-L high"])
    assert r"se\_50\% & 1 & " in format_comparison(systems, "latex")
    assert format_comparison(systems, "markdown").splitlines()[0] == (
        "| System | Runs | BLEU-1 | BLEU-2 | BLEU-3 | BLEU-4 | METEOR | ROUGE-L | CIDEr-D "
        "| Δ BLEU-4 | Δ CIDEr-D |"
    )
