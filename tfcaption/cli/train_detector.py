"""Train the Faster R-CNN on boxes in COCO's format."""

import argparse
import json

from tfcaption.cli.options import get_given_options
from tfcaption.cli.startup import import_tensorflow

TRAINING_OPTIONS = (
    *("val", "backbone", "epochs", "proposals"),
    *("head_images", "limit", "seed", "encoding"),
)
METRIC_LABELS = {"AP": "AP", "AP50": "AP50", "recall": "Recall of the 10 best boxes"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", metavar="INSTANCES.json", required=True, help="COCO instances to train on")
    add("--images", metavar="DIR", required=True, help="the image directory")
    add("--out", metavar="DIR", required=True, help="the output directory of the detector")
    add("--val", metavar="INSTANCES.json", help="for validation (default: a tenth of --data)")
    add("--backbone", metavar="NAME", help="a VGG classifier preset (default: vgg16)")
    add("--epochs", metavar="N", type=int, help="default: 3, or more for a small dataset")
    add("--proposals", metavar="N", type=int, help="per image, in validation (default: 16)")
    add("--head-images", metavar="N", type=int, help="to train the heads on (default: 2000)")
    add("--limit", metavar="N", type=int, help="keep N images of each file")
    add("--seed", metavar="N", type=int, help="default: 0")
    add("--encoding", metavar="NAME", help="of the annotations, such as gb18030 (default: UTF-8)")
    add("--json", action="store_true", help="print one JSON object")


def execute_command(args: argparse.Namespace) -> None:
    import_tensorflow(args.verbose)
    from tfcaption.training.detector import train_detector

    options = get_given_options(args, *TRAINING_OPTIONS)
    report = train_detector(args.data, args.images, args.out, **options)
    if args.json:
        print(json.dumps(report))
        return
    print(f"Validation: {report['images']:,} images, {report['proposals']} proposals each.")
    for name, label in METRIC_LABELS.items():
        print(f"{label}: " + ("-" if report[name] is None else f"{100 * report[name]:.1f}"))
