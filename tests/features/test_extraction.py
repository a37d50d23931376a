import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from PIL import Image, ImageCms

from tfcaption.data import make_shapes, read_image
from tfcaption.errors import InputError
from tfcaption.features import extraction
from tfcaption.features.backbones import load_backbone
from tfcaption.features.cache import FeatureCache
from tfcaption.features.extraction import extract_backbone_features, fill_cache
from tfcaption.runtime.compilation import is_compiling
from tfcaption.utils.hashing import hash_file


@pytest.fixture(scope="module")
def model(backbone):
    return load_backbone(backbone)


@pytest.fixture
def image_paths(tmp_path, monkeypatch):
    scenes = make_shapes(11, 0, 0, size=48).splits["train"]
    monkeypatch.setenv("TFCAPTION_CACHE", str(tmp_path / "cache"))
    return [shutil.copyfile(e.image, tmp_path / e.image.name) for e in scenes]


def extract_grids(model, paths, precision="float32"):
    features = extract_backbone_features(model, paths, precision)
    return features.read_batch(range(len(features)))["grid"]


def assert_matches_model(model, paths, actual):
    pixels = np.stack([model.resize(read_image(path)) for path in paths])
    assert actual.dtype == np.float16
    np.testing.assert_allclose(actual, model(pixels)["grid"], rtol=2e-3, atol=1e-5)


def test_unreadable_images_are_reported_without_shifting_rows(model, image_paths):
    image_paths[2].write_bytes(image_paths[2].read_bytes()[:400])
    image_paths[8].write_bytes(b"")
    image_paths[9].unlink()
    assert extract_backbone_features(model, image_paths, "float32").errors.keys() == {
        image_paths[i] for i in (2, 8, 9)
    }
    assert_matches_model(
        model,
        [*image_paths[:2], *image_paths[3:8], image_paths[10]],
        extract_grids(model, image_paths),
    )


def test_moved_image_is_served_from_cache(model, image_paths, monkeypatch):
    first = extract_grids(model, image_paths)
    monkeypatch.setattr(model, "read_input", None)
    moved = [path.rename(path.with_suffix(".moved")) for path in image_paths]
    np.testing.assert_array_equal(extract_grids(model, moved[::-1]), first[::-1])


def test_changed_image_backbone_or_precision_is_recomputed(model, image_paths, tmp_path):
    first = extract_grids(model, image_paths)
    image_paths[0].write_bytes(image_paths[1].read_bytes())
    assert_matches_model(model, image_paths, extract_grids(model, image_paths))
    other = load_backbone(tiny.save_backbone(tmp_path / "other", seed=1))
    assert_matches_model(other, image_paths, extract_grids(other, image_paths))
    rounded = extract_grids(model, image_paths[1:], "bfloat16")
    assert 0 < np.abs(rounded - first[1:]).max() < 0.05 * first.max()
    assert {layer.compute_dtype for layer in model.model.layers} == {"float32"}


def test_transformer_stays_in_float32(model, image_paths, monkeypatch):
    first = extract_grids(model, image_paths)
    monkeypatch.setattr(model, "is_transformer", True)
    np.testing.assert_array_equal(extract_grids(model, image_paths, "bfloat16"), first)


def test_corrupt_entries_are_recomputed(model, image_paths, tmp_path):
    first = extract_grids(model, image_paths)
    truncated, flipped, empty, *_ = (tmp_path / "cache").rglob("*.npz")
    truncated.write_bytes(truncated.read_bytes()[:500])
    content = bytearray(flipped.read_bytes())
    content[400] ^= 1
    flipped.write_bytes(content)
    empty.write_bytes(b"")
    np.testing.assert_array_equal(extract_grids(model, image_paths), first)


def test_concurrent_extractions_share_cache(model, image_paths):
    with ThreadPoolExecutor(2) as pool:
        for actual in pool.map(lambda _: extract_grids(model, image_paths), range(2)):
            assert_matches_model(model, image_paths, actual)


def test_free_space_is_checked_before_writing(model, image_paths, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5000))
    with pytest.raises(InputError, match="GB free"):
        extract_grids(model, image_paths)
    assert not list(tmp_path.rglob("*.npz"))


def test_read_only_cache_serves_existing_entries(model, image_paths, monkeypatch):
    def raise_read_only(*_, **__):
        raise OSError(30, "Read-only file system")

    first = extract_grids(model, image_paths[:5])
    monkeypatch.setattr(np, "savez", raise_read_only)
    np.testing.assert_array_equal(extract_grids(model, image_paths[:5]), first)
    with pytest.raises(InputError, match=r"Read-only.*TFCAPTION_CACHE"):
        extract_grids(model, image_paths)


def test_entry_that_another_process_has_open_does_not_fail(monkeypatch):
    def raise_sharing_violation(*_):
        raise PermissionError(13, "The file is being used by another process")

    cache, arrays = FeatureCache("sharing violation"), {"pooled": np.ones(2, np.float16)}
    cache.write("aa", arrays)
    monkeypatch.setattr(Path, "replace", raise_sharing_violation)
    cache.write("aa", arrays)
    np.testing.assert_array_equal(cache.read("aa")["pooled"], arrays["pooled"])
    assert [path.name for path in cache.get_path("aa").parent.iterdir()] == ["aa.npz"]
    with pytest.raises(InputError, match="Cannot write to the cache"):
        cache.write("bb", arrays)


def test_cache_key_changes_only_for_images_with_colour_conversion(model, image_paths, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    Image.new("RGB", (8, 8), "red").save(tmp_path / "profile.png", icc_profile=swapped)
    assert model.hash_input(tmp_path / "profile.png") != hash_file(tmp_path / "profile.png")
    assert model.hash_input(image_paths[0]) == hash_file(image_paths[0])


@pytest.mark.parametrize("is_supported", [False, True])
def test_xla_is_used_only_where_supported(monkeypatch, is_supported):
    monkeypatch.setattr(extraction, "supports_xla", lambda: is_supported)
    cache = FeatureCache("xla", is_supported)

    def compute(batch):
        return {"is_compiled": batch["ones"] * is_compiling()}

    fill_cache(cache, ["aa"], lambda _: {"ones": np.float32(1)}, compute, "", jit_compile=True)
    assert cache.read("aa")["is_compiled"] == is_supported
