from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from decoding import table_decoder
from decoding.table_decoder import EXHAUSTIVE_BEAM, A, B, C, list_captions, search_tables

from tfcaption.decoding.diverse_search import BIGRAM_PENALTY, POSITION_PENALTY, run_diverse_search
from tfcaption.text import START


@pytest.mark.parametrize("words", [(A, B, C), (A, C)], ids=["words", "punctuation"])
def test_each_group_maximizes_penalized_log_probability(words):
    tables = table_decoder.create_random_tables(6, num_images=2)
    is_word = np.isin(np.arange(table_decoder.VOCABULARY_SIZE), words)
    hypotheses = run_diverse_search(partial(search_tables, tables, EXHAUSTIVE_BEAM), 3, is_word)

    def compute_penalty(caption, earlier):
        return sum(
            POSITION_PENALTY * (earlier[t : t + 1] == bigram[1:])
            + BIGRAM_PENALTY * list(pairwise((START, *earlier))).count(bigram)
            for t, bigram in enumerate(pairwise((START, *caption)))
            if bigram[1] in words
        )

    for image, table in enumerate(tables):
        finished = [
            x for x in table_decoder.search_exhaustively(table) if x[0][-1] not in (A, B, C)
        ]
        expected = []
        for _ in range(3):
            scores = [s - sum(compute_penalty(x, y) for y, _ in expected) for x, s in finished]
            expected.append(finished[np.argmax(scores)])
        assert len(dict(expected)) > 1
        assert list_captions(hypotheses, image) == [
            (caption, pytest.approx(score, abs=1e-4)) for caption, score in expected
        ]
    table_decoder.assert_attention_matches_tokens(hypotheses)
