"""The built-in synthetic dataset: colored shapes, with exact captions and boxes."""

import math
import random
from collections.abc import Container
from pathlib import Path

from PIL import Image, ImageDraw

from tfcaption.data.dataset import SPLITS, Box, Dataset, Example, select_subset
from tfcaption.data.sources.shape_words import COLORS, SHAPES, format_label, sample_captions
from tfcaption.errors import InputError
from tfcaption.text.language import get_primary_language, normalize_language
from tfcaption.utils.files import get_cache_directory, write_atomically

DEFAULTS = {"train": 800, "val": 100, "test": 100, "seed": 0, "size": 224}
MIN_SIZE = 16

_VERSION = 1  # Part of the cache directory's name. Increment it when the rendering changes.
_SINGLE_OBJECT_FRACTION = 0.15
_OVERSAMPLING = 2
RGB_BY_COLOR = {
    "red": (220, 35, 35),
    "green": (30, 160, 60),
    "blue": (35, 85, 230),
    "yellow": (245, 205, 20),
    "purple": (155, 50, 190),
    "black": (25, 25, 25),
}
_STAR_VERTICES = [
    (radius * math.sin(k * math.pi / 5), -radius * math.cos(k * math.pi / 5))
    for k, radius in enumerate([1, 0.45] * 5)
]
# Each polygon touches all four sides of the unit square.
_POLYGONS: dict[str, list[tuple[float, float]]] = {
    "square": [(0, 0), (1, 0), (1, 1), (0, 1)],
    "triangle": [(0.5, 0), (1, 1), (0, 1)],
    "star": [(0.5 + x / 1.902, (y + 1) / 1.809) for x, y in _STAR_VERTICES],
}


def make_shapes(
    train: int = DEFAULTS["train"],
    val: int = DEFAULTS["val"],
    test: int = DEFAULTS["test"],
    language: str = "en",
    seed: int = DEFAULTS["seed"],
    size: int = DEFAULTS["size"],
) -> Dataset:
    """Generate scenes of one or two colored shapes, each with five captions and true boxes.

    A scene depends only on `seed`, its split and its index. It is rendered once, into the cache.

    Args:
        train: The number of training images.
        val: The number of validation images.
        test: The number of test images.
        language: `en` or `zh`, optionally with a region.
        seed: The random seed.
        size: The width and height of the images, in pixels.
    """
    settings = {"train": train, "val": val, "test": test, "seed": seed, "size": size}
    return generate_shapes(settings, language)


def generate_shapes(
    settings: dict[str, int],
    language: str,
    limit: int | None = None,
    known_ids: Container[str] = (),
) -> Dataset:
    """Implement `make_shapes`, rendering only the scenes that `Dataset.limit` would keep."""
    language = normalize_language(language)
    template_language = get_primary_language(language)
    if template_language not in ("en", "zh"):
        raise InputError(
            f"The shapes dataset has captions for `language=en` and `language=zh` only. "
            f"Received: {language!r}.",
            parameter="language",
        )
    seed, size = settings["seed"], settings["size"]
    if size < MIN_SIZE or any(settings[split] < 0 for split in SPLITS):
        raise InputError(
            f"The shapes dataset requires size >= {MIN_SIZE} and non-negative image counts. "
            f"Received: {settings}."
        )
    directory = get_cache_directory().absolute() / "shapes" / f"v{_VERSION}-seed{seed}-{size}px"
    splits = {}
    try:
        for split in SPLITS:
            names = [f"{split}-{index:05}.jpg" for index in range(settings[split])]
            splits[split] = tuple(
                _generate_example(directory / names[index], template_language, seed, size)
                for index in select_subset(names, limit, known_ids)
            )
    except OSError as error:
        raise InputError(
            f"Cannot write the shapes images to {directory}: {error.strerror or error}. "
            "Set TFCAPTION_CACHE to a writable directory."
        ) from error
    overrides = ",".join(f"{k}={v}" for k, v in settings.items() if v != DEFAULTS[k])
    return Dataset(
        splits,
        name="shapes",
        format="generated",
        language=language,
        notes=("The images are synthetic: scores on them do not apply to photographs.",),
        synthetic=True,
        source={"source": f"shapes:{overrides}" if overrides else "shapes", "language": language},
    )


def parse_shapes_settings(source: str) -> dict[str, int]:
    """Return the settings of a source such as `shapes` or `shapes:train=200,seed=1`."""
    settings = dict(DEFAULTS)
    for pair in filter(None, source.partition(":")[2].split(",")):
        key, _, value = pair.partition("=")
        if key not in DEFAULTS or not value.removeprefix("-").isdecimal():
            raise InputError(
                f"Expected shapes:KEY=NUMBER with a key among {', '.join(DEFAULTS)}. "
                f"Received: {pair!r}."
            )
        settings[key] = int(value)
    return settings


def _generate_example(path: Path, language: str, seed: int, size: int) -> Example:
    rng = random.Random(f"{seed}/{path.stem}")
    count = 1 if rng.random() < _SINGLE_OBJECT_FRACTION else 2
    objects = list(zip(rng.sample([*COLORS], count), rng.sample([*SHAPES], count), strict=True))
    layout = "alone" if count == 1 else rng.choice(["beside", "above"])
    boxes = tuple(
        Box(*_sample_box(rng, layout, index, size), label=format_label(color, shape, language))
        for index, (color, shape) in enumerate(objects)
    )
    background = rng.randint(228, 250)
    if not path.is_file() or not path.stat().st_size:
        with write_atomically(path) as temporary_path:
            render_scene(objects, boxes, background, size).save(temporary_path, quality=92)
    return Example(path.name, path, sample_captions(objects, layout, language, rng), boxes=boxes)


def _sample_box(
    rng: random.Random, layout: str, index: int, size: int
) -> tuple[int, int, int, int]:
    """Return a square (x, y, width, height): near the center if alone, else in half `index`."""
    if layout == "alone":
        side = rng.uniform(0.42, 0.62)
        main_offset = rng.uniform(0.4, 0.6) - side / 2
    else:
        side = rng.uniform(0.33, 0.42)
        main_offset = index / 2 + rng.uniform(0.035, 0.465 - side)
    cross_offset = rng.uniform(0.4, 0.6) - side / 2
    x, y = (cross_offset, main_offset) if layout == "above" else (main_offset, cross_offset)
    return round(x * size), round(y * size), round(side * size), round(side * size)


def render_scene(
    objects: list[tuple[str, str]], boxes: tuple[Box, ...], background: int, size: int
) -> Image.Image:
    """Draw each (color, shape) of `objects` in its box, on the gray level `background`."""
    image = Image.new("RGB", (size * _OVERSAMPLING,) * 2, (background,) * 3)
    canvas = ImageDraw.Draw(image)
    for (color, shape), box in zip(objects, boxes, strict=True):
        x, y, side = box.x * _OVERSAMPLING, box.y * _OVERSAMPLING, box.width * _OVERSAMPLING - 1
        if shape == "circle":
            canvas.ellipse((x, y, x + side, y + side), RGB_BY_COLOR[color])
        else:
            vertices = [(x + u * side, y + v * side) for u, v in _POLYGONS[shape]]
            canvas.polygon(vertices, RGB_BY_COLOR[color])
    return image.reduce(_OVERSAMPLING)
