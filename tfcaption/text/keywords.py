"""Keywords: the content words of the training captions, ranked by TF-IDF."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from importlib.resources import files

from tfcaption.text import chinese
from tfcaption.text.language import get_primary_language
from tfcaption.text.stop_words import load_stop_words

# A Chinese numeral or demonstrative with its measure word: 一个, 两只, 这些, 另一位.
_QUANTIFIER = re.compile(
    r"[另这那每有]?(?:[一二两俩三四五六七八九十几多\d]+|[这那每有])大?"
    r"[个只位名条件些张辆群种对双匹头片块座堆排根把棵台款支艘架顶副]?"
)
# Particles and inflections that ICU splits from Japanese verbs: が, って, ます.
_SHORT_HIRAGANA = re.compile(r"[ぁ-ゖ]{1,2}")


def is_content_word(word: str, language: str) -> bool:
    """Return False for stop words, numbers, punctuation, and Chinese quantifiers such as 一个.

    Args:
        word: A folded word, from `Tokenizer.fold_token`.
        language: A BCP 47 code.
    """
    language = get_primary_language(language)
    if word in load_stop_words(language) or not any(map(str.isalpha, word)):
        return False
    function_word = {"zh": _QUANTIFIER, "ja": _SHORT_HIRAGANA}.get(language)
    return not word.endswith("'") and not (function_word and function_word.fullmatch(word))


def _load_jieba_idf(words: Collection[str]) -> dict[str, float]:
    """Return each word's IDF in jieba's table, or the table's median, as `jieba.analyse` does."""
    fields = (files(chinese.import_jieba()) / "analyse" / "idf.txt").read_text("utf-8").split()
    table = dict(zip(map(str.lower, fields[::2]), map(float, fields[1::2]), strict=True))
    median = statistics.median_high(table.values())
    return {word: table.get(word, median) for word in words}


class KeywordExtractor:
    """Ranks content words by TF-IDF, with all training captions as one document (Shi 2020).

    Chinese uses jieba's IDF table, and keeps the one-character words that `extract_tags` drops.
    Other languages use the IDF of the captions themselves.

    Args:
        captions: The folded words of each training caption.
        language: A BCP 47 code.

    Attributes:
        ranked: Every content word of the captions, in descending order of TF-IDF.
    """

    def __init__(self, captions: Sequence[Sequence[str]], language: str) -> None:
        self.language = language
        counts = Counter(word for caption in captions for word in caption)
        content_words = [word for word in counts if is_content_word(word, language)]
        if get_primary_language(language) == "zh":
            idf = _load_jieba_idf(content_words)
        else:
            caption_counts = Counter(word for caption in captions for word in set(caption))
            idf = {
                word: math.log((1 + len(captions)) / caption_counts[word]) for word in content_words
            }
        self.ranked = sorted(content_words, key=lambda word: (-counts[word] * idf[word], word))
        self._ranks = {word: rank for rank, word in enumerate(self.ranked)}

    def extract(self, words: Iterable[str], count: int = 4) -> list[str]:
        """Return up to `count` distinct keywords of a caption's folded `words`, in rank order."""
        return sorted(self._ranks.keys() & set(words), key=self._ranks.__getitem__)[:count]
