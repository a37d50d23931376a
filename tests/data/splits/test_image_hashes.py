import hashlib
import os
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from tfcaption.data import HASH_BYTES, compute_image_hashes, find_duplicates, read_image
from tfcaption.data.splits import image_hashes


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TFCAPTION_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_row_layout_is_digest_luma_and_chroma(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 12, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    [row] = compute_image_hashes([path])
    jfif_matrix = [[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]]
    luma, *chroma = np.einsum("ck,yxk->cyx", jfif_matrix, pixels)
    expected_chroma = 128 + np.reshape(chroma, (2, 6, 2, 6, 2)).mean(axis=(2, 4))
    assert (row.dtype, row.shape, HASH_BYTES) == (np.uint8, (232,), 232)
    assert row[:16].tobytes() == hashlib.sha256(path.read_bytes()).digest()[:16]
    np.testing.assert_allclose(row[16:160], luma.ravel(), atol=1.1)
    np.testing.assert_allclose(row[160:], expected_chroma.ravel(), atol=1.5)


def test_downsampling_filter_is_hamming(tmp_path):
    pixels = np.zeros((48, 48), np.uint8)
    pixels[:, 24:] = 200
    Image.fromarray(pixels).save(path := tmp_path / "edge.png")
    distances = (np.arange(48) + 0.5) / 4 - (np.arange(12)[:, None] + 0.5)
    weights = np.sinc(distances) * (0.54 + 0.46 * np.cos(np.pi * distances)) * (abs(distances) < 1)
    expected = weights @ pixels[0] / weights.sum(axis=1)
    np.testing.assert_allclose(compute_image_hashes([path])[0, 16:28], expected, atol=1.5)


def test_unreadable_images_match_nothing(tmp_path, write_file):
    paths = [tmp_path / "absent.png", write_file("text.png", "text"), tmp_path, "a\0.png"]
    hashes = compute_image_hashes(paths)
    assert not hashes.any() and not find_duplicates(hashes, hashes).any()
    assert compute_image_hashes([]).shape == (0, HASH_BYTES)


def test_cached_hashes_need_no_decoding(write_images, monkeypatch):
    paths = [write_images("a.png"), write_images("b.png")]
    expected = compute_image_hashes(paths)
    monkeypatch.delattr(image_hashes, "open_image")
    np.testing.assert_array_equal(compute_image_hashes(paths[::-1]), expected[::-1])


def test_replaced_file_of_equal_size_is_rehashed(write_images):
    path, replacement = write_images("a.bmp"), write_images("b.bmp")
    compute_image_hashes([path])
    shutil.copy(replacement, path)
    os.utime(path, (1, 1))
    first, second = compute_image_hashes([path, replacement])
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("obstacle", ["cache", "cache/image-hashes.sqlite"])
def test_unusable_cache_is_reported_once(write_images, write_file, capsys, obstacle):
    write_file(obstacle, "not a database")
    assert compute_image_hashes([write_images("a.png")]).any()
    assert capsys.readouterr().err.count("Cannot use the cache") == 1


def test_large_rotated_jpeg_matches_upright_thumbnail(tmp_path, write_images):
    image = Image.open(write_images("a.png")).resize((2501, 2101))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.rotate(90, expand=True).save(tmp_path / "camera.jpg", exif=exif)
    image.resize((200, 168)).save(tmp_path / "web.webp")
    hashes = compute_image_hashes([tmp_path / "camera.jpg", tmp_path / "web.webp"])
    assert find_duplicates(hashes[:1], hashes[1:]).all()


def test_copy_without_color_profile_matches_original(tmp_path, write_images):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    copy, original = write_images("copy.png"), tmp_path / "original.png"
    Image.open(copy).save(original, icc_profile=swapped)
    assert (read_image(original) != read_image(copy)).any()
    assert find_duplicates(compute_image_hashes([copy]), compute_image_hashes([original])).all()
