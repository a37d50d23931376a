"""Conversion to sRGB of images with an embedded ICC profile."""

import io
import itertools
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

# The many variants of the sRGB profile differ from each other by rounding, in 8-bit levels.
_SRGB_TOLERANCE = 2
_MODE_BY_COLOR_SPACE = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}


def find_srgb_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from `image.info["icc_profile"]` to sRGB. No pixel is decoded.

    The result is `None` if there is no profile or it is equivalent to sRGB. As in web browsers, it
    is also `None` if the profile is damaged or describes a different colour space.
    """
    profile = image.info.get("icc_profile")
    if not profile or not isinstance(profile, bytes):
        return None
    if image.mode == "CMYK":
        return _build_transform(profile, "CMYK")
    is_grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
    return _build_transform(profile, "L" if is_grey else "RGB")


def apply_transform(image: Image.Image, transform: ImageCms.ImageCmsTransform) -> Image.Image:
    """Return a new sRGB image, in mode RGBA if `image` has transparency and RGB otherwise."""
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode != transform.input_mode:
        image = image.convert(transform.input_mode)
    converted = transform.apply(image)
    if alpha is not None:
        converted.putalpha(alpha)
    return converted


@lru_cache(maxsize=16)
def _build_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        if _MODE_BY_COLOR_SPACE.get(source.profile.xcolor_space) != mode:
            return None
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError, ValueError:
        return None
    return None if mode != "CMYK" and _is_identity(transform) else transform


def _is_identity(transform: ImageCms.ImageCmsTransform) -> bool:
    colors = np.array([list(itertools.product(range(0, 256, 17), repeat=3))], np.uint8)
    probe = Image.fromarray(colors).convert(transform.input_mode)
    difference = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return bool(np.abs(difference).max() <= _SRGB_TOLERANCE)
