import json
import math

import pytest

from tfcaption.errors import InputError
from tfcaption.evaluation import score
from tfcaption.text import Tokenizer

PYTHON_METRICS = ("Bleu", "ROUGE_L", "CIDEr")
PREDICTIONS = {1: "A dog runs on the grass.", 2: "Two men ride red bikes", 3: "a cat on a sofa"}
REFERENCES = {
    1: ["A dog runs on the beach.", "A brown dog on the grass"],
    2: ["Two men ride red bikes down a hill"],
    3: ["A cat sleeps on a sofa", "a grey cat", "a cat on a couch"],
}


def score_without_java(predictions=PREDICTIONS, references=REFERENCES, **options):
    return score(predictions, references, metrics=PYTHON_METRICS, **options)


def test_coco_example_matches_pycocoevalcap(real_data):
    results, annotations, expected = (
        json.loads((real_data / "scoring" / f"{name}.json").read_bytes())
        for name in ("coco_results", "coco_references", "expected_scores")
    )
    references = {}
    for item in annotations["annotations"]:
        references.setdefault(item["image_id"], []).append(item["caption"])
    scores = score_without_java({item["image_id"]: item["caption"] for item in results}, references)
    assert {name: scores.values[name] for name in expected["corpus"]} == pytest.approx(
        expected["corpus"], abs=1e-6
    )
    per_image = {item["image_id"]: item["CIDEr"] for item in expected["per_image"]}
    assert scores.per_image_cider == pytest.approx(per_image, abs=1e-6)


def test_as_dict_keys_and_no_output(capfd):
    result = json.loads(json.dumps(score_without_java().as_dict()))
    assert list(result)[:7] == [
        "Bleu_1",
        "Bleu_2",
        "Bleu_3",
        "Bleu_4",
        "METEOR",
        "ROUGE_L",
        "CIDEr",
    ]
    assert (result["METEOR"], result["images"], result["notes"]) == (None, 3, [])
    assert result["signature"].startswith("lang:en|tok:ptb|unit:word|case:lower|images:3|refs:1-3")
    assert capfd.readouterr() == ("", "")


def test_bleu_with_and_without_brevity_penalty():
    tail = " ".join(f"rare{n}" for n in range(56))
    values = score_without_java({1: "a dog runs fast"}, {1: [f"a dog runs fast {tail}"]}).values
    assert values["Bleu_4_no_penalty"] == pytest.approx(1)
    assert values["Bleu_4"] == pytest.approx(math.exp(1 - 60 / 4))


@pytest.mark.parametrize("separator", ["\n", "\r", "\v", "\f", "\x85", "\u2028", "\u2029", "\0"])
def test_line_break_does_not_shift_captions(separator):
    predictions = PREDICTIONS | {1: PREDICTIONS[1].replace(" ", separator)}
    references = REFERENCES | {2: [REFERENCES[2][0].replace(" ", separator)]}
    assert score_without_java(predictions, references).as_dict() == score_without_java().as_dict()


def test_single_image_cider_has_note():
    scores = score_without_java({1: "a dog"}, {1: ["a dog"]})
    assert scores.values["CIDEr"] == 0
    assert "0 by construction" in scores.notes[0]


def test_distinct_fraction():
    assert score_without_java({1: "A dog.", 2: "a dog", 3: "a dog"}).distinct == pytest.approx(
        1 / 3
    )


def test_int_and_string_ids_match_in_any_order():
    references = {str(image_id): texts for image_id, texts in reversed(REFERENCES.items())}
    assert (
        score_without_java(references=references).per_image_cider
        == score_without_java().per_image_cider
    )


def test_mismatched_ids_are_all_reported():
    with pytest.raises(InputError, match=r"(?s)Repeated.*: '1'.*Extra.*: 9.*Missing.*: 2, 3"):
        score_without_java({1: "a", "1": "b", 9: "c"})


def test_empty_references_are_dropped_and_counted():
    scores = score_without_java(
        PREDICTIONS | {4: "a bus"}, REFERENCES | {2: ["", *REFERENCES[2]], 4: [" . "]}
    )
    assert scores.values == score_without_java().values
    assert scores.notes == ["Dropped 2 empty references.", "Left out 1 image with no reference: 4."]


def test_empty_predictions_score_zero():
    scores = score_without_java(dict.fromkeys(REFERENCES, ""))
    assert (scores.values["Bleu_1"], scores.values["ROUGE_L"], scores.values["CIDEr"]) == (0, 0, 0)
    assert scores.notes == ["Scored 3 empty predictions as wrong: 1, 2, 3."]


@pytest.mark.parametrize(
    ("predictions", "references", "metrics", "cause"),
    [
        ({}, {}, PYTHON_METRICS, "nothing to score"),
        ({1: ["a dog"]}, {1: ["a dog"]}, PYTHON_METRICS, "must be one string"),
        ({1: "a dog"}, {1: "a dog"}, PYTHON_METRICS, "list of strings"),
        ({1: "a dog"}, {1: ["a dog"]}, ["BLEU"], "Unknown metric 'BLEU'"),
    ],
)
def test_invalid_arguments_raise(predictions, references, metrics, cause):
    with pytest.raises(InputError, match=cause):
        score(predictions, references, metrics=metrics)


def test_chinese_scores_ignore_input_segmentation():
    predictions = {1: "一只小狗在草地上奔跑。", 2: "两个男人在街道上骑自行车"}
    references = {1: ["一只小狗在草地上玩耍"], 2: ["两个女人在街道上骑自行车。"]}
    by_word = score(predictions, references).as_dict()
    assert 0.3 < by_word["Bleu_4"] < 1
    assert by_word["signature"].startswith("lang:zh|tok:jieba-0.42.1|unit:word")
    assert by_word["METEOR"] is None
    assert by_word["notes"] == [
        "METEOR is unavailable: only its English resources are installed, and the language is zh."
    ]
    spaced = {image_id: " ".join(text) for image_id, text in predictions.items()}
    assert score(spaced, references).as_dict() == by_word

    by_character = score_without_java(predictions, references, unit="char")
    assert "unit:char" in by_character.signature
    assert by_character.values["Bleu_1"] == pytest.approx(19 / 22)


def test_language_mismatch_has_note():
    scores = score_without_java(
        {1: "一只狗", 2: "猫"}, {1: ["一只狗"], 2: ["猫"]}, tokenizer=Tokenizer("en")
    )
    assert "The references look like zh, but were tokenized as en." in scores.notes


@pytest.mark.parametrize(
    ("language", "prediction", "reference", "precision"),
    [
        ("hi", "काला कुत्ता दौड़ रहा है।", "काली बिल्ली दौड़ रही है", 2 / 5),
        ("ar", "كلب يركض، على العشب.", "كلب يجلس على العشب", 3 / 4),
        ("th", "แมวกินปลา", "แมวกินข้าว", 2 / 3),
        ("ja", "犬が走る。", "猫が走る", 2 / 3),
        ("ru", "Собака бежит.", "собака спит", 1 / 2),
    ],
)
def test_script_selects_icu_tokenizer(language, prediction, reference, precision):
    scores = score({1: prediction, 2: prediction}, {1: [reference], 2: [reference]})
    assert scores.values["Bleu_1"] == pytest.approx(precision)
    assert scores.signature.startswith(f"lang:{language}|tok:icu-")
    assert scores.values["METEOR"] is None
    [note] = scores.notes
    assert note.startswith("METEOR is unavailable") and note.endswith(f"language is {language}.")


def test_stated_language_governs_case_folding_without_note():
    scores = score_without_java(
        {1: "İKİ KIZ", 2: "kedi"}, {1: ["iki kız"], 2: ["kedi"]}, tokenizer=Tokenizer("tr")
    )
    assert scores.values["Bleu_1"] == pytest.approx(1)
    assert scores.notes == []


def test_per_image_rows_skip_unscored_images():
    scores = score_without_java({4: "a bus"} | PREDICTIONS, REFERENCES | {4: []})
    assert scores.list_per_image_rows() == [
        {"id": image_id, "caption": caption, "CIDEr": scores.per_image_cider[image_id]}
        for image_id, caption in PREDICTIONS.items()
    ]
