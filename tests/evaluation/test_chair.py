import json

import pytest

from tfcaption.errors import InputError
from tfcaption.evaluation import score
from tfcaption.evaluation.chair import compute_chair, find_mentions
from tfcaption.evaluation.chair_synonyms import NON_OBJECT_PHRASES, SYNONYMS
from tfcaption.text import Tokenizer

ENGLISH = Tokenizer("en")
PREDICTIONS = {7: "A man and a woman with two dogs.", 8: "A cat on a sofa.", 9: "A sunny day."}
REFERENCES = {7: ["A pet outside."], 8: ["An animal on a couch."], 9: ["The sky."]}


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("Two Puppies chase the children's kites.", ["dog", "person", "kite"]),
        ("a hot-dog, hot dogs and a dog", ["hot dog", "hot dog", "dog"]),
        ("a teddy bear in a toilet bowl", ["teddy bear", "toilet"]),
        ("a baby elephant and a baby", ["elephant", "person"]),
        ("a passenger train on train tracks", ["train"]),
        ("an orange cat and a man in orange", ["cat", "person"]),
        ("oranges, knives and an orange", ["orange", "knife", "orange"]),
        ("buses by benches", ["bus", "bench"]),
        ("a carpet in a bedroom", []),
    ],
)
def test_find_mentions(caption, expected):
    assert list(find_mentions(ENGLISH.tokenize_for_scoring(caption))) == expected


def test_each_listed_phrase_maps_to_its_class():
    assert len(SYNONYMS) == 80
    for name, synonyms in SYNONYMS.items():
        for phrase in filter(None, [name, *synonyms.split(", ")]):
            assert list(find_mentions(phrase.split())) == [name]
    for phrase in NON_OBJECT_PHRASES.split(", "):
        assert not list(find_mentions(phrase.split()))


def test_chair_counts_mentions_absent_from_objects_and_references():
    chair = compute_chair(PREDICTIONS, REFERENCES, {7: ["dog"], 8: ["cat"], 9: []}, ENGLISH)
    assert chair.values == {"CHAIR_s": 1 / 3, "CHAIR_i": 2 / 5}
    assert chair.invented_objects == {7: ("person",), 8: (), 9: ()}


@pytest.fixture
def write_instances(tmp_path):
    def write_file(names=("dog", "cat", "person", "couch"), **overrides):
        content = {
            "images": [{"id": n, "file_name": f"{n:012}.jpg"} for n in (7, 8, 9)],
            "categories": [{"id": index, "name": name} for index, name in enumerate(names)],
            "annotations": [
                {"image_id": 7, "category_id": 0, "iscrowd": 1},
                {"image_id": "8", "category_id": 1},
            ],
        }
        (tmp_path / "instances.json").write_text(json.dumps(content | overrides))
        return tmp_path / "instances.json"

    return write_file


def test_score_adds_chair_values_signature_and_rows(write_instances):
    plain = score(PREDICTIONS, REFERENCES, metrics=["CIDEr"])
    scores = score(PREDICTIONS, REFERENCES, metrics=["CIDEr"], objects=write_instances())
    assert scores.values == plain.values | {"CHAIR_s": 1 / 3, "CHAIR_i": 2 / 5}
    assert scores.signature == f"{plain.signature}|synonyms:model-written-v1|classes:4"
    assert scores.list_per_image_rows() == [
        row | {"invented_objects": names}
        for row, names in zip(plain.list_per_image_rows(), ["person", "", ""], strict=True)
    ]


@pytest.mark.parametrize("pattern", ["/data/val/{:012}.jpg", "COCO_val2014_{:012}.jpg"])
def test_image_names_take_precedence_over_ids(write_instances, pattern):
    names = {7: pattern.format(8), 8: pattern.format(7), 9: pattern.format(9)}
    scores = score(
        PREDICTIONS, REFERENCES, metrics=[], objects=write_instances(), image_names=names
    )
    assert scores.invented_objects == {7: ("person", "dog"), 8: ("cat",), 9: ()}


def test_unannotated_classes_are_ignored(write_instances):
    scores = score(PREDICTIONS, REFERENCES, metrics=[], objects=write_instances(["Dog", "cat"]))
    assert scores.values["CHAIR_s"] == 0
    assert scores.signature.endswith("classes:2")


def test_no_mention_has_note(write_instances):
    scores = score({9: "A day."}, {9: ["The sky."]}, metrics=[], objects=write_instances())
    assert scores.notes == ["CHAIR is 0 because no caption mentions an annotated class."]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"images": [{"id": 7}, {"id": 9}]}, "lacks 1 image: '8'"),
        ({"categories": []}, "must be COCO instances"),
        ({"names": ["crack", "rust"]}, "80 classes.*'crack'"),
        ({"annotations": [{"image_id": 7, "caption": "a dog"}]}, "category_id"),
    ],
)
def test_invalid_objects_raise(write_instances, overrides, message):
    with pytest.raises(InputError, match=message):
        score(PREDICTIONS, REFERENCES, metrics=[], objects=write_instances(**overrides))


def test_non_english_captions_raise(write_instances):
    with pytest.raises(InputError, match="needs English"):
        score({7: "собака"}, {7: ["собака"]}, metrics=[], objects=write_instances())


def test_held_out_human_captions_rarely_invent_objects(real_data):
    directory = real_data / "coco-everyday"
    images = json.loads((directory / "dataset_coco.json").read_bytes())["images"]
    captions = {
        image["cocoid"]: [sentence["raw"] for sentence in image["sentences"]]
        for image in images
        if image["split"] == "val"
    }
    held_out = [texts[0] for texts in captions.values()]
    references = {image_id: texts[1:] for image_id, texts in captions.items()}
    matched, shifted = (
        score(
            dict(zip(captions, predictions, strict=True)),
            references,
            metrics=[],
            objects=directory / "instances_val.json",
        )
        for predictions in (held_out, held_out[1:] + held_out[:1])
    )
    assert matched.signature.endswith("classes:80")
    assert matched.values["CHAIR_s"] < 0.08 and shifted.values["CHAIR_s"] > 0.7
