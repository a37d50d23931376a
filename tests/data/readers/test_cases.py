"""Each directory of `cases/` has the shape of a file that users bring, with its expected result."""

import json
from pathlib import Path

import pytest
from sample_files import index_examples

from tfcaption.cli.main import main
from tfcaption.data import load_dataset, read_image

CASES = Path(__file__).parent / "cases"


def list_cases(file_name):
    return sorted(path.parent.name for path in CASES.glob(f"*/{file_name}"))


def test_every_case_is_collected():
    tested = {*list_cases("expected.json"), *list_cases("scores.json"), "heic-photo"}
    assert tested == {path.name for path in CASES.iterdir()}


@pytest.mark.parametrize("case", list_cases("expected.json"))
def test_dataset_case(case):
    expected = json.loads((CASES / case / "expected.json").read_bytes())
    data = load_dataset(CASES / case / "input" / expected.pop("source"))
    examples = index_examples(data)
    actual = {
        "captions": {name: list(example.captions) for name, (_, example) in examples.items()},
        "splits": {name: split for name, (split, _) in examples.items()},
        "language": data.language,
        "skipped": len(data.skipped),
    }
    assert {key: actual[key] for key in expected} == expected


@pytest.mark.parametrize("case", list_cases("scores.json"))
def test_score_case(case, capsys):
    expected = json.loads((CASES / case / "scores.json").read_bytes())
    paths = [str(CASES / case / name) for name in ("results.json", "references.json")]
    assert main(["score", *paths, "--json", "--no-meteor", *expected.pop("options", [])]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_heic_case():
    pixels = read_image(CASES / "heic-photo" / "a.heic")
    assert pixels.shape == (64, 96, 3)
    assert (pixels[32, 10].argmax(), pixels[32, 85].argmax()) == (0, 2)
