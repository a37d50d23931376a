"""A caption's agreement: its expected TF-IDF cosine with a reference, CIDEr's unigram term.

A caption is a TF-IDF vector of length 1. A regression predicts the mean of an image's references,
and a caption's product with that mean is its expected cosine with one of them.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import scipy.sparse
import tensorflow as tf

from tfcaption.models.corpus import Corpus
from tfcaption.text import RESERVED
from tfcaption.utils.arrays import Arrays


def compute_term_targets(corpus: Corpus, max_terms: int) -> tuple[Arrays, scipy.sparse.csr_array]:
    """Return the tables `idf` and `columns`, and the mean vector of each row of `corpus.tokens`.

    `columns` maps a token id to its column of the targets. Tokens other than the `max_terms`
    commonest share a last column of zeros.
    """
    vocabulary = corpus.vocabulary
    ids = [[set(vocabulary.encode(x)) for x in captions] for captions in corpus.tokens]
    frequencies = Counter(token for captions in ids for token in set().union(*captions))
    idf = np.log(len(ids) / np.maximum([frequencies[n] for n in range(len(vocabulary))], 1))
    idf *= [False] * RESERVED + list(map(bool, corpus.token_index.folded_words))
    common = sorted(token for token, _ in frequencies.most_common(max_terms))
    columns = np.full(len(idf), len(common), np.int32)
    columns[common] = np.arange(len(common))

    caption_counts = np.array(list(map(len, ids)))
    captions = [caption for row in ids for caption in row]
    token_ids = np.array([token for caption in captions for token in caption], int)
    owners = np.repeat(np.arange(len(captions)), list(map(len, captions)))
    lengths = np.sqrt(np.bincount(owners, idf[token_ids] ** 2))[owners]
    rows = np.repeat(np.arange(len(ids)), caption_counts)[owners]
    values = idf[token_ids] / np.where(lengths, lengths, 1) / caption_counts[rows]
    values *= columns[token_ids] < len(common)
    targets = scipy.sparse.csr_array(
        (values.astype(np.float32), (rows, columns[token_ids])), (len(ids), len(common) + 1)
    )
    return {"idf": idf.astype(np.float32), "columns": columns}, targets


def compute_agreement(
    predicted: tf.Tensor, tables: Mapping[str, tf.Tensor], token_ids: tf.Tensor
) -> tf.Tensor:
    """Return the agreement `(batch_size, n)` of `token_ids` `(batch_size, n, num_steps)`.

    As in CIDEr, a repeated token counts once in the product, and each time in the length.

    Args:
        predicted: The predicted mean of each image's references, `(batch_size, num_columns)`.
        tables: The `idf` and `columns` of `compute_term_targets`.
    """
    columns = tf.cast(tf.gather(tables["columns"], token_ids), tf.int32)
    values = tf.gather(predicted, columns, batch_dims=1)
    idf = tf.gather(tables["idf"], token_ids)
    is_same = token_ids[..., None] == token_ids[..., None, :]
    counts = tf.reduce_sum(tf.cast(is_same, tf.float32), -1)
    length = tf.sqrt(tf.reduce_sum(counts * idf**2, -1))
    return tf.math.divide_no_nan(tf.reduce_sum(idf * values / counts, -1), length)
