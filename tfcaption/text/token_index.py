"""Case-insensitive look-up of words in a vocabulary."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from tfcaption.errors import InputError
from tfcaption.text.tokenizer import Tokenizer
from tfcaption.text.vocabulary import RESERVED, UNKNOWN, Vocabulary

_SUGGESTION_COUNT = 5


class UnknownWordError(InputError):
    """A word that the user typed is not in the model's vocabulary."""


class TokenIndex:
    """Finds tokens regardless of their case, character width and spacing markers.

    Tokens that differ only in these respects are variants of each other. The variant with the
    lowest id, which is the most frequent one, is canonical.

    Args:
        vocabulary: The model's vocabulary.
        tokenizer: The tokenizer that produced it.

    Attributes:
        folded_words: `Tokenizer.fold_token` of each of `vocabulary.words`.
        canonical_ids: For every token id, reserved ones included, the id of its canonical variant.
        ids_by_folded_text: The canonical id of each folded text, punctuation included.
    """

    def __init__(self, vocabulary: Vocabulary, tokenizer: Tokenizer) -> None:
        self.vocabulary, self.tokenizer = vocabulary, tokenizer
        self.folded_words = tuple(map(tokenizer.fold_token, vocabulary.words))
        self.ids_by_folded_text: dict[str, int] = {}
        self.canonical_ids = list(range(RESERVED))
        for token_id, token in enumerate(vocabulary.words, RESERVED):
            canonical_id = self.ids_by_folded_text.setdefault(self._fold_token(token), token_id)
            self.canonical_ids.append(canonical_id)

    def _fold_token(self, token: str) -> str:
        """Like `Tokenizer.fold_token`, but punctuation keeps its text."""
        text = self.tokenizer.get_spelling(token).text
        return self.tokenizer.fold_text(text) or text

    def find(self, folded_word: str) -> int | None:
        """Return the id of the most frequent token with this folded form, or None."""
        return self.ids_by_folded_text.get(folded_word)

    def get_text(self, token_id: int) -> str:
        """Return the text of a token id as it is written inside a sentence."""
        return self.tokenizer.get_spelling(self.vocabulary.words[token_id - RESERVED]).text

    def encode_tokens(self, tokens: Iterable[str]) -> list[int]:
        """Like `Vocabulary.encode`, but a rare variant ("DOG") becomes its canonical variant."""
        tokens = list(tokens)
        return [
            (self.find(self._fold_token(token)) or UNKNOWN) if token_id == UNKNOWN else token_id
            for token, token_id in zip(tokens, self.vocabulary.encode(tokens), strict=True)
        ]

    def encode_text(self, text: str, *, keep_punctuation: bool = False) -> list[int]:
        """Return the canonical id of each word of `text`, in order.

        A text that is itself a token is not segmented further.

        Raises:
            UnknownWordError: If a token is not in the vocabulary.
        """
        if token_id := self.find(self.tokenizer.fold_text(text.strip())):
            return [token_id]
        tokens = [
            token
            for token in self.tokenizer.tokenize(text)
            if self.tokenizer.fold_token(token)
            or (keep_punctuation and not self._is_unknown_space(token))
        ]
        if not tokens:
            raise self._create_error(text)
        token_ids = []
        for token, word in zip(tokens, self.tokenizer.get_words(tokens), strict=True):
            if (token_id := self.find(self._fold_token(token))) is None:
                raise self._create_error(word if word in text else self._fold_token(token))
            token_ids.append(token_id)
        return token_ids

    def encode_words(self, texts: Iterable[str]) -> list[int]:
        """Return the distinct canonical ids of the words that a user typed.

        Raises:
            UnknownWordError: If a word is not in the vocabulary. It suggests similar words.
        """
        token_ids = (token_id for text in texts for token_id in self.encode_text(text))
        return list(dict.fromkeys(token_ids))

    def _is_unknown_space(self, token: str) -> bool:
        return self._fold_token(token) == " " and token not in self.vocabulary

    def _create_error(self, word: str) -> UnknownWordError:
        known_words = list(dict.fromkeys(filter(None, self.folded_words)))
        matcher = SequenceMatcher(b=self.tokenizer.fold_text(word))
        # One shared Han character is enough for a suggestion.
        min_similarity = 0.5 if word.isascii() else 0.25
        similarities = {}
        for known_word in known_words:
            matcher.set_seq1(known_word)
            if matcher.real_quick_ratio() >= min_similarity and matcher.ratio() >= min_similarity:
                similarities[known_word] = matcher.ratio()
        similar_words = sorted(similarities, key=lambda known_word: -similarities[known_word])
        suggestions = (
            self.get_text(self.ids_by_folded_text[key])
            for key in (similar_words or known_words)[:_SUGGESTION_COUNT]
        )
        return UnknownWordError(
            f"The model does not know the word {word!r}. "
            f"The {'nearest' if similar_words else 'most frequent'} known words: "
            f"{', '.join(suggestions)}."
        )
