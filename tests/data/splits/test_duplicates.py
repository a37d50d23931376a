import itertools

import numpy as np
import pytest
from PIL import Image

from benchmarks.duplicates import COPIES, write_copy
from tfcaption.data import HASH_BYTES, Box, compute_image_hashes, find_duplicates, find_images
from tfcaption.data.sources.shape_words import COLORS, SHAPES
from tfcaption.data.sources.shapes import render_scene
from tfcaption.data.splits import duplicates
from tfcaption.data.splits.duplicates import group_duplicates


def generate_hashes(count, spread):
    """Return `count` originals, each `spread` gray levels from one template, and their copies."""
    rng = np.random.default_rng(0)
    originals = rng.uniform(60, 200, HASH_BYTES) + rng.normal(0, spread, (count, HASH_BYTES))
    hashes = np.array([originals, originals + rng.uniform(-1, 1, originals.shape)])
    hashes[..., :16] = rng.integers(0, 256, (2, count, 16))
    return hashes.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("spread", [8, 50])
def test_search_finds_exactly_the_copies(spread):
    originals, copies = generate_hashes(1000, spread)
    assert find_duplicates(copies, originals[::2]).tolist() == [True, False] * 500
    labels = group_duplicates(np.concatenate([originals, copies]))
    assert (labels[:1000] == labels[1000:]).all() and len(set(labels)) == 1000


def test_many_similar_queries_all_find_one_reference():
    originals, copies = generate_hashes(500, spread=0)
    assert find_duplicates(copies, originals[:1]).all()


@pytest.mark.parametrize("spread", [0, 4, 50])
def test_comparison_count_is_linear(monkeypatch, spread):
    pair_counts = []
    compare_pairs = duplicates._Thumbnails.compare_pairs

    def count_pairs(self, first, second):
        pair_counts[-1] += len(first)
        return compare_pairs(self, first, second)

    monkeypatch.setattr(duplicates._Thumbnails, "compare_pairs", count_pairs)
    for count in (200, 2000):
        pair_counts.append(0)
        originals, copies = generate_hashes(count, spread)
        group_duplicates(originals)
        find_duplicates(copies, originals)
    assert 0 < pair_counts[1] < 11 * pair_counts[0]


def test_empty_inputs_match_nothing():
    hashes, _ = generate_hashes(3, 50)
    assert find_duplicates(hashes, hashes[:0]).tolist() == [False] * 3
    assert find_duplicates(hashes[:0], hashes).shape == (0,)


def test_other_array_layout_is_rejected():
    with pytest.raises(ValueError, match=r"shape=\(2, 8\)"):
        find_duplicates(np.zeros((2, 8), np.uint8), np.zeros((0, HASH_BYTES), np.uint8))


def test_scenes_that_differ_only_in_color_or_shape_do_not_match(tmp_path):
    boxes = Box(9, 67, 74, 74), Box(123, 67, 90, 90)
    for color, shape in itertools.product(COLORS, SHAPES):
        scene = render_scene([(color, shape), ("black", "square")], boxes, 228, 224)
        scene.save(tmp_path / f"{color}-{shape}.jpg", quality=92)
    assert len(set(group_duplicates(compute_image_hashes(find_images([tmp_path]))))) == 24


def test_flat_images_match_only_identical_files(tmp_path):
    for name, level in [("a", 100), ("b", 101), ("c", 100)]:
        Image.new("L", (32, 32), level).save(tmp_path / f"{name}.png")
    hashes = compute_image_hashes(find_images([tmp_path]))
    assert find_duplicates(hashes[1:], hashes[:1]).tolist() == [False, True]


@pytest.mark.parametrize("name", COPIES)
def test_real_photographs_match_their_copies(real_data, tmp_path, name):
    paths = find_images([real_data / "coco-small/train2017"])[:12]
    copies = [write_copy(path, tmp_path / path.name, name) for path in paths]
    matches = find_duplicates(compute_image_hashes(copies), compute_image_hashes(paths[::2]))
    assert matches.tolist() == [True, False] * 6


def test_real_aerial_images_have_no_false_match(real_data):
    # Farmland has the lowest contrast, and beaches are the most alike. 102 and 103 are identical.
    numbers = [*range(1, 104), *range(301, 401)]
    paths = [real_data / f"ucm-captions/images/{number}.jpg" for number in numbers]
    labels = group_duplicates(compute_image_hashes(paths))
    assert labels[101] == labels[102] and len(set(labels)) == len(paths) - 1
