"""The self-critical reward beside pycocoevalcap's CIDEr-D."""

import numpy as np
from pycocoevalcap.cider.cider_scorer import CiderScorer

import tfcaption
from benchmarks.measure import measure_seconds
from tfcaption.evaluation import CiderReward
from tfcaption.text import Tokenizer, Vocabulary

SAMPLES = 5  # for each image


def measure_rate(source: str, batch_size: int, use_tfcaption: bool) -> float:
    """Return samples scored a second. Document frequencies are computed beforehand."""
    data = tfcaption.load_dataset(source)
    tokenizer = Tokenizer(data.language)
    words = [[tokenizer.tokenize(text) for text in e.captions] for e in data.splits["train"]]
    indices = np.repeat(np.arange(batch_size) % len(words), SAMPLES)
    samples = [
        words[index][0]
        for index in np.random.default_rng(0).integers(len(words), size=len(indices))
    ]
    if use_tfcaption:
        vocabulary = Vocabulary.build([caption for image in words for caption in image], 1)
        reward = CiderReward([list(map(vocabulary.encode, image)) for image in words])
        steps = max(map(len, samples))
        ids = np.array([vocabulary.encode(x) + [0] * (steps - len(x)) for x in samples])
        return len(indices) / measure_seconds(lambda: reward(indices, ids), 9)
    texts, corpus_scorer = [list(map(" ".join, image)) for image in words], CiderScorer()
    for references in texts:
        corpus_scorer += None, references
    corpus_scorer.compute_doc_freq()

    def compute_scores() -> None:
        scorer = CiderScorer()
        scorer.document_frequency = corpus_scorer.document_frequency
        for index, sample in zip(indices, samples, strict=True):
            scorer += " ".join(sample), texts[index]
        scorer.compute_cider()

    return len(indices) / measure_seconds(compute_scores)
