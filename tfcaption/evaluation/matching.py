"""Validation of the one-to-one pairing of predictions and references by image id."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice

from tfcaption.errors import InputError

type Id = int | str


def format_ids(ids: Collection[object], limit: int = 5) -> str:
    """Format the first `limit` ids, and the count of the others, for a message."""
    remainder = f" and {len(ids) - limit:,} more" if len(ids) > limit else ""
    return ", ".join(map(repr, islice(ids, limit))) + remainder


def format_count(count: int, noun: str) -> str:
    """Format a count with a noun that has a regular plural: "1 image", "2,000 images"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def find_repeated_ids(ids: Iterable[Id]) -> list[str]:
    """Return the ids that occur more than once. `42` and `"42"` are equal."""
    return [image_id for image_id, count in Counter(map(str, ids)).items() if count > 1]


def check_pairs(predicted: Collection[Id], referenced: Collection[Id], hint: str = "") -> None:
    """Require exactly one prediction for each referenced image.

    Args:
        predicted: The image id of each prediction.
        referenced: The image id of each list of references.
        hint: Appended to the message if missing predictions are the only mismatch.

    Raises:
        InputError: With one line for each kind of mismatch: repeated, extra and missing ids.
    """
    predicted_keys, referenced_keys = set(map(str, predicted)), set(map(str, referenced))
    missing = [image_id for image_id in referenced if str(image_id) not in predicted_keys]
    extra = [image_id for image_id in predicted if str(image_id) not in referenced_keys]
    mismatches: dict[str, Collection[Id]] = {
        "Repeated: more than one prediction": find_repeated_ids(predicted),
        "Repeated: more than one list of references": find_repeated_ids(referenced),
        "Extra: a prediction but no references": extra,
        "Missing: no prediction": missing,
    }
    lines = [
        f"{mismatch} for {format_count(len(ids), 'image')}: {format_ids(ids)}."
        for mismatch, ids in mismatches.items()
        if ids
    ]
    if hint and missing and len(lines) == 1:
        lines.append(hint)
    if lines:
        raise InputError("\n".join(["The predictions do not match the references.", *lines]))
