"""CHAIR (Rohrbach et al., 2018): how often captions mention objects that the image lacks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from tfcaption.errors import InputError
from tfcaption.evaluation.chair_synonyms import (
    MODIFIERS,
    NON_OBJECT_PHRASES,
    SYNONYMS,
    WORDS_AFTER_FRUIT,
)
from tfcaption.evaluation.matching import Id
from tfcaption.text import Tokenizer, is_same_language

MAX_PHRASE_LENGTH = 3

type Phrase = tuple[str, ...]


@dataclass(frozen=True)
class ChairScores:
    """CHAIR of a set of captions. Lower is better.

    Attributes:
        values: `CHAIR_s`, the fraction of captions with an invented object, and `CHAIR_i`, the
            fraction of object mentions that are invented (0 if nothing is mentioned).
        invented_objects: The distinct invented classes of each image, in order of mention.
        mention_count: The number of object mentions in all captions.
    """

    values: dict[str, float]
    invented_objects: dict[Id, tuple[str, ...]]
    mention_count: int


def compute_chair(
    predictions: Mapping[Id, str],
    references: Mapping[Id, Sequence[str]],
    objects: Mapping[Id, Collection[str]],
    tokenizer: Tokenizer,
    classes: Collection[str] = SYNONYMS.keys(),
) -> ChairScores:
    """Count the mentioned COCO classes that neither an image's objects nor its references have.

    Args:
        predictions: One raw caption for each image id. There must be at least one.
        references: Raw references, under the same ids.
        objects: The names of the COCO classes annotated in each image, under the same ids.
        tokenizer: An English tokenizer.
        classes: The classes that were annotated. Mentions of other classes are ignored.
    """
    if not is_same_language(tokenizer.language, "en"):
        raise InputError(
            "`objects` needs English captions, because CHAIR's synonym list is English. "
            f"Received: language={tokenizer.language!r}.",
            parameter="objects",
        )

    def list_mentions(text: str) -> list[str]:
        mentions = find_mentions(tokenizer.tokenize_for_scoring(text, "word"))
        return [name for name in mentions if name in classes]

    invented_objects = {}
    mention_count = invented_count = 0
    for image_id, caption in predictions.items():
        present = set(objects[image_id]).union(*map(list_mentions, references[image_id]))
        mentions = list_mentions(caption)
        invented = [name for name in mentions if name not in present]
        invented_objects[image_id] = tuple(dict.fromkeys(invented))
        mention_count += len(mentions)
        invented_count += len(invented)
    values = {
        "CHAIR_s": sum(map(bool, invented_objects.values())) / len(predictions),
        "CHAIR_i": invented_count / max(mention_count, 1),
    }
    return ChairScores(values, invented_objects, mention_count)


def find_mentions(tokens: Sequence[str]) -> Iterator[str]:
    """Yield the COCO class of each object mention in the lower-cased `tokens`."""
    words = tuple(word for token in tokens for word in token.split("-"))
    class_by_phrase = _build_phrase_table()
    start = 0
    while start < len(words):
        phrase = _match_phrase(words, start)
        if phrase and class_by_phrase[phrase] and not _is_adjective(words, start, phrase):
            yield class_by_phrase[phrase]
        start += len(phrase) or 1


def _match_phrase(words: Phrase, start: int) -> Phrase:
    """Return the longest listed phrase that begins at `start`, or an empty tuple."""
    candidates = (words[start : start + length] for length in range(MAX_PHRASE_LENGTH, 0, -1))
    return next((phrase for phrase in candidates if phrase in _build_phrase_table()), ())


def _is_adjective(words: Phrase, start: int, phrase: Phrase) -> bool:
    """Return whether the one-word `phrase` at `start` describes something else."""
    if phrase == ("orange",):
        ends_noun_phrase = start + 1 == len(words) or words[start + 1] in WORDS_AFTER_FRUIT
        return not ends_noun_phrase or words[start - 1 : start] == ("in",)
    return len(phrase) == 1 and phrase[0] in MODIFIERS and bool(_match_phrase(words, start + 1))


@cache
def _build_phrase_table() -> dict[Phrase, str]:
    """Return the class of each phrase, singular and plural; "" for a non-object phrase."""
    table = {}
    for name, synonyms in (SYNONYMS | {"": NON_OBJECT_PHRASES}).items():
        for singular in filter(None, [name, *synonyms.split(", ")]):
            table[tuple(singular.split())] = table[tuple(_pluralize(singular).split())] = name
    return table


def _pluralize(noun: str) -> str:
    if noun.endswith(("s", "sh", "ch", "x")):
        return f"{noun}es"
    if noun.endswith("y") and noun[-2] not in "aeou":
        return f"{noun[:-1]}ies"
    return f"{noun}s"
