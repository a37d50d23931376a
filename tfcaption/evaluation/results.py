"""Reading of a results file and of references, paired by image for scoring."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tfcaption.data.captions import read_annotations
from tfcaption.data.records import EMPTY_CAPTION, Annotations, Record
from tfcaption.data.splits.declared import apply_stated_splits
from tfcaption.errors import InputError
from tfcaption.evaluation.matching import Id, check_pairs, format_count, format_ids
from tfcaption.evaluation.reference_index import ID, ReferenceMatcher


@dataclass(frozen=True)
class CaptionSource:
    """A file or directory of captions, with the options of `tfcaption.data.read_captions`."""

    path: str | Path
    encoding: str | None = None
    image_column: str | None = None
    caption_column: str | None = None

    def read_annotations(self) -> list[Annotations]:
        return read_annotations(
            Path(self.path).expanduser(),
            encoding=self.encoding,
            image_column=self.image_column,
            caption_column=self.caption_column,
            extract_images=False,
        )


@dataclass(frozen=True)
class Pairs:
    """The arguments of `score`, with notes on how they were read.

    Attributes:
        image_names: The file name of each image in `references`.
    """

    predictions: dict[Id, str]
    references: dict[Id, tuple[str, ...]]
    image_names: dict[Id, str]
    notes: list[str]


class _Prediction(NamedTuple):
    name: str
    text: str
    record: Record | None


def read_pairs(
    results: CaptionSource,
    references: CaptionSource,
    *,
    split: str | None = None,
    subset: bool = False,
) -> Pairs:
    """Pair each prediction with its image's references.

    Every referenced image needs exactly one prediction. Results that lie within one split of the
    references are paired with that split alone.

    Args:
        results: One caption for each image.
        references: Any number of captions for each image.
        split: Score this split, and omit the predictions for the others.
        subset: Omit the images that have no prediction.

    Raises:
        InputError: If a prediction is missing, extra, repeated or ambiguous.
    """
    result_files = _read_results(results, has_shared_encoding=not references.encoding)
    reference_files = references.read_annotations()
    apply_stated_splits(reference_files, references.encoding)
    notes = [
        *_describe_skipped(result_files, "results", ignored_reason=EMPTY_CAPTION),
        *(note for file in result_files for note in file.notes),
        *_describe_skipped(reference_files, "references"),
    ]
    records = [record for file in reference_files for record in file.records]
    uncaptioned = {r.file_name: r for file in reference_files for r in file.uncaptioned}
    for record in records:
        uncaptioned.pop(record.file_name, None)
    predictions = _match_predictions(result_files, [*records, *uncaptioned.values()], split, notes)

    predicted_splits = {p.record.split for p in predictions if p.record and p.record.captions}
    if split := split or _infer_split(predicted_splits, records):
        records = _select_split(records, split)
        selected = [p for p in predictions if not p.record or p.record.split == split]
        notes.append(f"Scored the {split} split.")
        if omitted_count := len(predictions) - len(selected):
            notes[-1] += f" Omitted {format_count(omitted_count, 'prediction')}."
        predictions = selected

    predicted_ids = [p.record.id if p.record else p.name for p in predictions]
    distinct_ids = set(predicted_ids)
    if subset and (missing := [record.id for record in records if record.id not in distinct_ids]):
        count = format_count(len(missing), "image")
        notes.append(f"Omitted {count} with no prediction: {format_ids(missing)}.")
        records = [record for record in records if record.id in distinct_ids]
    records += [record for record in uncaptioned.values() if record.id in distinct_ids]

    hint = "Use `subset` to score only the images that have one"
    hint += ", or `split` to score one split." if len(predicted_splits) > 1 and not split else "."
    labels = [_format_label(p.record) if p.record else p.name for p in predictions]
    try:
        check_pairs(labels, [_format_label(record) for record in records], hint)
    except InputError as error:
        if len(predicted_ids) >= 2 * len(distinct_ids) > 0:
            notes.append("The results come first, then the references. Are the arguments swapped?")
        raise InputError("\n".join([str(error), *notes])) from None
    check_pairs(predicted_ids, [record.id for record in records])  # Two files may share an id.
    return Pairs(
        {image_id: p.text for image_id, p in zip(predicted_ids, predictions, strict=True)},
        {record.id: record.captions for record in records},
        {record.id: record.file_name for record in records},
        notes,
    )


def _read_results(results: CaptionSource, has_shared_encoding: bool) -> list[Annotations]:
    """Read the results, and prefix the parameters that an error names with `results_`."""
    try:
        return results.read_annotations()
    except InputError as error:
        names = r"\w+_column" if has_shared_encoding else r"\w+_column|encoding"
        parameter = error.parameter and re.sub(rf"^(?={names})", "results_", error.parameter)
        message = re.sub(rf"(?<=`)(?=(?:{names})\b)", "results_", str(error))
        raise type(error)(message, parameter=parameter) from None


def _match_predictions(
    files: list[Annotations], records: list[Record], split: str | None, notes: list[str]
) -> list[_Prediction]:
    texts = [(r.file_name, text) for file in files for r in file.records for text in r.captions]
    empty_names = [record.file_name for file in files for record in file.uncaptioned]
    matcher = ReferenceMatcher(records, [*(name for name, _ in texts), *empty_names], split)
    if matcher.scheme not in (None, ID):
        notes.append(f"The ids in the results were matched by {matcher.scheme}.")
    predictions = [_Prediction(name, text, matcher.find_record(name)) for name, text in texts]
    # An empty prediction is scored as wrong. A row that matches no image, such as a title, is not.
    empty = [_Prediction(name, "", matcher.find_record(name)) for name in empty_names]
    if unmatched := [prediction.name for prediction in empty if not prediction.record]:
        notes.append(
            f"Ignored in the results, with no caption and no references: {format_ids(unmatched)}."
        )
    return predictions + [prediction for prediction in empty if prediction.record]


def _describe_skipped(
    files: list[Annotations], side: str, ignored_reason: str | None = None
) -> Iterator[str]:
    items_by_reason: dict[str, list[str]] = {}
    for skipped in (skipped for file in files for skipped in file.skipped):
        items_by_reason.setdefault(skipped.reason, []).append(skipped.item)
    for reason, items in items_by_reason.items():
        if reason != ignored_reason:
            yield f"Dropped {len(items):,} from the {side} ({reason}), first at {items[0]}."


def _infer_split(predicted_splits: set[str | None], records: list[Record]) -> str | None:
    """Return the split that contains all predictions, if the references have others too."""
    if len(predicted_splits) == 1 and any(r.split not in predicted_splits for r in records):
        return next(iter(predicted_splits))
    return None


def _select_split(records: list[Record], split: str) -> list[Record]:
    if selected := [record for record in records if record.split == split]:
        return selected
    stated = ", ".join(sorted({record.split for record in records if record.split})) or "none"
    raise InputError(
        f"The references have no {split} split (they state: {stated}). "
        "Use `subset` to score the images that have a prediction.",
        parameter="split",
    )


def _format_label(record: Record) -> Id:
    """Name an image in a message. An id such as AI Challenger's hash needs the file name too."""
    if str(record.id) in record.file_name:
        return record.id
    return f"{record.file_name} (id {record.id})"
