from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tfcaption.data import (
    compute_naming_accuracy,
    find_named_objects,
    load_dataset,
    make_shapes,
    read_image,
)
from tfcaption.data.sources.shapes import RGB_BY_COLOR
from tfcaption.errors import InputError


@pytest.mark.parametrize("language", ["en", "zh"])
def test_captions_name_exactly_the_objects(language):
    data = make_shapes(40, 0, 0, language, size=64)
    assert data.synthetic and data.language == language
    for scene in data.splits["train"]:
        assert len(set(scene.captions)) == 5
        assert set(compute_naming_accuracy([scene] * 5, scene.captions).values()) == {1}


def test_boxes_and_spatial_relations_match_pixels():
    relations = {"left of": ("x", 1), "right of": ("x", -1), "above": ("y", 1), "below": ("y", -1)}
    for scene in make_shapes(40, 0, 0, size=64).splits["train"]:
        pixels = read_image(scene.image).astype(int)
        foreground = np.abs(pixels - pixels[0, 0]).max(-1) > 70
        boxes = {tuple(box.label.split()): box for box in scene.boxes}
        for (color, _), box in boxes.items():
            center = pixels[box.y + box.height // 2, box.x + box.width // 2]
            assert np.abs(center - RGB_BY_COLOR[color]).max() < 25
            foreground[box.y - 1 : box.y + box.height + 1, box.x - 1 : box.x + box.width + 1] = (
                False
            )
        assert not foreground.any()
        for caption in scene.captions:
            for words, (axis, sign) in relations.items():
                if words in caption:
                    a, b = (
                        getattr(boxes[named], axis) for named in find_named_objects(caption, "en")
                    )
                    assert sign * (b - a) > 0


def test_scene_depends_on_seed_but_not_on_counts():
    small, large, reseeded = (
        make_shapes(1, 2, 0),
        make_shapes(3, 4, 1),
        make_shapes(1, 2, 0, seed=1),
    )
    assert small.splits["val"] == large.splits["val"][:2]
    assert small.splits["val"][0].boxes != reseeded.splits["val"][0].boxes
    assert load_dataset(**reseeded.source) == reseeded


def test_concurrent_limited_loads_render_only_the_subset(tmp_path, monkeypatch):
    monkeypatch.setenv("TFCAPTION_CACHE", str(tmp_path))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: load_dataset(limit=3), range(2))
    assert first == second == load_dataset(**first.source)
    assert [read_image(path).shape for path in tmp_path.rglob("*.jpg")] == [(224, 224, 3)] * 9


def test_unwritable_cache_error_names_the_variable(write_file, monkeypatch):
    monkeypatch.setenv("TFCAPTION_CACHE", str(write_file("a-file", "")))
    with pytest.raises(InputError, match="TFCAPTION_CACHE"):
        load_dataset(limit=1)


def test_naming_accuracy_penalizes_wrong_missing_and_extra_names():
    scene = next(e for e in make_shapes(5, 0, 0).splits["train"] if len(e.boxes) == 2)
    (c1, s1), (c2, s2) = (box.label.split() for box in scene.boxes)

    def compute_accuracies(caption):
        return list(compute_naming_accuracy([scene], [caption]).values())

    assert compute_accuracies(f"a {c1} {s2} and a {c2} {s1}") == [1, 1, 0]
    assert compute_accuracies(f"a {c1} {s1}") == [0.5] * 3
    assert compute_accuracies(f"{c1} {s1} {c2} {s2} " * 2) == [0.5] * 3
    assert compute_accuracies("") == [0] * 3


def test_limit_argument_equals_limit_method():
    source = "shapes:train=12,val=6,test=6,size=16"
    assert load_dataset(source, limit=4) == load_dataset(source).limit(4)
    data = load_dataset(source, limit=1, known_splits={"train-00007.jpg": "train"})
    assert [example.id for example in data.splits["train"]] == ["train-00007.jpg"]


def test_regional_language_code_selects_templates():
    data = make_shapes(1, 0, 0, "zh_cn", size=16)
    assert data.language == "zh-CN"
    assert data.splits == make_shapes(1, 0, 0, "zh", size=16).splits


@pytest.mark.parametrize(
    ("source", "language", "message"),
    [
        ("shapes", "fr", "language=en"),
        ("shapes:train=-1", None, "non-negative"),
        ("shapes:size=8", None, "size >= 16"),
        ("shapes:colors=3", None, "KEY=NUMBER"),
    ],
)
def test_invalid_settings_are_rejected(source, language, message):
    with pytest.raises(InputError, match=message):
        load_dataset(source, language=language)
