"""A corpus and its features, with no image files."""

from tfcaption.data import Example
from tfcaption.features.extraction import Features
from tfcaption.models.corpus import Corpus, tokenize_examples
from tfcaption.text import Tokenizer, Vocabulary


class MemoryCache:
    def __init__(self, vectors):
        self.vectors = vectors

    def read(self, key, names):
        return {"pooled": self.vectors[int(key)]}


def create_features(vectors):
    return Features.from_cache(MemoryCache(vectors), list(map(str, range(len(vectors)))))


def create_corpus(captions, keywords=None, min_count=1):
    """Create a corpus from each image's English captions, and any keywords by image index."""
    tokenizer = Tokenizer("en")
    examples = [
        Example(index, f"{index}.jpg", texts, (keywords or {}).get(index, ()))
        for index, texts in enumerate(captions)
    ]
    tokens = tokenize_examples(examples, tokenizer)
    vocabulary = Vocabulary.build([caption for image in tokens for caption in image], min_count)
    return Corpus(examples, tokens, tokenizer, vocabulary)


def fit_encoder(encoder, corpus, vectors):
    """Fit `encoder`, load its state, and return its training inputs."""
    state, training_inputs = encoder.fit(corpus, create_features(vectors))
    encoder.load_state(state)
    return training_inputs
