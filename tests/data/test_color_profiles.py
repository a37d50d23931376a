import struct

import numpy as np
import pytest
from PIL import Image, ImageCms
from sample_files import encode_image

from tfcaption.data import read_image
from tfcaption.data.images import needs_color_conversion

# Primaries as the columns of an RGB-to-XYZ matrix, adapted to D50.
SRGB = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])
ADOBE_RGB = np.array([[0.6097, 0.2053, 0.1492], [0.3111, 0.6257, 0.0632], [0.0195, 0.0609, 0.7446]])
D50 = (0.9642, 1.0, 0.8249)
COLOR = (60, 160, 90)


def pack_xyz(values):
    return struct.pack(">3i", *(round(value * 65536) for value in values))


def create_profile(gamma, primaries=None):
    """Return a version 2 display profile: RGB with `primaries`, else grey."""
    curve = b"curv" + struct.pack(">4xIH2x", 1, round(gamma * 256))
    tags = {b"wtpt": b"XYZ \0\0\0\0" + pack_xyz(D50)}
    if primaries is None:
        tags[b"kTRC"] = curve
    else:
        for channel, column in zip((b"r", b"g", b"b"), primaries.T, strict=True):
            tags |= {channel + b"XYZ": b"XYZ \0\0\0\0" + pack_xyz(column), channel + b"TRC": curve}
    offset, table = 132 + 12 * len(tags), struct.pack(">I", len(tags))
    for signature, content in tags.items():
        table += signature + struct.pack(">II", offset, len(content))
        offset += len(content)
    space = b"GRAY" if primaries is None else b"RGB "
    header = struct.pack(">I4xI4s4s4s12x4s28x", offset, 2 << 24, b"mntr", space, b"XYZ ", b"acsp")
    return (header + pack_xyz(D50)).ljust(128, b"\0") + table + b"".join(tags.values())


def encode_srgb(linear):
    return 255 * (1.055 * linear ** (1 / 2.4) - 0.055)


def convert_adobe_rgb(color):
    return encode_srgb(np.linalg.solve(SRGB, ADOBE_RGB @ (np.array(color) / 255) ** 2.2))


@pytest.mark.parametrize(
    ("mode", "format"), [("RGB", "JPEG"), ("RGB", "TIFF"), ("RGB", "WEBP"), ("P", "PNG")]
)
def test_rgb_profile_is_applied(mode, format):
    color = (120, 160, 90)
    image = Image.new("RGB", (8, 8), color).convert(mode, palette=Image.Palette.ADAPTIVE)
    content = encode_image(image, format, quality=100, icc_profile=create_profile(2.2, ADOBE_RGB))
    expected = convert_adobe_rgb(color)
    assert np.abs(expected - color).max() > 15
    assert read_image(content)[0, 0] == pytest.approx(expected, abs=3)
    assert needs_color_conversion(content)


def test_profile_is_applied_before_compositing():
    image = Image.new("RGBA", (2, 2), (120, 160, 90, 153))
    image.info["icc_profile"] = create_profile(2.2, ADOBE_RGB)
    expected = 0.6 * convert_adobe_rgb((120, 160, 90)) + 0.4 * 255
    assert read_image(image)[0, 0] == pytest.approx(expected, abs=2)
    assert image.getpixel((0, 0)) == (120, 160, 90, 153)


@pytest.mark.parametrize(("mode", "value"), [("L", 60), ("LA", (60, 255)), ("I;16", 60 * 257)])
def test_grey_profile_is_applied(mode, value):
    content = encode_image(Image.new(mode, (2, 2), value), icc_profile=create_profile(1.0))
    assert read_image(content)[0, 0] == pytest.approx([encode_srgb(60 / 255)] * 3, abs=2)


@pytest.mark.parametrize(
    "profile",
    [
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        b"not a profile",
        create_profile(2.2, ADOBE_RGB)[:150],
        create_profile(1.0),
    ],
    ids=["srgb", "invalid", "truncated", "other colour space"],
)
def test_srgb_and_unusable_profiles_change_nothing(profile):
    content = encode_image(Image.new("RGB", (2, 2), COLOR), "TIFF", icc_profile=profile)
    assert (read_image(content) == COLOR).all()
    assert not needs_color_conversion(content)
