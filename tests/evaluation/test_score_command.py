import json
import subprocess
import sys
from pathlib import Path

import pytest
from sample_files import write_file

import tfcaption
from tfcaption.cli.main import main

CAPTIONS = {
    "a.jpg": "A dog runs on grass",
    "b.jpg": "Two men, one bike",
    "c.jpg": "A red bus waits",
}


@pytest.fixture
def run_score(tmp_path, capsys):
    """Run the command on two files with the given content, and return its output."""

    def run_score(results, references, *options):
        paths = write_file(tmp_path / "results", results), write_file(tmp_path / "refs", references)
        assert main(["score", *map(str, [*paths, *options]), "--no-meteor"]) == 0
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in options else output

    return run_score


def test_table_output(run_score):
    results = {name: CAPTIONS[name] for name in ("a.jpg", "b.jpg")}
    names, values, counts, signature, note = run_score(results, CAPTIONS, "--subset").splitlines()
    table = dict(zip(names.split(), values.split(), strict=True))
    assert (table["BLEU-4"], table["METEOR"], table["CIDEr-D"]) == ("100.0", "-", "1000.0")
    assert counts == "Images: 2. Distinct captions: 100.0%."
    assert signature.startswith("Signature: lang:en|tok:ptb")
    assert note == "Note: Omitted 1 image with no prediction: 'c.jpg'."


def test_results_caption_column(run_score):
    results = [{"image": k, "caption": "wrong", "guess": text} for k, text in CAPTIONS.items()]
    assert "Not used: guess" in run_score(results, CAPTIONS, "--json")["notes"][0]
    scores = run_score(results, CAPTIONS, "--json", "--results-caption-column", "guess")
    assert scores["ROUGE_L"] == 1


def test_empty_prediction_is_wrong_and_empty_reference_is_not_scored(run_score):
    with_empty = CAPTIONS | {"c.jpg": ""}
    assert run_score(with_empty, CAPTIONS, "--json")["ROUGE_L"] == pytest.approx(2 / 3)
    scores = run_score(CAPTIONS, with_empty, "--json")
    assert (scores["ROUGE_L"], scores["images"]) == (1, 2)


def test_chinese_with_encodings_units_and_dictionary(run_score, tmp_path):
    text = "图片,描述\na.jpg,红色手机壳\nb.jpg,一只狗在草地上\n"
    gbk, expected = text.encode("gbk"), run_score(text, text)
    assert run_score(gbk, gbk, "--encoding", "gbk") == expected
    assert run_score(text, gbk, "--encoding", "gbk", "--results-encoding", "utf-8") == expected
    assert "unit:char" in run_score(text, text, "--unit", "char")
    dictionary = write_file(tmp_path / "words", "手机壳\n")
    assert "+dict-" in run_score(text, text, "--dictionary", dictionary)


def test_coco_example_matches_pycocoevalcap(run_score, real_data):
    results, references, expected = (
        json.loads((real_data / "scoring" / f"{name}.json").read_bytes())
        for name in ("coco_results", "coco_references", "expected_scores")
    )
    scores = run_score(results, references, "--json")
    actual = {name: scores[name] for name in expected["corpus"]}
    assert actual == pytest.approx(expected["corpus"], abs=1e-6)


def test_english_scoring_imports_no_heavy_module(tmp_path):
    path = write_file(tmp_path / "both.json", CAPTIONS)
    script = (
        "import sys; from tfcaption.cli.main import main; assert main() == 0\n"
        "print({'tensorflow', 'keras', 'jieba', 'pyarrow'} & set(sys.modules))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, "score", path, path, "--no-meteor"],
        cwd=Path(tfcaption.__file__).parents[1],
        text=True,
    )
    assert output.splitlines()[-1] == "set()"
