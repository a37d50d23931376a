"""Conversion between text and tokens, for training and for scoring."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, Self

from tfcaption.errors import InputError
from tfcaption.text import chinese, english, icu, reversible
from tfcaption.text.characters import fold_case, get_unspaced_edges, is_word, lower_case
from tfcaption.text.conventions import Conventions, fit_conventions
from tfcaption.text.language import get_primary_language, normalize_language
from tfcaption.text.spelling import Spacing, Spelling, join_spellings, select_texts

SCHEMES = ("reversible", "normalized")
UNITS = ("word", "char")

_CACHE_SIZE = 100_000


@lru_cache(maxsize=_CACHE_SIZE)
def _segment_chunk(chunk: str, language: str, dictionary: str) -> tuple[str, ...]:
    """Split text that has no spaces into words and punctuation, keeping every character."""
    if language == "en":
        boundaries = english.find_boundaries(chunk)
    elif language == "zh":
        boundaries = chinese.find_boundaries(chunk, dictionary)
    else:
        boundaries = icu.find_boundaries(chunk, language)
    if not chunk.isascii():
        boundaries &= set(accumulate(map(len, icu.split_graphemes(chunk))))
    return tuple(icu.split_at(chunk, boundaries))


@lru_cache(maxsize=_CACHE_SIZE)
def _spell_token(token: str, language: str, scheme: str, capitalizes_sentences: bool) -> Spelling:
    if scheme == "reversible":
        return reversible.parse_token(token, language, capitalizes_sentences)
    get_attached_edges: Callable[[str], tuple[bool, bool]] = {
        "en": english.get_attached_edges,
        "zh": chinese.get_attached_edges,
    }.get(language, _get_attached_edges)
    left, right = (Spacing.AVOID if edge else Spacing.ALLOW for edge in get_attached_edges(token))
    return Spelling(token, token, left, right)


def _get_attached_edges(word: str) -> tuple[bool, bool]:
    left, right = get_unspaced_edges(word)
    return left, right or word.endswith(("'", "’"))


@dataclass(frozen=True)
class Tokenizer:
    """Splits text into tokens: Penn Treebank rules for English, jieba for Chinese, else ICU.

    Construct it directly for scoring, and with `fit` for training.

    Args:
        language: A BCP 47 code.
        dictionary: The lines of a jieba user dictionary, for Chinese.
        scheme: "reversible" keeps case, punctuation and spacing. "normalized" gives the papers'
            lower-cased words without punctuation; in Chinese it keeps case and inner commas.
        conventions: What the reversible scheme has learned from the corpus.

    >>> tokenizer = Tokenizer.fit("en", ["A dog runs."])
    >>> tokenizer.tokenize("The dog's wet.")
    ['the', 'dog', "'s", 'wet', '.']
    >>> tokenizer.detokenize(_)
    "The dog's wet."
    """

    language: str
    dictionary: tuple[str, ...] = ()
    scheme: str = "normalized"
    conventions: Conventions = field(default=Conventions(), repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "language", normalize_language(self.language))
        object.__setattr__(self, "dictionary", tuple(self.dictionary))
        if self.scheme not in SCHEMES:
            raise InputError(
                f"`tokenizer` must be one of {', '.join(SCHEMES)}. Received: {self.scheme!r}.",
                parameter="tokenizer",
            )
        if self.dictionary and self.primary_language != "zh":
            raise InputError(
                f"`dictionary` requires Chinese, but the language is {self.language!r}. "
                "Omit it, or pass `language=zh`.",
                parameter="dictionary",
            )

    @classmethod
    def fit(
        cls,
        language: str,
        texts: Iterable[str],
        dictionary: Iterable[str] = (),
        scheme: str = "reversible",
    ) -> Self:
        """Create a tokenizer with the capitalization and spacing conventions of `texts`."""
        tokenizer = cls(language, tuple(dictionary), scheme)
        if scheme == "normalized":
            return tokenizer
        conventions = fit_conventions(list(texts), tokenizer.primary_language, tokenizer._segment)
        return replace(tokenizer, conventions=conventions)

    def to_config(self) -> dict[str, Any]:
        """Return the JSON-serializable configuration that `from_config` reads."""
        config: dict[str, Any] = {
            "language": self.language,
            "dictionary": list(self.dictionary),
            "scheme": self.scheme,
        }
        if self.scheme == "reversible":
            proper_nouns = sorted(self.conventions.proper_nouns)
            config["conventions"] = asdict(self.conventions) | {"proper_nouns": proper_nouns}
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Create the tokenizer that `to_config` described."""
        conventions = dict(config.get("conventions", {}))
        conventions["proper_nouns"] = frozenset(conventions.get("proper_nouns", ()))
        return cls(
            config["language"], config["dictionary"], config["scheme"], Conventions(**conventions)
        )

    def with_dictionary(self, lines: Iterable[str]) -> Self:
        """Return a copy whose user dictionary also has `lines`."""
        return replace(self, dictionary=tuple(dict.fromkeys([*self.dictionary, *lines])))

    @cached_property
    def primary_language(self) -> str:
        """The language subtag, which selects the segmenter and the case mapping."""
        return get_primary_language(self.language)

    @cached_property
    def _dictionary_text(self) -> str:
        """The dictionary as one string, whose hash Python computes only once."""
        return "\n".join(self.dictionary)

    @property
    def signature(self) -> str:
        """The name and version of the segmenter that `tokenize_for_scoring` uses."""
        if self.primary_language == "en":
            return "ptb"
        if self.primary_language != "zh":
            return icu.SIGNATURE
        signature = f"jieba-{chinese.import_jieba().__version__}"
        digest = hashlib.sha256(self._dictionary_text.encode()).hexdigest()[:8]
        return f"{signature}+dict-{digest}" if self.dictionary else signature

    def _segment(self, chunk: str) -> tuple[str, ...]:
        return _segment_chunk(chunk, self.primary_language, self._dictionary_text)

    def normalize_text(self, text: str) -> str:
        """Return what `detokenize(tokenize(text))` gives under the reversible scheme."""
        return self.conventions.normalize_text(text)

    def tokenize(self, text: str) -> list[str]:
        """Return the tokens that a model is trained on. No token contains white space."""
        language = self.primary_language
        if self.scheme == "reversible":
            return reversible.tokenize_text(text, language, self.conventions, self._segment)
        if language == "en":
            return english.split_words(text)
        if language == "zh":
            return chinese.split_words(text, self._dictionary_text)
        return [lower_case(word, language) for word in icu.split_words(text, language)]

    def tokenize_for_scoring(self, text: str, unit: str = "word") -> list[str]:
        """Return the lower-cased words or characters that metrics count, under either scheme.

        Args:
            text: One caption.
            unit: "word" or "char".
        """
        if unit not in UNITS:
            raise InputError(
                f"`unit` must be one of {', '.join(UNITS)}. Received: {unit!r}.", parameter="unit"
            )
        language = self.primary_language
        if language == "en":
            if unit == "word":
                return english.tokenize_for_scoring(text)
            return list("".join(english.split_words(text)))
        if language == "zh":
            tokens = chinese.split_words(text, self._dictionary_text)
            words = [token.lower() for token in tokens if token != chinese.COMMA]
            split_characters = chinese.split_characters
        else:
            words = [fold_case(word, language) for word in icu.split_words(text, language)]
            split_characters = icu.split_graphemes
        if unit == "word":
            return words
        return [character for word in words for character in split_characters(word)]

    def get_spelling(self, token: str) -> Spelling:
        """Return the text and spacing of `token`, without its markers."""
        return _spell_token(
            token, self.primary_language, self.scheme, self.conventions.capitalizes_sentences
        )

    def detokenize(self, tokens: Iterable[str]) -> str:
        """Return the caption that `tokens` spell."""
        return join_spellings([self.get_spelling(token) for token in tokens])

    def get_words(self, tokens: Iterable[str]) -> list[str]:
        """Return the text of each token as it appears in the caption."""
        return select_texts(map(self.get_spelling, tokens))

    def fold_text(self, text: str) -> str:
        """Return `text` with case, character width and apostrophe style folded."""
        return fold_case(text, self.primary_language)

    def fold_token(self, token: str) -> str:
        """Return the folded text of a word token, or "" for punctuation and symbols."""
        text = self.get_spelling(token).text
        return self.fold_text(text) if is_word(text) else ""
