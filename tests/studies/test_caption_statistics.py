import pytest

from tfcaption import Example
from tfcaption.studies.caption_statistics import CaptionStatistics
from tfcaption.text import Tokenizer


@pytest.mark.parametrize(("language", "dangling"), [("en", 0.25), ("en-GB", 0.25), ("fr", None)])
def test_copied_distinct_and_dangling_fractions(language, dangling):
    statistics = CaptionStatistics([Example(1, "a.jpg", "A dog runs .")], Tokenizer(language))
    fractions = statistics.compute_fractions(["a dog runs", "A dog runs.", "a dog with a", "a cat"])
    assert fractions == {"copied": 0.5, "distinct": 0.75, "dangling": dangling}
