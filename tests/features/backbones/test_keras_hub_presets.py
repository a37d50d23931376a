import json
import shutil

import huggingface_hub.constants
import keras_hub
import numpy as np
import pytest
from PIL import Image

from tfcaption.data import read_image
from tfcaption.errors import InputError
from tfcaption.features.backbones import (
    NAMED_BACKBONES,
    load_backbone,
    normalize_backbone_source,
)
from tfcaption.features.backbones.hub import download_files, read_config
from tfcaption.features.backbones.keras_hub_presets import (
    IMAGENET_PREPROCESSING,
    load_classifier_head,
)
from tfcaption.features.backbones.preprocessing import Preprocessing
from tfcaption.utils.hashing import hash_arrays

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
PIXELS = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)
COMMIT = "ab" * 20


@pytest.fixture
def hub_requests(tmp_path, monkeypatch):
    """Give the hub an empty cache, and record each download, which fails."""
    requests = []

    def fail_download(*args, **kwargs):
        requests.append((*args, kwargs))
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_download)
    return requests


def cache_snapshot(cache_directory, preset, repository, commit):
    root = cache_directory / f"models--{repository.replace('/', '--')}"
    (root / "refs").mkdir(parents=True)
    (root / "refs/main").write_text(COMMIT)
    return shutil.copytree(preset, root / "snapshots" / commit)


@pytest.fixture
def preset_without_converter(tmp_path):
    keras_hub.models.VGGBackbone([1], [2]).save_to_preset(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", NAMED_BACKBONES)
def test_failed_download_of_pinned_revision_raises(hub_requests, name):
    with pytest.raises(InputError, match=rf"{name}.*no route\n.*network"):
        load_backbone(name)
    [(_, _, options)] = hub_requests
    assert len(options["revision"]) == 40


@pytest.mark.parametrize("source", ["vgg16", "hf://user/model", f"hf://user/model@{COMMIT}"])
def test_cached_weights_load_without_hub(hub_requests, backbone, tmp_path, source):
    repository, _, commit = NAMED_BACKBONES.get(source, source)[len("hf://") :].partition("@")
    cache_snapshot(tmp_path, backbone, repository, commit or COMMIT)
    assert load_backbone(source).checksum == load_backbone(backbone).checksum
    assert not hub_requests


def test_each_needed_file_is_downloaded_once(hub_requests, backbone, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    snapshot = cache_snapshot(tmp_path, tmp_path / "empty", "user/model", COMMIT)

    def download_file(repository, file_name, revision):
        hub_requests.append(file_name)
        return shutil.copy(f"{backbone}/{file_name}", snapshot)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    assert load_backbone("hf://user/model").checksum == load_backbone(backbone).checksum
    kernels = [load_classifier_head(x).get_weights()[0] for x in ("hf://user/model", backbone)]
    np.testing.assert_array_equal(*kernels)
    assert len(hub_requests) == len(set(hub_requests)) == 5


def test_file_known_to_be_absent_is_not_requested(hub_requests, backbone, tmp_path):
    snapshot = cache_snapshot(tmp_path, backbone, "user/model", COMMIT)
    (snapshot / "image_converter.json").unlink()
    markers = snapshot.parents[1] / ".no_exist" / COMMIT
    markers.mkdir(parents=True)
    for file_name in ("image_converter.json", "preprocessor_config.json"):
        (markers / file_name).touch()
    with pytest.raises(InputError, match="does not declare its preprocessing"):
        load_backbone("hf://user/model")
    assert not hub_requests


def test_interrupted_download_resumes_at_same_commit(hub_requests, backbone, tmp_path):
    (cache_snapshot(tmp_path, backbone, "user/model", COMMIT) / "model.weights.h5").unlink()
    with pytest.raises(InputError, match="no route"):
        load_backbone("hf://user/model")
    assert hub_requests == [("user/model", "model.weights.h5", {"revision": COMMIT})]


def test_undeclared_preprocessing_is_refused(preset_without_converter):
    with pytest.raises(InputError, match="does not declare its preprocessing"):
        load_backbone(preset_without_converter)
    (preset_without_converter / "preprocessor_config.json").write_text('{"size": 32}')
    with pytest.raises(InputError, match="lacks 'image_mean'"):
        load_backbone(preset_without_converter)


def test_preprocessing_comes_from_processor_config(preset_without_converter):
    config = {"size": 32, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (preset_without_converter / "preprocessor_config.json").write_text(json.dumps(config))
    loaded = load_backbone(preset_without_converter)
    assert (loaded.size, loaded.grid) == (32, (32, 32))
    np.testing.assert_allclose(loaded.normalize(PIXELS), PIXELS / 127.5 - 1, atol=1e-6)
    assert load_backbone(preset_without_converter, checksum=loaded.checksum).size == 32


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"size": {"shortest_edge": 9}, "crop_size": {"height": 8}}, [2 / 255, -1, 8]),
        ({"size": {"height": 9}, "crop_size": 8, "do_center_crop": False}, [2 / 255, -1, 9]),
        ({"size": 9, "do_rescale": False}, [2, -1, 9]),
        ({"size": 9, "do_normalize": False, "rescale_factor": 0.25}, [0.25, 0, 9]),
    ],
)
def test_processor_config_switches(config, expected):
    config = config | {"image_mean": 0.5, "image_std": 0.5}
    np.testing.assert_allclose(Preprocessing.from_transformers_config(config).to_arrays(), expected)


def test_format_1_checksum_selects_imagenet_preprocessing(preset_without_converter):
    weights = keras_hub.models.Backbone.from_preset(str(preset_without_converter)).weights
    scale, offset = np.float32(1 / (255 * DEVIATION)), np.float32(-MEAN / DEVIATION)
    checksum = hash_arrays([*weights, scale, offset, 224])
    loaded = load_backbone(preset_without_converter, checksum=checksum)
    assert loaded.size == 224
    np.testing.assert_allclose(loaded.normalize(PIXELS), PIXELS * scale + offset, atol=1e-6)


def test_checksum_mismatch_is_refused(backbone):
    with pytest.raises(InputError, match="Expected the checksum 000000000000"):
        load_backbone(backbone, checksum="0" * 64)


def test_backbone_without_image_shape_argument(tmp_path):
    model = keras_hub.models.EfficientNetBackbone(
        stackwise_width_coefficients=[1],
        stackwise_depth_coefficients=[1],
        stackwise_kernel_sizes=[3],
        stackwise_num_repeats=[1],
        stackwise_input_filters=[8],
        stackwise_output_filters=[8],
        stackwise_expansion_ratios=[2],
        stackwise_squeeze_and_excite_ratios=[0.25],
        stackwise_strides=[2],
        stackwise_block_types=["v1"],
        num_features=16,
    )
    model.save_to_preset(tmp_path)
    keras_hub.layers.EfficientNetImageConverter(image_size=(32, 32)).save_to_preset(tmp_path)
    expected = model(np.float32(PIXELS)).numpy()
    assert expected.any()
    np.testing.assert_allclose(load_backbone(tmp_path)(PIXELS)["grid"], expected, atol=1e-4)


def test_resize_matches_pillow_bilinear(backbone):
    image = np.random.default_rng(0).integers(0, 256, (90, 200, 3), np.uint8)
    expected = np.int32(Image.fromarray(image).resize((32, 32), Image.Resampling.BILINEAR))
    assert np.abs(load_backbone(backbone).resize(image).numpy() - expected).max() <= 1


def test_only_local_sources_become_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("resnet50", "InceptionV3", "preset"):
        (tmp_path / name).mkdir()
    assert normalize_backbone_source("preset") == str(tmp_path.resolve() / "preset")
    for source in ("resnet50", "InceptionV3", "hf://user/model", "features:1x1x4"):
        assert normalize_backbone_source(source) == source


def test_dinov2_preprocessing_matches_its_pinned_config(real_data):
    config = read_config("dinov2-small", "preprocessor_config.json")
    declared = Preprocessing.from_transformers_config(config)
    assert hash_arrays(declared.to_arrays()) == hash_arrays(IMAGENET_PREPROCESSING.to_arrays())


@pytest.mark.parametrize(
    ("name", "shape", "checksum"),
    [
        ("resnet50", (7, 7, 2048), "5d3a2c680ca2886b"),
        ("vgg16", (14, 14, 512), "00805c78ab49a04b"),
        ("dinov2-small", (8, 8, 384), "30f25559fa23c9b5"),
    ],
)
def test_named_backbones_match_keras_hub_and_stored_runs(real_data, name, shape, checksum):
    loaded = load_backbone(name)
    assert loaded.checksum.startswith(checksum)
    image = read_image(min((real_data / "coco-small").rglob("*.jpg")))
    pixels = loaded.resize(image).numpy()[None]
    normalized = np.float32((pixels / 255 - MEAN) / DEVIATION)
    preset = keras_hub.models.Backbone.from_preset(
        str(download_files(name)), image_shape=(224, 224, 3)
    )
    features = loaded(pixels)
    assert features["grid"].shape[1:] == shape
    if name == "dinov2-small":
        actual, expected = features["pooled"], preset({"images": normalized})[:, 0]
    else:
        actual, expected = features["grid"], preset(normalized)
    if name == "vgg16":
        actual = preset.layers[-1](actual)
    np.testing.assert_allclose(actual, expected, atol=2e-3)
    lower, upper = loaded.split("last")
    recombined = loaded.format_outputs(upper(lower(normalized)))
    np.testing.assert_allclose(recombined["grid"], features["grid"], atol=2e-3)
