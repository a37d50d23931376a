"""Train a paper's model and score it on the validation split. The same command resumes."""

import argparse
import shlex
from typing import TYPE_CHECKING, Any

import tfcaption
from tfcaption.cli.errors import add_resume_hint
from tfcaption.cli.options import add_data_options, get_data_options, get_given_options
from tfcaption.cli.runs import add_model_options, import_decoder
from tfcaption.cli.startup import import_tensorflow
from tfcaption.errors import InputError
from tfcaption.recipes import RECIPES, recipe

if TYPE_CHECKING:
    from tfcaption.data import Dataset
    from tfcaption.runs.directory import RunDirectory

SAMPLE_COUNT = 5
SETTING_OPTIONS = ("backbone", "features", "epochs", "seed", "dictionary", "sentences")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--paper", metavar="NAME", help=f"{', '.join(RECIPES)} (default: eca, or that of --init)")
    add(
        "--data",
        metavar="SOURCE",
        default="shapes",
        help="a directory, an annotation file, flickr8k, tfds:coco_captions, or shapes, the "
        "synthetic default",
    )
    add("--out", metavar="RUN", help="the run directory (default: runs/NAME)")
    add(
        "--backbone",
        metavar="NAME",
        help="resnet50, vgg16, dinov2-small, siglip2-base, a keras.applications name, a "
        "keras-hub preset or a .keras file",
    )
    add("--epochs", metavar="N", type=int, help="default: the paper's, or more for a small dataset")
    add("--seed", metavar="N", type=int, help="default: 0")
    add("--dictionary", metavar="FILE", help="a jieba user dictionary; the run keeps a copy")
    add("--sentences", metavar="FILE", help="for capdec: text without images, a sentence a line")
    add("--init", metavar="RUN", help="start from a trained run, and add the data's new words")
    add(
        "--set",
        metavar="KEY=VALUE",
        nargs="+",
        action="extend",
        default=[],
        help="change any setting that `tfcaption papers NAME` lists",
    )
    add_model_options(parser)
    add_data_options(parser)


def execute_command(args: argparse.Namespace) -> None:
    from tfcaption.runs.directory import RunDirectory

    settings = _parse_settings(args)
    # Validate the settings and the data before TensorFlow takes its seconds to load.
    parent = RunDirectory.open(args.init).read_metadata().recipe if args.init else None
    if parent and (args.paper or parent.paper).lower() == parent.paper.lower():
        parent.change(**settings)
    else:
        recipe(args.paper or "eca").change(**settings)
    data = tfcaption.load_dataset(args.data, **get_data_options(args))
    import_tensorflow(args.verbose)
    decoder = import_decoder(args.decoder)
    with add_resume_hint():
        captioner = tfcaption.train(
            args.paper, data, args.out, init=args.init, decoder=decoder, **settings
        )
    if captioner.run is None:  # A worker other than the chief has no run directory.
        return
    _print_results(captioner.run, captioner.recipe.paper, data)
    next_command = ["tfcaption", "caption", "IMAGE", "--model", str(captioner.run.path)]
    if args.decoder:
        next_command += ["--decoder", args.decoder]
    print(f"\nNext: {shlex.join(next_command)}")


def _parse_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Return the recipe settings from `--set` and from the flags that stand for one."""
    if args.epochs is not None and args.epochs < 1:
        raise InputError(f"--epochs must be 1 or more. Received: {args.epochs}")
    flag_settings, settings = get_given_options(args, *SETTING_OPTIONS), {}
    for assignment in args.set:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"--set takes KEY=VALUE. Received: {assignment!r}")
        name = key.strip().replace("-", "_")
        if name in flag_settings:
            raise InputError(f"Both --{name} and --set {assignment} were given. Remove one.")
        settings[name] = value.strip()
    return settings | flag_settings


def _print_results(run: RunDirectory, paper: str, data: Dataset) -> None:
    """Print the validation scores, and a few captions beside their references."""
    from tfcaption.cli.scores import print_scores

    scores = run.read_metrics().get("val")
    if scores is None:
        raise InputError(f"The run is trained, but its scores could not be saved in {run.path}.")
    print_scores(scores, f"{paper} on {data.name}, validation split")
    print()
    predictions = run.read_predictions("val")
    examples = [example for example in data.splits["val"] if example.id in predictions]
    for example in examples[:: max(len(examples) // SAMPLE_COUNT, 1)][:SAMPLE_COUNT]:
        print(f"{example.image.name}: {predictions[example.id]}")
        print(f"  reference: {example.captions[0]}")
