"""Statistics that scores do not show: whether captions are novel, distinct and complete."""

from collections.abc import Collection, Iterable

from tfcaption.data import Example
from tfcaption.evaluation.copying import compute_copied_fraction
from tfcaption.text import Tokenizer, is_same_language

STATISTIC_LABELS = {"copied": "Copied, %", "distinct": "Distinct, %", "dangling": "Dangling, %"}
# Articles, conjunctions and prepositions that need an object. "A boy looks on" is counted too.
DANGLING_WORDS = {
    "en": """a an the and or of in on at to with by for from into onto over under through near
        beside against across along between toward towards""",
    "zh": "的 在 和 与 把 被 从 向 对 一 一个 一只",
}


class CaptionStatistics:
    """Compares captions by their scoring tokens, which ignore case and punctuation.

    Args:
        training_examples: The training split, whose captions count as copied.
        tokenizer: The scoring tokenizer.
    """

    def __init__(self, training_examples: Iterable[Example], tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._training_captions = [text for x in training_examples for text in x.captions]
        self._dangling_words = {
            word
            for language, words in DANGLING_WORDS.items()
            if is_same_language(language, tokenizer.language)
            for word in words.split()
        }

    def compute_fractions(self, texts: Collection[str]) -> dict[str, float | None]:
        """Return the fractions of `texts` that are "copied", "distinct" and "dangling".

        An empty caption is dangling. "dangling" is `None` for a language without a word list.
        """
        captions = list(map(self._tokenize_caption, texts))
        dangling_count = sum(not x or x[-1] in self._dangling_words for x in captions)
        return {
            "copied": compute_copied_fraction(texts, self._training_captions),
            "distinct": len(set(captions)) / len(captions),
            "dangling": dangling_count / len(captions) if self._dangling_words else None,
        }

    def _tokenize_caption(self, text: str) -> tuple[str, ...]:
        return tuple(self._tokenizer.tokenize_for_scoring(text, "word"))
