"""Access to nested JSON objects by dotted path."""

from collections.abc import Iterator
from typing import Any

# VizWiz's and Label Studio's marks on annotations that their own tools exclude.
REJECTION_FLAGS = ("is_rejected", "is_precanned", "was_cancelled")
PROMPT_SPEAKERS = frozenset(["human", "user", "system"])

_TRUE_VALUES = (True, "1", "true", "True", "TRUE")


def find_rejection_flag(item: dict) -> str | None:
    """Return the first of `REJECTION_FLAGS` that is true in `item`, or `None`."""
    for flag in REJECTION_FLAGS:
        if flag in item and item[flag] in _TRUE_VALUES:
            return flag
    return None


def is_object_list(value: Any) -> bool:
    """Return whether `value` is a list whose first item is an object."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def get_values(value: Any, path: str) -> list[Any]:
    """Return the values at a dotted path.

    An integer component indexes a list, and any other applies to each of its items, so both
    `turns.1.text` and `turns.text` are valid. A final list is expanded to its items.
    """
    if isinstance(value, dict) and path in value:  # The key itself may contain dots.
        return _expand_lists([value[path]])
    values = [value]
    for key in path.split("."):
        if key.isdecimal() and len(key) < 10 and any(isinstance(item, list) for item in values):
            index = int(key)
            values = [item[index] for item in values if isinstance(item, list) and item[index:]]
        else:
            objects = (item for item in _expand_lists(values) if isinstance(item, dict))
            values = [
                item[key] for item in objects if key in item and not find_rejection_flag(item)
            ]
    return _expand_lists(values)


def flatten_object(item: dict) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Split an object into its own fields and the strings nested below it.

    Returns:
        The fields that are not objects, and the nested strings by dotted path. A list adds nothing
        to a path, except that the turns of a conversation add their speaker.
    """
    fields, nested = {}, dict[str, list[str]]()
    for key, value in item.items():
        if isinstance(value, dict) or is_object_list(value):
            for path, text in _iterate_strings(value, key):
                nested.setdefault(path, []).append(text)
        else:
            fields[key] = value
    return fields, nested


def _expand_lists(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _iterate_strings(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict) and not find_rejection_flag(value):
        for key, child in value.items():
            yield from _iterate_strings(child, f"{path}.{key}")
    elif isinstance(value, list):
        speakers = set()
        for child in value:
            if not (turn := _parse_turn(child)):
                yield from _iterate_strings(child, path)
            elif turn[0] not in speakers:  # Later turns answer follow-up questions.
                speakers.add(turn[0])
                yield from _iterate_strings(turn[1], f"{path}.{turn[0]}")


def _parse_turn(item: Any) -> tuple[str, Any] | None:
    """Return the speaker and content of a conversation turn in LLaVA's or the chat format."""
    if isinstance(item, dict):
        for speaker_key, content_key in ("from", "value"), ("role", "content"):
            if isinstance(item.get(speaker_key), str) and content_key in item:
                return item[speaker_key].lower(), item[content_key]
    return None
