"""Caption images. The exit status is 2 if any image failed; the others are still captioned."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfcaption.cli.errors import add_resume_hint, replace_parameters
from tfcaption.cli.options import WORD_LIST, get_given_options, parse_output_path
from tfcaption.cli.runs import add_model_options, load_captioner
from tfcaption.errors import InputError
from tfcaption.runs.presets import DEFAULT_PRESET, PRESET_NAMES

if TYPE_CHECKING:
    from tfcaption.outputs.records import Record

LOW_CONFIDENCE = 0.5
SAMPLING_OPTIONS = ("temperature", "top_k", "top_p")
STREAM_OPTIONS = (
    *("keywords", "candidates", "require", "ban", "prefix", "boxes", "beam", "n_best", "diverse"),
    *("length_penalty", "no_repeat", "min_words", "max_words", "seed", *SAMPLING_OPTIONS),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", metavar="IMAGE|DIR", nargs="+")
    add(
        "--model",
        metavar="RUN|PRESET",
        action="append",
        help=f"a run directory, or one of {', '.join(PRESET_NAMES)} (default: {DEFAULT_PRESET}); "
        "repeat it for an ensemble",
    )
    add("--boxes", metavar="FILE", help="your own detector's boxes, as COCO results JSON")
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print a line of JSON for each caption")
    add("--out", metavar="FILE", type=parse_output_path, help="write a .csv, .jsonl or .xlsx table")
    add("--sidecar", action="store_true", help="write a .txt file beside each image")
    add("--overwrite", action="store_true", help="replace an existing table or sidecar")
    add("--plot", metavar="DIR", type=parse_output_path, help="write the attention figures to DIR")
    add = parser.add_argument_group("steering").add_argument
    add("--keywords", **WORD_LIST, help="steer a keyword model")
    add("--keywords-file", metavar="TABLE", help="each image's keywords, from a CSV, TSV or xlsx")
    add("--encoding", metavar="NAME", help="of that table (default: UTF-8)")
    add("--require", **WORD_LIST, help="words that the caption must contain")
    add("--ban", **WORD_LIST, help="words that it must not contain")
    add("--prefix", metavar="TEXT", help="the words that it starts with")
    add = parser.add_argument_group("alternatives").add_argument
    add("--diverse", metavar="N", type=int, help="N captions that differ from each other")
    add("--n-best", metavar="N", type=int, help="the N captions with the highest scores")
    add("--candidates", action="store_true", help="each retrieved keyword set, with its caption")
    add = parser.add_argument_group("decoding (default: the recipe's)").add_argument
    add("--beam", metavar="K", type=int, help="the beam width; 1 is greedy")
    add("--length-penalty", metavar="X", type=float, help="rank by log p / length^X")
    add("--no-repeat", metavar="N", type=int, help="never repeat an N-gram")
    add("--min-words", metavar="N", type=int, help="the minimum caption length")
    add("--max-words", metavar="N", type=int, help="the maximum caption length")
    add("--temperature", metavar="X", type=float, help="sample instead of searching")
    add("--top-k", metavar="K", type=int, help="sample from the K most probable words")
    add("--top-p", metavar="P", type=float, help="sample from the top P of the probability mass")
    add("--seed", metavar="N", type=int, help="for sampling (default: 0)")
    add_model_options(parser)


def execute_command(args: argparse.Namespace) -> None:
    from tfcaption.data import find_images
    from tfcaption.outputs.figures import FigureWriter
    from tfcaption.outputs.job import CaptionJob

    _check_options(args)
    options, models = _read_stream_options(args), args.model or [DEFAULT_PRESET]
    paths, job = find_images(args.paths), None
    if args.out is not None or args.sidecar:
        job = CaptionJob(paths, out=args.out, sidecar=args.sidecar, overwrite=args.overwrite)
        paths = job.paths
    figures = None if args.plot is None else FigureWriter(paths, args.plot)

    def generate_records(start: int) -> Iterator[tuple[Path, Record]]:
        from tfcaption.data import Skipped, log_skipped
        from tfcaption.outputs.records import create_record

        results = load_captioner(models, args).stream(paths, start=start, **options)
        for image, result in results:
            path, record = Path(str(image)), create_record(result, _get_alternatives_key(args))
            if isinstance(result, InputError):
                log_skipped([Skipped(str(path), str(result))])
                record["error"] = replace_parameters(record["error"], args.parser)
            else:
                if args.json:
                    print(json.dumps({"image": str(path)} | record, ensure_ascii=False))
                elif job is None:
                    _print_record(record, f"{path}\t" if len(paths) > 1 else "", args)
                if figures is not None:
                    figures.save_figures(path, result)
            yield path, record

    if job is None:
        failed_count = len({path for path, record in generate_records(0) if "error" in record})
    else:
        with add_resume_hint():
            failed_count = job.write_outputs(generate_records, _hash_job(models, options, args))
        if args.out is not None and not args.json:
            print(args.out)
    if failed_count:
        raise InputError(f"{failed_count:,} of {len(paths):,} images could not be captioned.")


def _check_options(args: argparse.Namespace) -> None:
    """Refuse an option that would have no effect, or an output that is also an input."""
    if args.keywords and args.keywords_file:
        raise InputError("Give --keywords or --keywords-file, not both.")
    if args.encoding is not None and args.keywords_file is None:
        raise InputError("--encoding is the encoding of --keywords-file, which was not given.")
    if args.overwrite and args.out is None and not args.sidecar:
        raise InputError("--overwrite applies to --out and --sidecar, and neither was given.")
    if args.seed is not None and not get_given_options(args, *SAMPLING_OPTIONS):
        raise InputError("--seed applies to sampling: add --temperature, --top-k or --top-p.")
    if args.out is not None and args.out.exists():
        for path in filter(None, (args.keywords_file, args.boxes)):
            if Path(path).exists() and Path(path).samefile(args.out):
                raise InputError(f"--out {args.out} is also an input. Choose another file name.")


def _read_stream_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `Captioner.stream`."""
    from tfcaption.data import read_keyword_table

    options = get_given_options(args, *STREAM_OPTIONS)
    if args.keywords_file is not None:
        options["keywords"] = read_keyword_table(args.keywords_file, encoding=args.encoding)
    return options


def _hash_job(models: Sequence[str], options: dict[str, Any], args: argparse.Namespace) -> str:
    """Return a hash of everything but the images that determines the output."""
    import tfcaption
    from tfcaption.runs.directory import RunDirectory
    from tfcaption.utils.hashing import hash_file, hash_values

    files = [
        RunDirectory.open(model).path / name
        for model in models
        for name in ("run.json", "weights.npz")
    ]
    if args.boxes is not None:
        files.append(Path(args.boxes))
    flags = get_given_options(args, "decoder", "features", "plot")
    return hash_values(tfcaption.__version__, options, flags, *map(hash_file, files))


def _get_alternatives_key(args: argparse.Namespace) -> str:
    if args.candidates:
        return "candidates"
    return "n_best" if args.diverse is None else "alternatives"


def _print_record(record: Record, label: str, args: argparse.Namespace) -> None:
    def format_caption(entry: Record) -> str:
        text = entry["caption"] + ("" if entry["finished"] else " [unfinished]")
        if (confidence := entry.get("confidence", 1)) < LOW_CONFIDENCE:
            text += f" [check: confidence {confidence:.2f}]"
        return text

    print(label + format_caption(record))
    for alternative in record.get(_get_alternatives_key(args), ()):
        keywords = f"[{' '.join(alternative['keywords'])}] " if "keywords" in alternative else ""
        print(f"  {alternative['score']:6.2f}  {keywords}{format_caption(alternative)}")
