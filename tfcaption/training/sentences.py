"""The sentences without images that a paper trains on."""

import logging
from collections.abc import Sequence

from tfcaption.data import Dataset
from tfcaption.errors import InputError
from tfcaption.evaluation.copying import fold_caption
from tfcaption.text import detect_language, is_detected_as, is_same_language

logger = logging.getLogger(__name__)


def select_sentences(sentences: Sequence[str], data: Dataset) -> list[str]:
    """Return the sentences that have a word and do not leak a held-out caption of `data`."""
    if not sentences:
        return []
    language = detect_language(sentences)
    if not (is_same_language(data.language, language) or is_detected_as(data.language, language)):
        raise InputError(
            f"The language of `sentences` is {language!r}, and the data's is {data.language!r}.",
            parameter="sentences",
        )
    folded = {
        split: {fold_caption(text) for example in examples for text in example.captions}
        for split, examples in data.splits.items()
    }
    excluded = (folded["val"] | folded["test"]) - folded["train"] | {""}
    selected = [text for text in sentences if fold_caption(text) not in excluded]
    if count := len(sentences) - len(selected):
        message = (
            f"{count:,} of {len(sentences):,} lines of `sentences` were left out: they have no "
            "word, or equal a caption that only the validation or test split has."
        )
        if not selected:
            raise InputError(message, parameter="sentences")
        logger.info(message)
    return selected
