"""What each benchmark compares. The work is done in other processes, one at a time."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tfcaption
from benchmarks.measure import measure_baseline, measure_seconds, run_command, run_in_subprocess
from tfcaption.recipes import RECIPES, Recipe
from tfcaption.runs.directory import RunDirectory
from tfcaption.utils.files import write_json

# Regions and channels, and how many images take a few seconds to extract.
SHAPES = {
    "resnet50": (49, 2048),
    "vgg16": (196, 512),
    "dinov2-small": (64, 384),
    "siglip2-base": (196, 768),
}
NUM_IMAGES = {"resnet50": 96, "vgg16": 32, "dinov2-small": 48}
MATCHED = ("eca", "soft")
LOAD_BACKBONE = """
import sys
from tfcaption.features.backbones import load_backbone
load_backbone(sys.argv[1])
"""


@dataclass(frozen=True)
class Row:
    """Our figure, and that of the baseline named by `baseline_name`, in the same unit."""

    case: str
    unit: str
    value: float
    baseline: float | None = None
    baseline_name: str = ""

    @property
    def ratio(self) -> float | None:
        return self.value / self.baseline if self.baseline else None


def benchmark_training(args: Namespace) -> Iterator[Row]:
    """eca and soft at the baseline's widths, batch and vocabulary, beside --baseline"""
    for paper in MATCHED:
        recipe, shape, case = _match_baseline(paper)
        value, baseline = (
            run_in_subprocess("training.measure_on_data", recipe, shape, args.data),
            None,
        )
        if args.baseline:
            baseline = measure_baseline(
                value["precision"], args.torch, args.baseline, *_format_shape_flags(shape)
            )
        yield from _create_training_rows(case, value, baseline)


def benchmark_kernels(args: Namespace) -> Iterator[Row]:
    """a training step of eca and of soft without each hand-made kernel, beside one with all"""
    for paper in MATCHED:
        recipe = RECIPES[paper]
        times = run_in_subprocess(
            "kernels.measure_kernels", recipe, SHAPES[recipe.backbone], args.data
        )
        baseline = times.pop("")
        for name, seconds in times.items():
            yield Row(f"{paper} without {name}", "ms", 1e3 * seconds, 1e3 * baseline, "all kernels")


def benchmark_papers(args: Namespace) -> Iterator[Row]:
    """training of each other paper, at its own recipe"""
    for paper, recipe in RECIPES.items():
        if paper not in MATCHED:
            value = run_in_subprocess(
                "training.measure_on_data", recipe, SHAPES[recipe.backbone], args.data
            )
            yield from _create_training_rows(paper, value)


def benchmark_search(args: Namespace) -> Iterator[Row]:
    """beam 3 for all 20 steps, from cached features, beside --peer"""
    for paper in MATCHED:
        recipe, shape, case = _match_baseline(paper)
        value = run_in_subprocess("search.measure_rate", recipe, shape, 256)
        baseline = (
            measure_baseline("float32", args.torch, args.peer, *_format_shape_flags(shape))
            if args.peer
            else None
        )
        yield Row(case, "images/s", value, baseline, "peer")


def benchmark_extraction(args: Namespace) -> Iterator[Row]:
    """each backbone, from JPEG files to an empty cache; ResNet-50 beside timm, with --torch"""
    for name in [args.backbone] if args.backbone else NUM_IMAGES:
        images = _list_images(args, NUM_IMAGES.get(name, 48))
        (value, precision), baseline = (
            run_in_subprocess("vision.measure_extraction", name, images),
            None,
        )
        if name == "resnet50" and args.torch:
            script = Path(__file__).with_name("timm_extraction.py")
            baseline = measure_baseline(precision, args.torch, script, *images)
        yield Row(f"{name}, {precision}", "images/s", value, baseline, "timm")


def benchmark_detector(args: Namespace) -> Iterator[Row]:
    """Faster R-CNN from cached grids and from pixels, beside its backbone"""
    recipe: Any = RECIPES["adaptive"]
    sizes, images = (1, 8), _list_images(args, 8)
    heads = run_in_subprocess(
        "vision.measure_detector", recipe.backbone, args.detector, recipe.proposals, images, sizes
    )
    trunks = run_in_subprocess("vision.measure_backbone", recipe.backbone, images, sizes)
    for n, head, trunk in zip(sizes, heads, trunks, strict=True):
        yield Row(f"from grids, batch {n}", "images/s", n / head)
        yield Row(f"from pixels, batch {n}", "images/s", n / (head + trunk), n / trunk, "backbone")


def benchmark_serving(args: Namespace) -> Iterator[Row]:
    """the SavedModel and Captioner.caption of --run, warm, beside its backbone"""
    sizes, images, backbone = (1, 32), _list_images(args, 32), _read_backbone_name(args)
    with tempfile.TemporaryDirectory() as directory:
        python, exported = run_in_subprocess(
            "serving.measure_captioner", args.run, images, sizes, directory
        )
        saved = run_in_subprocess("serving.measure_saved_model", exported, images, sizes)
    alone = run_in_subprocess("vision.measure_backbone", backbone, images, sizes)
    for name, times in ("SavedModel", saved), ("Captioner.caption", python):
        for size, value, baseline in zip(sizes, times, alone, strict=True):
            yield Row(f"{name}, batch {size}", "ms", 1e3 * value, 1e3 * baseline, "backbone")


def benchmark_startup(args: Namespace) -> Iterator[Row]:
    """commands from a cold process; caption beside loading its backbone"""

    def time_python(*arguments: object, repeats: int = 3) -> float:
        return measure_seconds(
            lambda: run_command(sys.executable, *arguments), repeats, warm_up=False
        )

    for command in "--help", "papers":
        yield Row(f"tfcaption {command}", "s", time_python("-m", "tfcaption", command))
    examples = tfcaption.load_dataset(args.data).splits["train"][:1000]
    references = [{"image_id": i, "caption": x} for i, e in enumerate(examples) for x in e.captions]
    results = [{"image_id": i, "caption": e.captions[0]} for i, e in enumerate(examples[::-1])]
    with tempfile.TemporaryDirectory() as directory:
        files = Path(directory, "results.json"), Path(directory, "references.json")
        write_json(files[0], results)
        images = [{"id": i, "file_name": e.image.name} for i, e in enumerate(examples)]
        write_json(files[1], {"images": images, "annotations": references})
        value = time_python("-m", "tfcaption", "score", *files, "--no-meteor")
    yield Row(f"tfcaption score --no-meteor, {len(examples):,} images", "s", value)
    value = time_python(
        "-m", "tfcaption", "caption", examples[0].image, "--model", args.run, repeats=1
    )
    baseline = time_python("-c", LOAD_BACKBONE, _read_backbone_name(args), repeats=1)
    yield Row("tfcaption caption, one photo", "s", value, baseline, "backbone")


def benchmark_scale(args: Namespace) -> Iterator[Row]:
    """eca on 80,000 images beside 8,000: 10,000 words, and features from 256 distinct files"""
    recipe = RECIPES["eca"]
    large, small = (
        run_in_subprocess(
            "training.measure_at_scale", recipe, SHAPES[recipe.backbone], images, 10_000
        )
        for images in (80_000, 8_000)
    )
    case, baseline_name = "80,000 images over 256 files", "8,000 images"
    yield Row(case, "ms/caption", 1e3 / large["rate"], 1e3 / small["rate"], baseline_name)
    yield Row(case, "peak GB", large["memory"] / 1e9, small["memory"] / 1e9, baseline_name)


def benchmark_reward(args: Namespace) -> Iterator[Row]:
    """the self-critical reward, beside pycocoevalcap"""
    for images in 16, 256:
        value, baseline = (
            run_in_subprocess("reward.measure_rate", args.data, images, side)
            for side in (True, False)
        )
        yield Row(f"{images} images × 5 samples", "samples/s", value, baseline, "pycocoevalcap")


BENCHMARKS = {
    name.removeprefix("benchmark_"): function
    for name, function in list(globals().items())
    if name.startswith("benchmark_")
}


def _match_baseline(paper: str) -> tuple[Recipe, tuple[int, int], str]:
    """The paper at the baseline's sizes, the shape of its features, and a name for the case."""
    widths = dict.fromkeys(("units", "embedding", "feature_units", "attention_units"), 512)
    recipe = tfcaption.recipe(paper, **widths, batch_images=16, min_count=5, max_words=21)
    regions, channels = shape = SHAPES[recipe.backbone]
    return recipe, shape, f"{paper} {regions} × {channels}"


def _format_shape_flags(shape: tuple[int, int]) -> tuple[object, ...]:
    return "--regions", shape[0], "--channels", shape[1]


def _create_training_rows(
    case: str, value: dict[str, Any], baseline: float | None = None
) -> Iterator[Row]:
    description = f"{case}, {value['num_words']:,} words, {value['precision']}"
    yield Row(description, "captions/s", value["rate"], baseline, "PyTorch")
    reached, peak = value["rate"] * value["flops"] / 1e9, value["peak"] / 1e9
    yield Row(
        f"{case}, {value['flops'] / 1e6:.0f} MFLOP a caption", "GFLOP/s", reached, peak, "peak"
    )


def _list_images(args: Namespace, count: int) -> list[Path]:
    examples = tfcaption.load_dataset(args.data).splits["train"][:count]
    if len(examples) < count:
        raise tfcaption.InputError(f"Expected {count} training images. Received: {len(examples)}")
    return [example.image for example in examples]


def _read_backbone_name(args: Namespace) -> str:
    return RunDirectory.open(args.run).read_metadata().recipe.backbone
