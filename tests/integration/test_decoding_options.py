"""Each option of `caption`, `stream`, `evaluate` and `load` has an effect or is refused."""

from itertools import pairwise

import keras
import pytest

import tfcaption
from tfcaption.inference.generation import DecodingConfig
from tfcaption.inference.predictor import Predictor


@pytest.fixture(scope="module")
def captioner(trained):
    return trained("soft")


@pytest.fixture(scope="module")
def image_paths(shapes):
    return [example.image for example in shapes.splits["train"][:20]]


def count_distinct_bigrams(captions):
    return len({x for caption in captions for x in pairwise(caption.text.lower().split())})


def test_diverse_captions_differ_more_than_n_best(captioner, image_paths):
    diverse = captioner.caption(image_paths[:8], diverse=3)
    n_best = captioner.caption(image_paths[:8], n_best=3)
    for caption, best in zip(diverse, n_best, strict=True):
        assert len({other.text for other in caption.alternatives}) == 3
        assert caption.text == caption.alternatives[0].text == best.text
    diverse_count, n_best_count = (
        sum(count_distinct_bigrams(x.alternatives) for x in captions)
        for captions in (diverse, n_best)
    )
    assert diverse_count > n_best_count


def test_prefix_and_min_words_hold_for_every_image(captioner, image_paths):
    def is_satisfied(caption):
        return caption.text.lower().startswith("a blue star"), len(caption.text.split()) >= 11

    plain = captioner.caption(image_paths[:8], n_best=3)
    assert not any(map(all, zip(*map(is_satisfied, plain), strict=True)))
    captions = captioner.caption(image_paths[:8], prefix="a Blue star", min_words=11)
    assert set(map(is_satisfied, captions)) == {(True, True)}


def test_stream_start_gives_remaining_samples_without_reading_earlier_batches(
    captioner, image_paths, monkeypatch
):
    expected = list(captioner.stream(image_paths, top_k=5, seed=3))
    assert expected != list(captioner.stream(image_paths, top_k=5, seed=4))
    backbone, read_paths = captioner.bundles[0].encoder.backbone, []
    read_input = backbone.read_input
    monkeypatch.setattr(backbone, "read_input", lambda x: (read_paths.append(x), read_input(x))[1])
    assert list(captioner.stream(image_paths, top_k=5, seed=3, start=11)) == expected[11:]
    assert read_paths == image_paths[8:]
    assert list(captioner.stream(image_paths, top_k=5, seed=3, start=20)) == []


def test_cached_features_share_one_graph_between_required_words(captioner, shapes):
    [bundle], config = captioner.bundles, DecodingConfig.from_recipe(captioner.recipe)
    features = [bundle.encoder.extract_features(shapes.splits["val"], "float32")]
    predictor = Predictor([bundle])
    for word in ("yellow", "star", "green"):
        captions = list(predictor.predict_features(features, config, require=(word,)))
        assert len(captions) == 6 and all(word in caption.text.lower() for caption in captions)
    function = predictor._get_feature_function(config, False, False)
    assert function.experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": 3}, "'units' is not a decoding option"),
        ({"top_k": 5, "temperature": 0}, "`top_k` and `top_p` apply to sampling"),
        ({"beam": 3, "temperature": 1}, "`beam` applies to search"),
        ({"seed": 1}, "`seed` applies to sampling"),
        ({"diverse": 2, "n_best": 2}, "Only one of"),
        ({"diverse": 2, "top_p": 0.9}, "need beam search"),
        ({"n_best": 0}, "`n_best` must be"),
        ({"candidates": True}, "need a keyword model"),
        ({"boxes": [[]]}, "needs a model of detected regions"),
        ({"prefix": "a zebra"}, "zebra"),
        ({"min_words": 9, "max_words": 5}, "`max_words` must be at least 9"),
        ({"start": -1}, "`start` must be"),
    ],
)
def test_stream_refuses_option_when_called(captioner, image_paths, options, message):
    with pytest.raises(tfcaption.InputError, match=message):
        captioner.stream(image_paths, **options)


@pytest.mark.parametrize(
    "options",
    [{"units": 3}, {"temperature": 1}, {"split": "train"}, {"protocol": "x"}, {"oracle": True}],
    ids=lambda options: next(iter(options)),
)
def test_evaluate_refuses_option(captioner, options):
    with pytest.raises(tfcaption.InputError) as raised:
        captioner.evaluate(**options)
    assert raised.value.parameter in options


@pytest.mark.parametrize("options", [{"decoder": keras.layers.Dense}, {"features": "features"}])
def test_load_refuses_option_that_run_does_not_use(captioner, options):
    with pytest.raises(tfcaption.InputError) as raised:
        tfcaption.load(captioner.run.path, **options)
    assert raised.value.parameter in options
