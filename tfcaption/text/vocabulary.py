"""The mapping between tokens and ids."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Self

from tfcaption.errors import InputError

PAD, START, END, UNKNOWN = range(4)
RESERVED = 4


class Vocabulary:
    """Maps tokens to ids: `words[i]` has the id `RESERVED + i`.

    The reserved ids (`PAD`, `START`, `END`, `UNKNOWN`) have no text, so no token collides with
    them. `len` includes them.

    Args:
        words: Distinct tokens, in id order.

    >>> Vocabulary(["a", "dog"]).encode(["a", "cat"])
    [4, 3]
    """

    def __init__(self, words: Sequence[str]) -> None:
        self.words = tuple(words)
        self._ids = {word: RESERVED + index for index, word in enumerate(self.words)}
        if len(self._ids) < len(self.words):
            [(word, _)] = Counter(self.words).most_common(1)
            raise InputError(f"`words` must be distinct, but {word!r} is repeated.")

    @classmethod
    def build(
        cls, captions: Iterable[Sequence[str]], min_count: int, max_size: int | None = None
    ) -> Self:
        """Create a vocabulary in descending order of frequency, with ties in code point order.

        Args:
            captions: The tokens of each training caption.
            min_count: The minimum frequency of a token.
            max_size: The maximum number of tokens, excluding the reserved ids.
        """
        counts = Counter(word for caption in captions for word in caption)
        frequent_words = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(frequent_words, key=lambda word: (-counts[word], word))[:max_size])

    def __len__(self) -> int:
        return RESERVED + len(self.words)

    def __contains__(self, word: object) -> bool:
        return word in self._ids

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.words == other.words

    def __hash__(self) -> int:
        return hash(self.words)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self.words):,} words>"

    def encode(self, words: Iterable[str]) -> list[int]:
        """Return token ids, without `START` or `END`. An unknown token becomes `UNKNOWN`."""
        return [self._ids.get(word, UNKNOWN) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """Return the tokens before the first `END`, skipping reserved ids."""
        caption_ids = takewhile(lambda token_id: token_id != END, map(int, ids))
        return [self.words[token_id - RESERVED] for token_id in caption_ids if token_id >= RESERVED]

    def extend(self, other: Vocabulary) -> Vocabulary:
        """Return a vocabulary with these tokens at the same ids, then the new ones of `other`."""
        return Vocabulary([*self.words, *(word for word in other.words if word not in self)])
