"""Score any system's captions against references."""

import argparse
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tfcaption.cli.errors import replace_parameters
from tfcaption.cli.options import add_metric_options
from tfcaption.cli.startup import import_tensorflow
from tfcaption.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", metavar="RESULTS", help="a caption per image: COCO results, JSON Lines, a table")
    add("references", metavar="REFERENCES", help="an annotation file; the images are not needed")
    add("--json", action="store_true", help="print one JSON object, on pycocoevalcap's scale")
    add("--split", choices=["train", "val", "test"], help="score this split of the references")
    add("--subset", action="store_true", help="omit the images that have no prediction")
    add("--language", metavar="CODE", help="a BCP 47 code (default: detected from the references)")
    add("--dictionary", metavar="FILE", help="a jieba user dictionary, in UTF-8")
    add("--images", metavar="DIR", help="the image directory, for --clipscore")
    add_metric_options(parser)

    add = parser.add_argument_group("reading the files").add_argument
    add("--encoding", metavar="NAME", help="of both files, such as gb18030 (default: UTF-8)")
    add("--results-encoding", metavar="NAME", help="of the results, if it differs")
    for prefix, side in ("", "references"), ("results-", "results"):
        for role in "image", "caption":
            add(f"--{prefix}{role}-column", metavar="NAME", help=f"in a table of {side}")


def execute_command(args: argparse.Namespace) -> None:
    from tfcaption.cli.scores import print_scores
    from tfcaption.evaluation import METRICS, score
    from tfcaption.evaluation.results import CaptionSource, read_pairs
    from tfcaption.outputs.image_scores import check_image_scores_path, write_image_scores
    from tfcaption.text import Tokenizer, detect_language, read_dictionary

    if args.clipscore != (args.images is not None):
        raise InputError("--clipscore and --images require each other.")
    if args.per_image is not None:
        check_image_scores_path(args.per_image)
    dictionary = read_dictionary(args.dictionary) if args.dictionary else ()
    pairs = read_pairs(
        CaptionSource(
            args.results,
            args.results_encoding or args.encoding,
            args.results_image_column,
            args.results_caption_column,
        ),
        CaptionSource(args.references, args.encoding, args.image_column, args.caption_column),
        split=args.split,
        subset=args.subset,
    )
    references = (text for texts in pairs.references.values() for text in texts)
    metrics = [name for name in METRICS if name != "METEOR" or args.meteor]
    scores = score(
        pairs.predictions,
        pairs.references,
        tokenizer=Tokenizer(args.language or detect_language(references), dictionary),
        unit=args.unit,
        metrics=[*metrics, "SPICE"] if args.spice else metrics,
        objects=args.objects,
        image_names=pairs.image_names,
    )
    if args.clipscore:
        images = _find_image_files(args.images, {x: pairs.image_names[x] for x in scores.ids})
        import_tensorflow(args.verbose)
        from tfcaption.inference.clip_score import add_clip_score

        scores = add_clip_score(scores, images)
    if args.per_image is not None:
        write_image_scores(args.per_image, scores.list_per_image_rows())
    notes = [replace_parameters(note, args.parser) for note in (*pairs.notes, *scores.notes)]
    result = replace(scores, notes=notes).as_dict()
    if args.json:
        print(json.dumps(result))
    else:
        print_scores(result)


def _find_image_files[Key](directory: str, names: Mapping[Key, str]) -> dict[Key, Path]:
    """Return the one file in `directory` that each name matches."""
    from tfcaption.data import find_images
    from tfcaption.data.image_index import PathIndex

    index = PathIndex((x.as_posix(), x) for x in find_images([Path(directory).expanduser()]))
    files = {}
    for key, name in names.items():
        if len(matches := index.find(name)) != 1:
            raise InputError(f"--images must have one file named {name}. Found: {len(matches)}.")
        files[key] = matches[0]
    return files
