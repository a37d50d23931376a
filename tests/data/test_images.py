import io
import struct
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageOps
from sample_files import encode_image

from tfcaption.data import ImageError, read_image
from tfcaption.data.images import find_image_error, read_image_size

NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8)


def create_png_header(width, height):
    def create_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + create_chunk(header) + create_chunk(b"IDAT")


def create_palette_image(color):
    image = Image.new("P", (4, 4), 0)
    image.putpalette(color)
    return image


@pytest.mark.parametrize(
    ("image", "format", "options", "color"),
    [
        (Image.new("L", (4, 4), 90), "PNG", {}, (90, 90, 90)),
        (Image.new("1", (4, 4), 1), "BMP", {}, (255, 255, 255)),
        (Image.new("I;16", (4, 4), 90 * 257), "PNG", {}, (90, 90, 90)),
        (Image.new("I;16", (4, 4), 300), "PNG", {"transparency": 300}, (255, 255, 255)),
        (Image.new("I;16B", (4, 4), 90 * 257), "TIFF", {}, (90, 90, 90)),
        (Image.new("F", (4, 4), 0.2), "TIFF", {}, (51, 51, 51)),
        (create_palette_image([10, 20, 30]), "PNG", {}, (10, 20, 30)),
        (create_palette_image([10, 20, 30]), "GIF", {"transparency": 0}, (255, 255, 255)),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "WEBP", {"lossless": True}, (255, 255, 255)),
        (Image.new("RGBA", (4, 4), (255, 0, 0, 51)), "PNG", {}, (255, 204, 204)),
        (Image.new("LA", (4, 4), (0, 51)), "PNG", {}, (204, 204, 204)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG", {}, (255, 0, 0)),
        (
            Image.new("RGB", (4, 4), "red"),
            "GIF",
            {"save_all": True, "append_images": [Image.new("RGB", (4, 4), "blue")]},
            (255, 0, 0),
        ),
    ],
)
def test_every_mode_is_converted_to_rgb_over_white(tmp_path, image, format, options, color):
    path = tmp_path / "image.jpg"
    path.write_bytes(encode_image(image, format, **options))
    pixels = read_image(path)
    assert (pixels.shape, pixels.dtype) == ((4, 4, 3), np.uint8)
    assert (pixels == color).all()
    assert find_image_error(path) is None


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(orientation, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode_image(Image.fromarray(NOISE), format, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert read_image(content).shape[:2] == ((64, 48) if orientation > 4 else (48, 64))
    assert np.array_equal(read_image(content), upright)
    assert np.array_equal(read_image(upright), upright)


def test_tall_image_keeps_every_row():
    tall = NOISE.reshape(-1, 1, 3)
    assert np.array_equal(read_image(encode_image(Image.fromarray(tall))), tall)


@given(arrays(np.uint8, st.tuples(st.integers(1, 5), st.integers(1, 5), st.integers(1, 4))))
def test_array_dtype_does_not_change_pixels(image):
    image[0, 0, 0] = 200
    variants = [image / 255, image.astype(np.float32), image.astype(np.int64)]
    for variant in [*variants, (image / 255).astype(np.float16), image.astype(np.uint16) * 257]:
        assert np.array_equal(read_image(variant), read_image(image))


@pytest.mark.parametrize(
    "array",
    [
        np.full((4, 4, 3), -1.0),
        np.full((4, 4), np.nan),
        np.zeros((3, 8, 8)),
        np.zeros((1, 4, 4, 3)),
    ],
)
def test_invalid_array_is_refused(array):
    with pytest.raises(ImageError, match=r"expected .* received"):
        read_image(array)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 4 4\n", "not an image"),
        (encode_image(Image.fromarray(NOISE), "JPEG")[:1500], "truncated"),
        (encode_image(Image.fromarray(NOISE))[:1500], "truncated"),
        (create_png_header(15_000, 15_000), "limit of 210,000,000 pixels"),
        (create_png_header(100_000, 100_000), "limit of 210,000,000 pixels"),
    ],
    ids=["missing", "empty", "html", "postscript", "jpeg", "png", "large", "huge"],
)
def test_invalid_file_error_names_cause(tmp_path, content, reason):
    path = tmp_path / "bad.jpg"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ImageError, match=reason):
        read_image(path)
    assert reason in find_image_error(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_200_megapixels_are_within_limit():
    with pytest.raises(ImageError, match="truncated"):
        read_image(create_png_header(16_320, 12_240))


def test_size_is_read_from_header():
    assert read_image_size(create_png_header(4_000, 3_000)) == (3_000, 4_000)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "exif",
    [
        b"not a TIFF header",
        b"II*\0",
        b"II*\0\xff\xff\xff\x7f",
        b"MM\0*\0\0\0\x08\xff\xff\x01\x12",
        b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\xff\xff\0\0\0\x10\0\0",
    ],
    ids=["signature", "header", "offset", "entry count", "value count"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_exif_is_ignored(format, exif):
    image = Image.fromarray(NOISE)
    damaged = encode_image(image, format, exif=b"Exif\0\0" + exif)
    assert np.array_equal(read_image(damaged), read_image(encode_image(image, format)))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_jpeg_with_damaged_resolution_tag_keeps_orientation():
    tags = Image.Exif()
    tags.update({0x0112: 6, 0x011A: 72.0, 0x0128: 2})  # Orientation, resolution and its unit.
    exif = tags.tobytes().replace(b"\x01\x1a\0\x05\0\0", b"\x01\x1a\0\x05\0\x01")  # Its count.
    pixels = read_image(encode_image(Image.fromarray(NOISE), "JPEG", exif=exif))
    assert pixels.shape == (64, 48, 3)


@pytest.fixture(scope="module")
def rotated_heic():
    import pillow_heif

    image = Image.new("RGB", (96, 64), "blue")
    image.paste("red", (0, 0, 48, 64))
    exif = Image.Exif()
    exif[0x0112] = 6
    buffer = io.BytesIO()
    pillow_heif.from_bytes("RGB", image.size, image.tobytes()).save(buffer, exif=exif.tobytes())
    return buffer.getvalue()


def test_heic_orientation_is_applied_once(rotated_heic):
    pixels = read_image(rotated_heic)
    assert pixels.shape == (96, 64, 3)
    assert (pixels[10, 32].argmax(), pixels[85, 32].argmax()) == (0, 2)
    with pytest.raises(ImageError, match="damaged or truncated"):
        read_image(rotated_heic[:-40])


def test_heic_without_pillow_heif_names_extra(rotated_heic, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match=r"HEIC.*tfcaption\[heic\]"):
        read_image(rotated_heic)
