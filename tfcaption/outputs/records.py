"""Captions as JSON-compatible records, which every output format is written from."""

from typing import TYPE_CHECKING, Any

from tfcaption.errors import InputError

if TYPE_CHECKING:
    from tfcaption.inference.caption import Caption

type Record = dict[str, Any]

# The keys under which a record may list other captions of its image.
ALTERNATIVES_KEYS = ("alternatives", "n_best", "candidates")


def create_record(result: Caption | InputError, alternatives_key: str = "alternatives") -> Record:
    """Return the record of a caption, or of the error that prevented it.

    Args:
        result: What `Captioner.stream` yielded for an image.
        alternatives_key: The one of `ALTERNATIVES_KEYS` that receives `Caption.alternatives`.

    Returns:
        `caption` and `score`, with `error` or with `finished`. `confidence`, `keywords` and the
        alternatives are present only if the caption has them.
    """
    if isinstance(result, InputError):
        return {"caption": "", "score": None, "error": str(result)}
    record: Record = {"caption": result.text, "score": result.score}
    if result.confidence is not None:
        record["confidence"] = result.confidence
    record["finished"] = result.finished
    if result.keywords:
        record["keywords"] = list(result.keywords)
    if result.alternatives:
        record[alternatives_key] = [create_record(other) for other in result.alternatives]
    return record


def list_captions(record: Record) -> list[str]:
    """Return the text of a record's caption and of its alternatives; none for an error."""
    alternatives = (other for key in ALTERNATIVES_KEYS for other in record.get(key, ()))
    return [entry["caption"] for entry in (record, *alternatives) if entry["caption"]]
