import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tfcaption.data import MAX_PIXELS, read_image
from tfcaption.export.image_decoding import decode_images

SIDE = 48
NOISE = np.random.default_rng(0).integers(0, 256, (21, 34, 4), dtype=np.uint8)
RGBA = Image.fromarray(NOISE)
RGB = RGBA.convert("RGB")
LATER_FRAMES = {"save_all": True, "append_images": [RGB.rotate(90), RGB.rotate(180)]}


def encode_image(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def patch_bytes(contents, offset, layout, *values):
    contents = bytearray(contents)
    struct.pack_into(layout, contents, offset, *values)
    return bytes(contents)


def create_exif(orientation, order):
    """Return an EXIF block whose second entry is the orientation."""
    start = b"II" if order == "<" else b"MM"
    entries = struct.pack(f"{order}HHII HHIH2x", 0x0100, 4, 1, 34, 0x0112, 3, 1, orientation)
    return b"Exif\0\0" + start + struct.pack(f"{order}HIH", 42, 8, 2) + entries + bytes(4)


def create_png_chunk(chunk_type, data):
    return (
        struct.pack(">I", len(data))
        + chunk_type
        + data
        + struct.pack(">I", zlib.crc32(chunk_type + data))
    )


def create_png(width, height, depth, color_type, rows):
    header = create_png_chunk(
        b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    )
    data = create_png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows), 1))
    return b"\x89PNG\r\n\x1a\n" + header + data + create_png_chunk(b"IEND", b"")


def create_16_bit_png(color_type, channels):
    samples = (NOISE[..., :channels].astype(np.uint16) * 256 + 200).astype(">u2")
    return create_png(34, 21, 16, color_type, [row.tobytes() for row in samples])


def create_masked_bmp(*masks):
    header = struct.pack("<IiiHHI20x4I52x", 108, 34, 21, 1, 32, 3, *masks)
    return b"BM" + struct.pack("<I4xI", 122 + NOISE.size, 122) + header + NOISE.tobytes()


def create_offset_gif(**options):
    """Return a GIF whose first frame covers only part of the screen."""
    contents = encode_image(RGB.quantize(8), "GIF", **options)
    frame = contents.index(b",\0\0\0\0" + struct.pack("<HH", 34, 21))
    return patch_bytes(patch_bytes(contents, 6, "<HH", 44, 30), frame + 1, "<HH", 3, 5)


JPEG, PNG, BMP = (encode_image(RGB, file_format) for file_format in ("JPEG", "PNG", "BMP"))
VALID_FILES = {
    "jpeg": JPEG,
    "jpeg grey": encode_image(RGB.convert("L"), "JPEG"),
    "jpeg progressive": encode_image(RGB, "JPEG", progressive=True),
    "jpeg cmyk": encode_image(Image.frombytes("CMYK", RGB.size, NOISE.tobytes()), "JPEG"),
    "jpeg padded": JPEG[:20] + b"\xff\xff\xff" + JPEG[20:],
    "jpeg with a rotated thumbnail": encode_image(
        RGB, "JPEG", comment=encode_image(RGB.resize((4, 4)), "JPEG", exif=create_exif(6, "<"))
    ),
    "jpeg with an unknown orientation": encode_image(RGB, "JPEG", exif=create_exif(9, ">")),
    **{
        f"png {mode}": encode_image(RGBA.convert(mode), "PNG")
        for mode in ("1", "L", "LA", "RGB", "RGBA")
    },
    "png of four colours": encode_image(RGB.quantize(4), "PNG"),
    "png palette alpha": encode_image(RGB.quantize(4), "PNG", transparency=bytes([0, 100, 200])),
    "png grey tRNS": encode_image(
        Image.fromarray(NOISE[..., 0]), "PNG", transparency=int(NOISE[0, 0, 0])
    ),
    "png rgb tRNS": encode_image(RGB, "PNG", transparency=RGB.getpixel((0, 0))),
    "png 16-bit grey": create_16_bit_png(0, 1),
    "png 16-bit grey alpha": create_16_bit_png(4, 2),
    "png 16-bit rgb": create_16_bit_png(2, 3),
    "png 16-bit rgba": create_16_bit_png(6, 4),
    "png exif last": PNG[:-12] + create_png_chunk(b"eXIf", create_exif(6, ">")[6:]) + PNG[-12:],
    "png animated": encode_image(RGB, "PNG", **LATER_FRAMES),
    "gif": encode_image(RGB, "GIF", interlace=False, comment=b"words " * 99),
    "gif interlaced": encode_image(RGB.quantize(4), "GIF", interlace=True),
    "gif animated": encode_image(RGB, "GIF", loop=0, **LATER_FRAMES),
    "gif local palette": encode_image(RGB, "GIF", include_color_table=True),
    "gif transparent": encode_image(RGB.quantize(8), "GIF", transparency=3),
    "gif offset": create_offset_gif(),
    "gif offset transparent": create_offset_gif(transparency=3),
    **{
        f"bmp {mode}": encode_image(RGBA.convert(mode), "BMP") for mode in ("1", "L", "RGB", "RGBA")
    },
    "bmp palette": encode_image(RGB.quantize(100), "BMP"),
    "bmp 4-bit": patch_bytes(encode_image(RGB.quantize(16), "BMP"), 28, "<H", 4),
    "bmp top down": patch_bytes(BMP, 22, "<i", -21),
    "bmp bgra": create_masked_bmp(0xFF0000, 0xFF00, 0xFF, 0xFF000000),
    "bmp xbgr": create_masked_bmp(0xFF000000, 0xFF0000, 0xFF00, 0),
    "webp": encode_image(RGB, "WEBP"),
    "webp lossless": encode_image(RGB, "WEBP", lossless=True),
    "webp alpha": encode_image(RGBA, "WEBP"),
    "webp lossless alpha": encode_image(RGBA, "WEBP", lossless=True),
    "webp animated": encode_image(RGB, "WEBP", **LATER_FRAMES),
}


class Decoder(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def decode(self, images):
        def pad_image(image):
            return tf.image.pad_to_bounding_box(image[:SIDE, :SIDE], 0, 0, SIDE, SIDE)

        return decode_images(images, pad_image)


@pytest.fixture(scope="module")
def decoder():
    return Decoder()


@pytest.fixture(scope="module")
def decode(decoder):
    return lambda files: [part.numpy() for part in decoder.decode(tf.constant(files, tf.string))]


def assert_matches_pillow(decode, contents, tolerance=0):
    [pixels], [size], [is_valid] = decode([contents])
    expected = read_image(contents)
    assert is_valid
    assert tuple(size) == expected.shape[:2]
    difference = pixels[: size[0], : size[1]].astype(int) - expected[:SIDE, :SIDE]
    assert np.abs(difference).max() <= tolerance


@pytest.mark.parametrize("name", VALID_FILES)
def test_pixels_match_read_image(decode, name):
    assert_matches_pillow(decode, VALID_FILES[name], tolerance=1 if "cmyk" in name else 0)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("order", "<>")
def test_exif_orientation_is_applied(decode, file_format, order):
    files = [
        encode_image(RGB, file_format, exif=create_exif(orientation, order))
        for orientation in range(1, 9)
    ]
    assert len({pixels.tobytes() for pixels in decode(files)[0]}) == 8
    for contents in files:
        assert_matches_pillow(decode, contents)


def test_real_images_match_read_image(decode, real_data):
    paths = sorted((real_data / "coco-small").glob("*/*.jpg"))
    assert paths
    for path in paths[::5]:
        # The exported decoder applies no ICC profile. Hiding the tag keeps Pillow from doing so.
        assert_matches_pillow(decode, path.read_bytes().replace(b"ICC_PROFILE", b"IGNORED_TAG"))


def test_invalid_files_do_not_affect_batch(decode):
    still_files = [
        VALID_FILES[name]
        for name in ("jpeg", "jpeg progressive", "png RGB", "gif", "bmp L", "webp")
    ]
    truncated = [
        contents[:length]
        for contents in still_files
        for length in (3, 14, 30, len(contents) * 3 // 4)
    ]
    invalid = [
        b"",
        b"not an image",
        encode_image(RGB, "TIFF"),
        patch_bytes(PNG, 60, "8s", b"damaged!"),
        *truncated,
    ]
    pixels, sizes, is_valid = decode([JPEG, *invalid, PNG])
    assert is_valid.tolist() == [True, *[False] * len(invalid), True]
    assert not pixels[1:-1].any() and not sizes[1:-1].any()
    np.testing.assert_array_equal(pixels[[0, -1]], decode([JPEG, PNG])[0])


def test_corrupt_headers_do_not_raise(decode):
    rng = np.random.default_rng(0)
    oriented = [
        encode_image(RGB, file_format, exif=create_exif(6, "<"))
        for file_format in ("JPEG", "PNG", "WEBP")
    ]
    files = [
        patch_bytes(contents, rng.integers(2, 70), "B", rng.choice([0, 1, 9, 128, 255]))
        for contents in [*VALID_FILES.values(), *oriented * 5] * 3
    ]
    _, sizes, is_valid = decode(files)
    assert is_valid.any() and not is_valid.all()
    np.testing.assert_array_equal(is_valid, sizes.all(axis=1))


def test_oversized_images_are_rejected(decode):
    side = int(MAX_PIXELS**0.5) + 1
    large_png = create_png(side, side, 1, 0, [bytes((side + 7) // 8)] * side)
    wide_screen = patch_bytes(VALID_FILES["gif"], 6, "<HH", side, side)
    # With its end marker in place, libjpeg would fill the missing blocks with grey.
    tall_jpeg = patch_bytes(JPEG, JPEG.index(b"\xff\xc0") + 5, ">HH", side, side)
    assert not decode([large_png, wide_screen, tall_jpeg])[2].any()


def test_empty_batch(decode):
    assert [part.shape for part in decode([])] == [(0, SIDE, SIDE, 3), (0, 2), (0,)]


def test_pixel_dtype_follows_resize():
    pixels, _, _ = decode_images([PNG, b""], lambda image: tf.image.resize(image, (5, 5)) - 300)
    assert pixels.dtype == tf.float32
    np.testing.assert_allclose(pixels[0], tf.image.resize(np.asarray(RGB), (5, 5)) - 300)
    assert not pixels[1].numpy().any()


LOAD_SCRIPT = """
import sys
sys.modules["tfcaption"] = None
import numpy as np, tensorflow as tf
files = [open(f"{index}.image", "rb").read() for index in range(int(sys.argv[1]))]
np.savez("decoded.npz", *tf.saved_model.load("model").decode(files))
"""


def test_saved_model_decodes_without_tfcaption(decoder, decode, tmp_path):
    files = [*VALID_FILES.values(), JPEG[:700], encode_image(RGB, "JPEG", exif=create_exif(6, ">"))]
    for index, contents in enumerate(files):
        (tmp_path / f"{index}.image").write_bytes(contents)
    tf.saved_model.save(decoder, str(tmp_path / "model"))
    subprocess.run([sys.executable, "-c", LOAD_SCRIPT, str(len(files))], cwd=tmp_path, check=True)
    with np.load(tmp_path / "decoded.npz") as loaded:
        for actual, expected in zip(loaded.values(), decode(files), strict=True):
            np.testing.assert_array_equal(actual, expected)
