import pytest
from sample_files import index_examples, read_caption_map, write_file, write_images

from tfcaption.data import load_dataset, read_captions
from tfcaption.errors import InputError

CAPTIONS = {"a.jpg": "A dog", "b.jpg": "A cat"}
EXPECTED = {name: (caption,) for name, caption in CAPTIONS.items()}
ROWS = [{"image": name, "caption": caption} for name, caption in CAPTIONS.items()]


def create_rows(create_row):
    return [create_row(name, caption) for name, caption in CAPTIONS.items()]


def create_conversation(name, caption):
    turns = [("human", "<image> Describe it"), ("gpt", caption), ("human", "Why?"), ("gpt", "No")]
    return {"id": 1, "image": name, "conversations": [{"from": s, "value": v} for s, v in turns]}


def create_chat(name, caption):
    prompt = [{"type": "image", "image": name}, {"type": "text", "text": "Describe it"}]
    answer = [{"type": "text", "text": caption}]
    turns = [("user", prompt), ("assistant", answer)]
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


def create_task(number, name, caption, **fields):
    """Return a task of Label Studio's full export."""

    def create_annotation(text, was_cancelled):
        result = {"id": "x1", "type": "textarea", "from_name": "caption", "value": {"text": [text]}}
        return {"id": 9, "was_cancelled": was_cancelled, "result": [result]}

    return {
        "id": number,
        "comments": [],
        "file_upload": f"0000000{number}-{name}",
        "data": {"captioning": f"/data/upload/4/0000000{number}-{name}"},
        "annotations": [create_annotation("Skipped", True), create_annotation(caption, False)],
        **fields,
    }


@pytest.mark.parametrize(
    "content",
    [
        CAPTIONS,
        {"captions": CAPTIONS},
        {"annotations": ROWS},
        {"name": "pets", "description": "My pets", "data": {"items": ROWS}},
        {"info": {"description": "Pets"}, "kinds": [{"id": 1, "text": "Dogs"}], "rows": ROWS},
        {"dogs": ROWS[:1], "train": ROWS[1:]},
        [{"title": "Dogs", "id": 1, "items": ROWS[:1]}, {"title": "Cats", "items": ROWS[1:]}],
        {"first": ROWS[0], "second": ROWS[1]},
        {name: {"caption": caption, "width": 4} for name, caption in CAPTIONS.items()},
        {name: [{"id": 1, "caption": caption}] for name, caption in CAPTIONS.items()},
        {"image": list(CAPTIONS), "caption": list(CAPTIONS.values())},
        {key: {str(i): row[key] for i, row in enumerate(ROWS)} for key in ROWS[0]},
        create_rows(lambda name, text: {"image": {"path": name}, "caption": {"en": text}}),
        create_rows(lambda name, text: {"file": name, "labels": [{"id": 3, "text": text}]}),
        create_rows(lambda name, text: {"file": name, "text": text, "user": {"description": "Me"}}),
        create_rows(lambda name, text: {"id": 1, "asset": name, "caption": text}),
        create_rows(create_conversation),
        create_rows(create_chat),
    ],
    ids=lambda content: str(content)[:50],
)
def test_records_are_found_at_any_depth(tmp_path, content):
    records = read_captions(write_file(tmp_path / "c.json", content))
    assert {record.file_name: record.captions for record in records} == EXPECTED
    assert [record.split for record in records] == [None, None]


def test_stem_that_resembles_column_name_is_image(tmp_path):
    for content in ({"my_photo": "A dog", "b": "A cat"}, {"text_1": ["A dog"], "b": ["A cat"]}):
        assert list(read_caption_map(write_file(tmp_path / "c.json", content))) == list(content)


def test_keys_name_splits_unless_records_do(tmp_path):
    path = write_file(tmp_path / "c.json", {"train_set": ROWS[:1], "validation": ROWS[1:]})
    assert [record.split for record in read_captions(path)] == ["train", "val"]
    write_file(path, {"train": ROWS[:1], "val": [ROWS[1] | {"split": "test"}]})
    assert [record.split for record in read_captions(path)] == ["train", "test"]


@pytest.mark.parametrize(
    ("content", "caption_column"),
    [
        (create_rows(lambda name, text: {"image": name, "a": {"b": text, "c": "No"}}), "a.b"),
        (create_rows(lambda name, text: {"image": name, "a": [{"b": "No"}, {"b": text}]}), "a.1.b"),
        (create_rows(lambda name, text: {"image": name, "a": ["No", text]}), "a.1"),
        (create_rows(lambda name, text: {"image": name, "a.b": text, "text": "No"}), "a.b"),
        (create_rows(create_conversation), "conversations.1.value"),
        (create_rows(create_conversation), "conversations.gpt"),
        ({"human": ROWS, "model": [row | {"caption": "No"} for row in ROWS]}, "human.caption"),
        ({name: {"a": {"b": text}} for name, text in CAPTIONS.items()}, "a.b"),
    ],
)
def test_caption_column_accepts_dotted_path(tmp_path, content, caption_column):
    path = write_file(tmp_path / "c.json", content)
    assert read_caption_map(path, caption_column=caption_column) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"references": ROWS, "predictions": ROWS}, "several keys: predictions, references"),
        (
            [{"image": "a.jpg", "caption": {"en": "Dog", "fr": "Chien"}}],
            "'caption.en', 'caption.fr'",
        ),
        ([{"id": 1, "captioning": "https://x.invalid/a.jpg", "caption": "Dog"}], "`image_column`"),
        ([{"before": "old/1.jpg", "after": "new/1.jpg", "caption": "Dog"}], "`image_column`"),
        ([{"images": list(CAPTIONS), "captions": ["A dog", "A cat"]}], "cannot be paired"),
        ([{"title": "Pets", "data": {"items": ROWS}}], "cannot be paired"),
        ({"train": ["a.jpg"], "val": ["b.jpg"]}, "file name, not a caption"),
        (
            [create_task(1, "a.jpg", "Dog", predictions=[{"result": [{"value": {"text": "No"}}]}])],
            "'annotations.result.value.text', 'predictions.result.value.text'",
        ),
    ],
)
def test_ambiguous_structure_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_captions(write_file(tmp_path / "c.json", content))


def test_views_of_one_subject_share_caption_and_group(tmp_path):
    content = [{"id": "study", "report": "Clear lungs", "image_path": ["s/0.png", "s/1.png"]}]
    front, side = read_captions(write_file(tmp_path / "c.json", content))
    assert (front.file_name, side.file_name) == ("s/0.png", "s/1.png")
    assert front.captions == side.captions == ("Clear lungs",)
    assert front.group == side.group is not None


@pytest.mark.parametrize("is_minimal", [False, True])
def test_label_studio_task_id_is_not_taken_for_image(tmp_path, is_minimal):
    names = ["3.jpg", "1.jpg", "2.jpg"]
    write_images(tmp_path, *names)
    tasks = [create_task(number, name, f"Image {name[0]}") for number, name in enumerate(names, 1)]
    if is_minimal:
        tasks = [
            {"id": task["id"], **task["data"], "caption": f"Image {name[0]}"}
            for task, name in zip(tasks, names, strict=True)
        ]
    examples = index_examples(load_dataset(write_file(tmp_path / "export.json", tasks)))
    assert {name: e.captions for name, (_, e) in examples.items()} == {
        name: (f"Image {name[0]}",) for name in names
    }
