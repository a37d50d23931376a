import numpy as np
import pytest

from tfcaption.data import ImageError
from tfcaption.errors import InputError
from tfcaption.features.backbones import load_backbone
from tfcaption.features.extraction import extract_backbone_features

ARRAY = np.arange(24).reshape(6, 4)


def extract_grids(backbone, paths):
    features = extract_backbone_features(backbone, paths, "bfloat16")
    return features.read_batch(range(len(features)))["grid"]


@pytest.fixture
def precomputed(tmp_path):
    return load_backbone("features:6x1x4", features=tmp_path)


@pytest.mark.parametrize(
    ("shape", "name", "has_spatial_grid"),
    [
        ((6, 4), "features:6x1x4", False),
        ((2, 3, 4), "features:2x3x4", True),
        ((1, 2, 3, 4), "features:2x3x4", True),
        ((24,), "features:1x1x24", False),
    ],
)
def test_shapes(tmp_path, shape, name, has_spatial_grid):
    (tmp_path / "0.npy").write_bytes(b"")
    np.save(tmp_path / "a.npy", ARRAY.reshape(shape))
    backbone = load_backbone("resnet50", features=tmp_path)
    assert (backbone.name, backbone.has_spatial_grid) == (name, has_spatial_grid)
    assert not backbone.reads_pixels
    assert backbone.checksum == load_backbone(name).checksum
    features = backbone(backbone.read_input("a.jpg")["pixels"][None])
    np.testing.assert_array_equal(features["grid"], ARRAY.reshape(1, *backbone.grid, -1))
    np.testing.assert_allclose(features["pooled"][0], ARRAY.reshape(-1, shape[-1]).mean(0))


@pytest.mark.parametrize(
    ("image_name", "file_name"),
    [
        ("a.b.jpg", "a.b.jpg.npy"),
        ("a.b.jpg", "a.b.npy"),
        ("images/train/狗.png", "train/狗.npy"),
        ("COCO_val2014_000000000042.jpg", "42.npz"),
        ("000000000042.jpg", "42.npy"),
    ],
)
def test_file_names(precomputed, tmp_path, image_name, file_name):
    path = tmp_path / file_name
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npz":
        np.savez_compressed(path, feat=ARRAY)
    else:
        np.save(path, ARRAY)
    np.testing.assert_array_equal(precomputed.read_input(image_name)["pixels"][:, 0], ARRAY)


def test_changed_file_is_not_served_from_cache(precomputed, tmp_path):
    for offset in (0, 1):
        np.save(tmp_path / "a.npy", ARRAY + offset)
        grids = extract_grids(precomputed, [tmp_path / "a.jpg"])
        np.testing.assert_array_equal(grids[0, :, 0], ARRAY + offset)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}]), "is not a .npy array"),
        (np.array(["text"]), "must hold numbers"),
        (np.zeros((2, 2, 2, 2)), "must hold numbers"),
        (np.zeros((0, 4)), "must hold numbers"),
        (ARRAY * np.nan, "holds NaN"),
        (ARRAY * 1e5, "outside ±65504"),
    ],
)
def test_invalid_array_is_an_image_error(precomputed, tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ImageError, match=message):
        precomputed.read_input("a.jpg")


def test_image_without_array_is_reported(precomputed, tmp_path):
    np.save(tmp_path / "b.npy", ARRAY)
    features = extract_backbone_features(precomputed, [tmp_path / "a.jpg", tmp_path / "b.jpg"], "")
    assert features.errors == {tmp_path / "a.jpg": f"no a.jpg.npy or a.npy in {tmp_path}"}
    assert len(features) == 1


def test_mixed_shapes_are_refused(precomputed, tmp_path):
    np.save(tmp_path / "a.npy", ARRAY)
    np.save(tmp_path / "b.npy", ARRAY[:5])
    with pytest.raises(InputError, match=r"Expected 6x1x4\. Received: 5x1x4 in .*b\.npy"):
        extract_grids(precomputed, [tmp_path / "a.jpg", tmp_path / "b.jpg"])


def test_images_that_share_one_array_are_refused(precomputed, tmp_path):
    paths = [tmp_path / "a.jpg", tmp_path / "a.png"]
    for path in paths:
        path.write_text(path.name)
    np.save(tmp_path / "a.npy", ARRAY)
    with pytest.raises(InputError, match="matches two images"):
        extract_grids(precomputed, paths)
    np.save(tmp_path / "a.png.npy", ARRAY + 1)
    np.testing.assert_array_equal(extract_grids(precomputed, paths)[:, :, 0], [ARRAY, ARRAY + 1])


@pytest.mark.parametrize("directory", ["", "removed"])
def test_missing_directory_is_reported_on_reading(directory):
    backbone = load_backbone("features:6x1x4", features=directory)
    with pytest.raises(InputError, match="needs `features`"):
        backbone.read_input("a.jpg")


def test_unsupported_uses_are_refused(precomputed, tmp_path):
    with pytest.raises(InputError, match="holds no such file"):
        load_backbone("resnet50", features=tmp_path)
    with pytest.raises(InputError, match="Expected a path"):
        precomputed.read_input(b"encoded image")
    with pytest.raises(InputError, match="no backbone to fine-tune"):
        precomputed.split("last")
