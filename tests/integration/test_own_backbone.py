"""Runs on a user's own Keras model, and on precomputed features."""

import shutil

import keras
import numpy as np
import pytest
import tiny

import tfcaption
from tfcaption.data import read_image
from tfcaption.runs.presets import write_preset

pytestmark = pytest.mark.usefixtures("without_xla")

SETTINGS = tiny.SETTINGS | {"epochs": 1, "beam": 1}


def create_convnet(seed):
    keras.utils.set_random_seed(seed)
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(8, 8, 8, activation="relu")]
    return keras.Sequential([keras.Input((32, 32, 3)), *layers])


def test_keras_model_is_kept_in_run_preset_and_init(shapes, tmp_path):
    image, run_path = shapes.splits["test"][0].image, tmp_path / "run"
    captioner = tfcaption.train("nic", shapes, run_path, backbone=create_convnet(0), **SETTINGS)
    repeated = tfcaption.train("nic", shapes, run_path, backbone=create_convnet(0), **SETTINGS)
    assert repeated.history == captioner.history
    with pytest.raises(tfcaption.InputError, match="checksum"):
        tfcaption.train("nic", shapes, run_path, backbone=create_convnet(1), **SETTINGS)
    write_preset(captioner.run, tmp_path / "preset")
    moved = run_path.rename(tmp_path / "moved")
    assert tfcaption.load(moved).caption(image) == captioner.caption(image)

    child = tfcaption.train(None, shapes, tmp_path / "child", init=tmp_path / "preset", epochs=1)
    assert (child.run.path / "backbone.keras").read_bytes() == (
        moved / "backbone.keras"
    ).read_bytes()


def test_keras_file_is_not_needed_after_training(shapes, tmp_path):
    image, path = shapes.splits["test"][0].image, tmp_path / "convnet.keras"
    create_convnet(0).save(path)
    captioner = tfcaption.train("nic", shapes, tmp_path / "run", backbone=path, **SETTINGS)
    create_convnet(1).save(path)
    with pytest.raises(tfcaption.InputError, match="checksum"):
        tfcaption.train("nic", shapes, tmp_path / "run", backbone=path, **SETTINGS)
    path.unlink()
    repeated = tfcaption.train("nic", shapes, tmp_path / "run", backbone=path, **SETTINGS)
    assert repeated.history == captioner.history
    assert tfcaption.load(tmp_path / "run").caption(image) == captioner.caption(image)


def test_precomputed_features_train_evaluate_and_caption(shapes, backbone, tmp_path):
    features, run_path = tmp_path / "features", tmp_path / "run"
    features.mkdir()
    for example in shapes.list_examples():
        np.save(
            features / f"{example.image.name}.npy", read_image(example.image)[8::16, 8::16] / 255
        )
    with pytest.raises(tfcaption.InputError, match="`backbone` must be left out"):
        tfcaption.train("soft", shapes, run_path, features=features, backbone=backbone)
    sizes = {"feature_units": 16, "attention_units": 8}
    captioner = tfcaption.train("soft", shapes, run_path, features=features, **SETTINGS, **sizes)
    images = [example.image for example in shapes.splits["val"]]
    captions = captioner.caption(images)
    assert [x.text for x in captions] == list(captioner.run.read_predictions("val").values())
    assert len({x.score for x in captions}) > 1 and captions[0].explanation.grid == (4, 4)

    moved = shutil.move(features, tmp_path / "moved")
    with pytest.raises(tfcaption.InputError, match="`features`"):
        tfcaption.load(run_path).caption(images)
    assert tfcaption.load(run_path, features=moved).caption(images) == captions
    with pytest.raises(tfcaption.InputError, match="`backbone` must be left out"):
        tfcaption.train(None, shapes, tmp_path / "child", init=run_path, backbone=backbone)


def test_global_mixed_policy_is_refused_before_extraction(shapes, backbone, tmp_path):
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        with pytest.raises(tfcaption.InputError, match="global Keras dtype policy"):
            tfcaption.train(tiny.recipe("nic", backbone), shapes, tmp_path)
    finally:
        keras.config.set_dtype_policy("float32")
