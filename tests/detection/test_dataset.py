import numpy as np
import pytest
from PIL import Image

from tfcaption.data import Box, Example
from tfcaption.detection.dataset import DetectionDataset
from tfcaption.features.extraction import Features
from tfcaption.utils.hashing import hash_file

IMAGE_COUNT = 200


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Distinct PNG images, and a reduced JPEG copy of each."""
    directory = tmp_path_factory.mktemp("images")
    for index, cells in enumerate(np.random.default_rng(0).integers(0, 256, (IMAGE_COUNT, 3, 3))):
        image = Image.fromarray(np.uint8(cells)).resize((96, 96), Image.Resampling.BICUBIC)
        image.save(directory / f"{index}.png", compress_level=0)
        image.resize((64, 64)).save(directory / f"{index}.jpg", quality=90)
    return directory


def create_dataset(directory, count, suffixes=(".png",)):
    paths = [directory / f"{index}{suffix}" for index in range(count) for suffix in suffixes]
    examples = [Example(path.name, path, (), boxes=(Box(0, 0, 1, 1),)) for path in paths]
    return DetectionDataset(examples, Features([hash_file(path) for path in paths]))


def get_stems(dataset):
    return {int(example.image.stem) for example in dataset.examples}


def test_validation_split_is_stable_when_images_are_added(directory):
    def get_validation_stems(count):
        return get_stems(create_dataset(directory, count).split_validation()[1])

    stems = get_validation_stems(IMAGE_COUNT)
    assert get_validation_stems(100) == stems & set(range(100))
    assert 0.04 < len(stems) / IMAGE_COUNT < 0.16
    assert len(get_validation_stems(2)) == 1


def test_validation_split_keeps_near_duplicates_together(directory):
    train_set, val_set = create_dataset(directory, IMAGE_COUNT, (".png", ".jpg")).split_validation()
    assert len(train_set) + len(val_set) == 2 * IMAGE_COUNT
    assert get_stems(train_set).isdisjoint(get_stems(val_set))
    assert get_stems(val_set) == get_stems(
        create_dataset(directory, IMAGE_COUNT).split_validation()[1]
    )


def test_near_duplicates_of_validation_images_are_excluded(directory):
    val_set = create_dataset(directory, 4, (".jpg",))
    assert get_stems(create_dataset(directory, 9).exclude_duplicates(val_set)) == set(range(4, 9))
