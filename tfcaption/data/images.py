"""Decoding of image files and arrays to upright 8-bit sRGB."""

import io
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from tfcaption.data.color_profiles import apply_transform, find_srgb_transform
from tfcaption.errors import InputError

ImageSource = str | Path | bytes | Image.Image | np.ndarray
type ImageFile = str | os.PathLike | bytes | bytearray

MAX_PIXELS = 210_000_000  # Phone cameras reach 200 megapixels.

# Without this list Pillow also opens PostScript, by starting Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")

_JPEG_SIGNATURE = b"\xff\xd8\xff"
_EXIF_SIGNATURE = b"Exif\0\0"
_HEIF_SIGNATURE = re.compile(rb"....ftyp(he[iv][cxms]|mif1|msf1)", re.DOTALL)
_STRIP_ROWS = 1024
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow warns at its limit and raises at twice that, which by default is under 200 megapixels.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")  # Bad EXIF.


class ImageError(InputError):
    """An image that cannot be read. The message is the reason alone, without the file's name."""


def read_image(source: ImageSource) -> np.ndarray:
    """Decode an image to upright sRGB.

    The EXIF orientation and the ICC profile are applied, and transparency is composited over white.
    An animation gives its first frame.

    Args:
        source: A path, a file's bytes, a Pillow image, or an array of shape `(height, width)` or
            `(height, width, channels)` with 1 to 4 channels. Floats range from 0 to 1, or to 255
            if any value exceeds 1.

    Returns:
        A uint8 array of shape `(height, width, 3)`.

    Raises:
        ImageError: If the image is missing, empty, damaged or larger than `MAX_PIXELS`.
    """
    if isinstance(source, str | os.PathLike | bytes | bytearray):
        with open_image(source) as image:
            return _decode_pixels(image)
    with _translate_errors():
        if not isinstance(source, Image.Image):
            source = _convert_array(np.asarray(source))
        _check_size(source)
        return _decode_pixels(source)


@contextmanager
def open_image(source: ImageFile) -> Iterator[Image.Image]:
    """Open a path or bytes without decoding. Any error, also in the block, becomes `ImageError`."""
    with _translate_errors(), _open_file(source) as image:
        _check_size(image)
        yield image


def read_image_size(source: ImageFile) -> tuple[int, int]:
    """Return `(height, width)` from the file's header, before the EXIF orientation is applied."""
    with open_image(source) as image:
        return image.height, image.width


def needs_color_conversion(source: ImageFile) -> bool:
    """Return whether `read_image` applies an ICC profile to this file; `False` if unreadable."""
    try:
        with open_image(source) as image:
            return find_srgb_transform(image) is not None
    except ImageError:
        return False


def find_image_error(path: Path) -> str | None:
    """Return why `read_image` would fail, or `None`. JPEG is decoded at reduced size, for speed."""
    try:
        with open_image(path) as image:
            if image.format != "HEIF":  # Its `draft` would decode a thumbnail instead.
                image.draft(None, (1, 1))
            image.load()
    except ImageError as error:
        return str(error)
    return None


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise ImageError(f"more than the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise ImageError(f"not an image in a known format ({', '.join(FORMATS)}, HEIC)") from None
    except PermissionError:
        raise ImageError("no permission to read the file") from None
    except MemoryError:
        raise ImageError("not enough memory to decode it") from None
    except Exception as error:  # Pillow's decoders raise many unrelated types.
        raise ImageError(f"damaged or truncated ({error})") from error


def _open_file(source: ImageFile) -> Image.Image:
    file: io.BytesIO | Path
    if isinstance(source, bytes | bytearray):
        file, header = io.BytesIO(source), bytes(source[:12])
    else:
        file = Path(source)
        if not file.is_file():
            raise ImageError("not a file" if file.exists() else "no such file")
        with file.open("rb") as stream:
            header = stream.read(12)
    if not header:
        raise ImageError("empty file")
    try:
        return Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        if header.startswith(_JPEG_SIGNATURE):
            content = file.getvalue() if isinstance(file, io.BytesIO) else file.read_bytes()
            return _open_jpeg_with_damaged_exif(content)
        if _HEIF_SIGNATURE.match(header):  # Checked last, because AVIF shares two brands.
            return _open_heif(file)
        raise


def _open_jpeg_with_damaged_exif(content: bytes) -> Image.Image:
    """Hide the EXIF segment from `Image.open`, which fails on some damaged resolution tags."""
    hidden = content.replace(_EXIF_SIGNATURE, bytes(len(_EXIF_SIGNATURE)), 1)
    image = Image.open(io.BytesIO(hidden), formats=["JPEG"])
    if (start := content.find(_EXIF_SIGNATURE)) >= 0:  # The orientation may still be readable.
        image.info["exif"] = content[start : start + int.from_bytes(content[start - 2 : start]) - 2]
    return image


def _open_heif(file: io.BytesIO | Path) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ImageError(
            "a HEIC image, which needs the extra heic: pip install 'tfcaption[heic]'"
        ) from None
    if isinstance(file, io.BytesIO):
        file.seek(0)
    return HeifImageFile(file)


def _convert_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    is_channels_last = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not is_channels_last or not array.size or array.dtype.kind not in "buif":
        raise ImageError(
            "expected numbers of shape [height, width] or [height, width, 1 to 4 channels], "
            f"received {array.dtype} of shape {list(array.shape)}"
        )
    return Image.fromarray(_convert_to_uint8(array))


def _convert_to_uint8(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype == np.uint16:
        return (array >> 8).astype(np.uint8)
    low, high = float(array.min()), float(array.max())
    tolerance = 1e-3  # Resizing leaves floats slightly outside their range.
    if not (low >= -tolerance and high <= 255 + tolerance):
        raise ImageError(f"expected values from 0 to 1 or to 255, received {low:g} to {high:g}")
    scale = 255 if array.dtype.kind in "bf" and high <= 1 + tolerance else 1
    return np.rint(array.astype(np.float32) * scale).astype(np.uint8)


def _check_size(image: Image.Image) -> None:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width} × {height} is more than the limit of {MAX_PIXELS:,} pixels")
    if not width * height:
        raise ImageError("no pixels")


def _decode_pixels(image: Image.Image) -> np.ndarray:
    image.load()
    transpose = _find_transpose(image)
    image = _convert_to_srgb(image)
    image = image if transpose is None else image.transpose(transpose)
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, _STRIP_ROWS):  # In one piece, Pillow makes two more copies.
        bottom = min(top + _STRIP_ROWS, image.height)
        pixels[top:bottom] = np.asarray(image.crop((0, top, image.width, bottom)))
    return pixels


def _find_transpose(image: Image.Image) -> Image.Transpose | None:
    """Return the operation that makes the image upright; `None` also if the EXIF is damaged."""
    try:
        return _TRANSPOSE_BY_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # The EXIF parser raises SyntaxError, struct.error, ValueError and others.
        return None


def _convert_to_srgb(image: Image.Image) -> Image.Image:
    transform = find_srgb_transform(image)
    if image.mode == "F":
        image = _convert_array(np.asarray(image))
    elif image.mode.startswith("I"):  # `convert` would clip 16-bit values instead of scaling them.
        grey = np.asarray(image)
        if image.mode != "I" or grey.max() > 255:
            grey = grey.clip(0, 65535).astype(np.uint16)
        if "transparency" in image.info:
            grey = np.where(grey == image.info["transparency"], 65535, grey).astype(np.uint16)
        image = _convert_array(grey)
    if transform is not None:
        image = apply_transform(image, transform)
    if image.has_transparency_data:
        background = Image.new("RGB", image.size, "white")
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        background.paste(image, mask=image)
        return background
    return image if image.mode == "RGB" else image.convert("RGB")
