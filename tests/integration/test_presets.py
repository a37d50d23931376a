"""The presets that ship with the package, and a tiny one in their place."""

import json

import numpy as np
import pytest
import tiny
from run_checks import read_files

import tfcaption
from tfcaption.data import compute_image_hashes, find_duplicates
from tfcaption.runs.directory import RunDirectory
from tfcaption.runs.presets import DEFAULT_PRESET, PRESET_NAMES, PRESETS_DIRECTORY, write_preset

pytestmark = pytest.mark.usefixtures("without_xla")

ANNOTATIONS = {"flickr8k-en": "flickr8k", "flickr8k-zh": "flickr8k-cn/flickr8kzhc.caption.txt"}
# What the first release wrote for the first images of Flickr8k, by file name.
RELEASED_CAPTIONS = {
    "flickr8k-en": [
        ("a little girl in a pink dress is sitting on a wooden bench", -1.992),
        ("a black and white dog and a black dog are playing together", -1.884),
        ("a little girl in a pink shirt is playing with a colorful ball", -2.463),
    ],
    "flickr8k-zh": [
        ("穿着裙子的女孩", -1.581),
        ("两只狗在打架", -1.189),
        ("一个小女孩在玩气球", -1.951),
    ],
}


@pytest.fixture(scope="module")
def captioner(backbone, shapes, tmp_path_factory, without_xla):
    return tfcaption.train(tiny.recipe("best", backbone), shapes, tmp_path_factory.mktemp("run"))


@pytest.fixture
def preset(captioner, tmp_path, monkeypatch):
    """The directory of a tiny model that replaces the default preset."""
    write_preset(captioner.run, tmp_path / "presets" / DEFAULT_PRESET)
    monkeypatch.setattr("tfcaption.runs.directory.PRESETS_DIRECTORY", tmp_path / "presets")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "presets" / DEFAULT_PRESET


def test_preset_is_default_and_read_only(preset, captioner, shapes, command):
    files, image = read_files(preset), shapes.splits["test"][0].image
    assert command("caption", image)[:2] == (0, captioner.caption(image)[0].text + "\n")
    assert tfcaption.load().evaluate(shapes)["images"] == 6
    with pytest.raises(tfcaption.InputError, match="preset"):
        tfcaption.report(tfcaption.load(), shapes)
    assert "--data" in command("evaluate", DEFAULT_PRESET)[2]
    assert read_files(preset) == files


def test_training_starts_from_preset(preset, shapes):
    child = tfcaption.train(data=shapes, init=DEFAULT_PRESET, epochs=1, learning_rate=0)
    expected = RunDirectory(preset).read_weights()["decoder/token_embedding/embeddings"]
    embeddings = child.bundles[0].decoder.token_embedding.embeddings
    np.testing.assert_array_equal(embeddings.numpy(), expected)


def test_run_directory_shadows_preset_of_same_name(preset, captioner, tmp_path):
    (tmp_path / DEFAULT_PRESET).symlink_to(captioner.run.path)
    assert RunDirectory.open(DEFAULT_PRESET).path.resolve() == captioner.run.path.resolve()


def test_write_preset_does_not_replace_run(captioner):
    with pytest.raises(tfcaption.InputError, match="holds a run"):
        write_preset(captioner.run, captioner.run.path)


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_shipped_preset_is_small_has_card_and_names_no_path(name):
    directory = PRESETS_DIRECTORY / name
    assert sum(path.stat().st_size for path in directory.iterdir()) < 15e6
    assert {x.dtype.name for x in RunDirectory(directory).read_weights().values()} == {"float16"}
    assert "research" in (directory / "README.md").read_text(encoding="utf-8")
    assert "/" not in json.dumps(json.loads((directory / "run.json").read_bytes()))


@pytest.mark.parametrize("name", ANNOTATIONS)
def test_shipped_preset_scores_unseen_images_and_gives_released_captions(real_data, name):
    images, captioner = real_data / "flickr8k" / "Flicker8k_Dataset", tfcaption.load(name)
    data = tfcaption.load_dataset(real_data / ANNOTATIONS[name], images=images, limit=40)
    hashes = compute_image_hashes([example.image for example in data.splits["train"]])
    training_hashes = captioner.run.read_training_hashes()
    assert len(training_hashes) == 6000 and find_duplicates(hashes, training_hashes).all()

    mixed = tfcaption.Dataset({"val": data.splits["train"] + data.splits["val"]})
    result = captioner.evaluate(mixed, meteor=False)
    assert result["images"] == 40 and result["CIDEr"] > 0.5

    expected = RELEASED_CAPTIONS[name]
    captions = captioner.caption(sorted(images.glob("*.jpg"))[: len(expected)])
    assert [(x.text, pytest.approx(x.score, abs=0.01)) for x in captions] == expected
