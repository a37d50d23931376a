import numpy as np
import pytest

from tfcaption.errors import InputError
from tfcaption.evaluation import Difference, intervals, paired_difference, score

METRIC_NAMES = ["Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "ROUGE_L", "CIDEr"]
PYTHON_METRICS = ("Bleu", "ROUGE_L", "CIDEr")
REFERENCE_WORDS = np.random.default_rng(0).integers(50, size=(60, 9))
REFERENCES = {
    i: [" ".join(f"w{n}" for n in row[:end]) for end in (7, 9)]
    for i, row in enumerate(REFERENCE_WORDS)
}


def create_predictions(error_rate, seed=1):
    """Return randomly truncated captions in which `error_rate` of the words are wrong."""
    rng = np.random.default_rng(seed)
    rows = np.where(rng.random(REFERENCE_WORDS.shape) < error_rate, 99, REFERENCE_WORDS)
    return {i: " ".join(f"w{n}" for n in row[: rng.integers(4, 9)]) for i, row in enumerate(rows)}


def score_predictions(predictions, metrics=PYTHON_METRICS, **options):
    return score(predictions, {i: REFERENCES[i] for i in predictions}, metrics=metrics, **options)


def test_intervals_contain_score_and_depend_on_seed():
    scores = score_predictions(create_predictions(0.2))
    result = intervals(scores)
    assert list(result) == METRIC_NAMES
    assert all(low < scores.values[name] < high for name, (low, high) in result.items())
    assert result == intervals(scores) != intervals(scores, seed=1)


def test_resample_matches_pycocoevalcap():
    predictions = create_predictions(0.2)
    resampled_ids = np.array(sorted(predictions, key=str))[
        np.random.default_rng(5).integers(60, size=60)
    ]
    expected = score(
        {n: predictions[i] for n, i in enumerate(resampled_ids)},
        {n: REFERENCES[i] for n, i in enumerate(resampled_ids)},
        metrics=["Bleu", "ROUGE_L"],
    ).values
    result = intervals(score_predictions(predictions), samples=1, seed=5)
    assert [result[name][0] for name in METRIC_NAMES[:5]] == pytest.approx(
        [expected[n] for n in METRIC_NAMES[:5]]
    )


def test_interval_width_matches_standard_error():
    scores = score_predictions(create_predictions(0.2))
    low, high = intervals(scores, samples=4000)["CIDEr"]
    error = np.std(list(scores.per_image_cider.values())) / np.sqrt(60)
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_self_difference_is_zero_in_any_order():
    predictions = create_predictions(0.2)
    reordered = score_predictions(dict(reversed(predictions.items())))
    for difference in paired_difference([score_predictions(predictions)], [reordered]).values():
        assert vars(difference) == pytest.approx(vars(Difference(0, 0, 0)), abs=1e-12)


def test_difference_averages_seeds_and_excludes_zero():
    good, bad = (
        [score_predictions(create_predictions(0.1, seed)) for seed in (1, 2)],
        score_predictions(create_predictions(0.5)),
    )
    result = paired_difference(good, [bad])
    assert list(result) == METRIC_NAMES
    for name, difference in result.items():
        mean = (good[0].values[name] + good[1].values[name]) / 2
        assert difference.value == pytest.approx(mean - bad.values[name])
        assert 0 < difference.low < difference.value < difference.high


def test_incomparable_scores_raise():
    baseline = score_predictions(create_predictions(0.2))
    assert list(
        paired_difference([baseline], [score_predictions(create_predictions(0.3), ["CIDEr"])])
    ) == ["CIDEr"]
    for others, cause in [
        (
            [score_predictions({i: text for i, text in create_predictions(0.2).items() if i != 7})],
            "lacks 1 image: '7'",
        ),
        ([score_predictions(create_predictions(0.2), unit="char")], "equal signatures"),
        ([], "at least one"),
    ]:
        with pytest.raises(InputError, match=cause):
            paired_difference([baseline], others)
