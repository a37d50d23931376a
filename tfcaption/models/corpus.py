"""A split's captions as tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tfcaption.data import Example
from tfcaption.text import TokenIndex, Tokenizer, Vocabulary

type TokenizedCaptions = list[list[list[str]]]  # Indexed by image, caption and position.


def tokenize_examples(examples: Sequence[Example], tokenizer: Tokenizer) -> TokenizedCaptions:
    """Tokenize each example's captions, leaving out those that consist of punctuation."""
    return [
        [x for x in map(tokenizer.tokenize, example.captions) if any(map(tokenizer.fold_token, x))]
        for example in examples
    ]


@dataclass(frozen=True)
class Corpus:
    """Images, their tokenized captions, and a model's vocabulary.

    `tokens` has a row for each of `examples`, and then a row of one caption for each of
    `sentences`, which have no image.
    """

    examples: Sequence[Example]
    tokens: TokenizedCaptions
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    sentences: Sequence[str] = ()

    @cached_property
    def captions(self) -> list[list[str]]:
        """All captions in one list. A caption index refers to this list."""
        return [caption for captions in self.tokens for caption in captions]

    @cached_property
    def folded_words(self) -> TokenizedCaptions:
        """`tokens`, case-folded and without punctuation."""
        folded = {x: self.tokenizer.fold_token(x) for x in set().union(*self.captions)}
        return [[[folded[x] for x in c if folded[x]] for c in captions] for captions in self.tokens]

    @cached_property
    def folded_captions(self) -> list[list[str]]:
        """`folded_words` in one list, parallel to `captions`."""
        return [caption for captions in self.folded_words for caption in captions]

    @cached_property
    def token_index(self) -> TokenIndex:
        return TokenIndex(self.vocabulary, self.tokenizer)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        """The token id that stands for each folded word of the vocabulary."""
        words = filter(None, self.token_index.folded_words)
        return {word: id_ for word in words if (id_ := self.token_index.find(word)) is not None}
