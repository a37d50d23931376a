"""Caption a split with a trained run, and score it."""

import argparse
import json

from tfcaption.cli.options import add_metric_options, get_given_options
from tfcaption.cli.runs import (
    add_model_options,
    add_run_data_options,
    load_captioner,
    load_run_dataset,
)

EVALUATE_OPTIONS = (
    *("beam", "length_penalty", "no_repeat"),
    *("unit", "oracle", "protocol", "meteor", "spice", "objects", "clipscore"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", metavar="RUN", nargs="+", help="several runs are evaluated as an ensemble")
    add(
        "--split",
        choices=["val", "test"],
        help="default: val, or every image of other data that has no splits of its own",
    )
    add("--beam", metavar="K", type=int, help="default: the recipe's")
    add("--length-penalty", metavar="X", type=float, help="default: the recipe's")
    add("--no-repeat", metavar="N", type=int, help="never repeat an N-gram")
    add("--oracle", action="store_true", help="take keywords or attributes from the references")
    add(
        "--protocol",
        choices=["own", "similar"],
        help="similar draws the references from similar training images, as Shi 2020 does",
    )
    add("--json", action="store_true", help="print one JSON object")
    add_metric_options(parser)
    add_model_options(parser)
    add_run_data_options(parser)


def execute_command(args: argparse.Namespace) -> None:
    from tfcaption.cli.scores import print_scores
    from tfcaption.outputs.image_scores import check_image_scores_path, write_image_scores

    options = get_given_options(args, *EVALUATE_OPTIONS)
    if args.per_image is not None:
        check_image_scores_path(args.per_image)
        options["per_image"] = True
    data = load_run_dataset(args.runs[0], args)
    captioner = load_captioner(args.runs, args)
    scores = captioner.evaluate(data, args.split, **options)
    if args.per_image is not None:
        write_image_scores(args.per_image, scores.pop("per_image"))
    if args.json:
        print(json.dumps(scores, ensure_ascii=False))
    else:
        subset = "all images" if scores["split"] == "all" else f"{scores['split']} split"
        print_scores(scores, f"{' + '.join(args.runs)} on {data.name}, {subset}")
