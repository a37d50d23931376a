"""Measures how often a keyword steers a keyword model's caption."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tfcaption.data import Dataset, Example
from tfcaption.errors import InputError
from tfcaption.models.corpus import Corpus, tokenize_examples
from tfcaption.text import KeywordExtractor
from tfcaption.utils.tables import Estimate, format_table

if TYPE_CHECKING:
    from tfcaption.captioner import Captioner
    from tfcaption.inference.caption import Caption
    from tfcaption.models.bundle import ModelBundle

ORACLE_NOTE = "Oracle: each keyword was sampled from the image's own references."
MODE_LABELS = {"unsteered": "Not given", "keywords": "keywords=", "require": "require="}


@dataclass(frozen=True)
class KeywordControl:
    """The result of `measure_keyword_control`.

    Attributes:
        images: The number of validation images that have a keyword in the vocabulary.
        held: The fraction of captions that contain the keyword when it is not given
            ("unsteered"), given as "keywords", or given as "require".
        candidates: The number of candidate captions for each image.
        distinct_candidates: The mean number of distinct ones.
        oracle: A note that the keywords come from the references.
    """

    images: int
    held: dict[str, float]
    candidates: int
    distinct_candidates: float
    oracle: str = ORACLE_NOTE

    def format_report(self) -> str:
        """Return the result as Markdown."""
        rows = [(MODE_LABELS[mode], Estimate(fraction)) for mode, fraction in self.held.items()]
        return (
            f"{self.images:,} validation images. {self.oracle}\n\n"
            f"{format_table(['The keyword', 'Captions that contain it, %'], rows)}\n\n"
            f"Distinct captions among an image's {self.candidates} candidates, from retrieved "
            f"keywords: {self.distinct_candidates:.2f} on average."
        )


def measure_keyword_control(
    captioner: Captioner, data: Dataset | None = None, *, limit: int | None = None, seed: int = 0
) -> KeywordControl:
    """Caption each validation image with and without one keyword from its own references.

    Args:
        captioner: One run of the keyword paper.
        data: The dataset. By default, the run's own.
        limit: The maximum number of validation images.
        seed: The seed for sampling the keywords.
    """
    from tfcaption.studies.validation import ValidationDecoder

    bundle = captioner.bundles[0]
    if "keywords" not in bundle.encoder.accepted_inputs:
        raise InputError(f"Expected a run of the paper keyword. Received: {bundle.recipe.paper}")
    if seed < 0:
        raise InputError(f"`seed` must be 0 or more. Received: {seed}", parameter="seed")
    decoder = ValidationDecoder(captioner, data, limit)
    keywords = _sample_keywords(bundle, decoder.data.splits["train"], decoder.examples, seed)
    if not keywords:
        raise InputError("No validation image has a keyword that is in the vocabulary.")

    def count_matches(indices: Iterable[int], captions: Iterable[Caption]) -> int:
        pairs = zip(indices, captions, strict=True)
        return sum(keywords[i] in map(bundle.tokenizer.fold_text, x.words) for i, x in pairs)

    indices = list(keywords)
    token_ids = np.array([bundle.token_index.find(word) for word in keywords.values()], np.int32)
    unsteered = decoder.decode_images(indices, candidates=True)
    steered = decoder.decode_images(indices, inputs={"keywords": token_ids[:, None, None]})
    indices_by_keyword = defaultdict(list)  # A batch has one set of constraints.
    for index, keyword in keywords.items():
        indices_by_keyword[keyword].append(index)
    counts = {
        "unsteered": count_matches(indices, unsteered),
        "keywords": count_matches(indices, steered),
        "require": sum(
            count_matches(group, decoder.decode_images(group, require=(keyword,)))
            for keyword, group in indices_by_keyword.items()
        ),
    }
    return KeywordControl(
        images=len(indices),
        held={mode: count / len(indices) for mode, count in counts.items()},
        candidates=bundle.encoder.num_variants,
        distinct_candidates=float(np.mean([len(x.alternatives) for x in unsteered])),
    )


def _sample_keywords(
    bundle: ModelBundle, train: Sequence[Example], examples: Sequence[Example], seed: int
) -> dict[int, str]:
    """Return a folded keyword for each index of `examples` that has any, as in training."""
    tokenizer = bundle.tokenizer
    training_corpus, corpus = (
        Corpus(split, tokenize_examples(split, tokenizer), tokenizer, bundle.vocabulary)
        for split in (train, examples)
    )
    known_words = training_corpus.word_ids
    extractor = KeywordExtractor(
        [
            [word for word in words if word in known_words]
            for words in training_corpus.folded_captions
        ],
        tokenizer.language,
    )
    max_keywords, keywords = vars(bundle.recipe)["max_keywords"], {}
    for index, captions in enumerate(corpus.folded_words):
        choices = sorted({word for x in captions for word in extractor.extract(x, max_keywords)})
        if choices:
            keywords[index] = choices[np.random.default_rng([seed, index]).integers(len(choices))]
    return keywords
