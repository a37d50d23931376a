"""Training on sentences, confidence, baselines and CLIPScore, with a stand-in for SigLIP."""

import csv
import json
import zlib

import numpy as np
import pytest
import tensorflow as tf
import tiny

import tfcaption
from tfcaption.features import sentences as sentence_features
from tfcaption.features.backbones import Backbone, load_backbone
from tfcaption.features.retrieval import read_pooled_vectors
from tfcaption.training.settings import select_recipe

SENTENCES = [f"A {color} zebra near a {x}." for color in ("red", "blue") for x in ("tree", "car")]
pytestmark = pytest.mark.usefixtures("without_xla")


class HashingTextEncoder:
    """Gives each sentence a fixed random vector, and records what it encodes."""

    def __init__(self):
        self.encoded = []

    def encode(self, sentences):
        self.encoded += sentences
        seeds = (zlib.crc32(text.encode()) for text in sentences)
        return np.array([np.random.default_rng(seed).normal(0.1, 1, 24) for seed in seeds])


@pytest.fixture(scope="module", autouse=True)
def text_encoder(backbone):
    with pytest.MonkeyPatch.context() as patch:
        encoder = HashingTextEncoder()
        patch.setattr(Backbone, "has_text_tower", True)
        patch.setattr(sentence_features, "load_text_encoder", lambda name: encoder)
        patch.setattr("tfcaption.inference.clip_score.MODEL", backbone)
        yield encoder


@pytest.fixture(scope="module")
def sentence_file(shapes, tmp_path_factory):
    training_captions = {text for x in shapes.splits["train"] for text in x.captions}
    leaked = {text for x in shapes.splits["val"] for text in x.captions} - training_captions
    path = tmp_path_factory.mktemp("text") / "sentences.txt"
    path.write_text("\n".join([*SENTENCES * 8, "...", max(leaked, key=len).upper()]))
    return path


@pytest.fixture(scope="module")
def recipe(backbone, sentence_file):
    return tiny.recipe("capdec", backbone, sentences=sentence_file, beam=2)


@pytest.fixture(scope="module")
def captioner(recipe, shapes, tmp_path_factory):
    return tfcaption.train(recipe.change(epochs=8), shapes, tmp_path_factory.mktemp("capdec"))


@pytest.fixture(scope="module")
def images(shapes):
    return [example.image for example in shapes.splits["val"]]


def test_sentences_join_captions_without_leaked_lines(captioner, text_encoder):
    assert {"zebra", "circle"} <= set(captioner.bundles[0].token_index.folded_words)
    assert sorted(text_encoder.encoded) == sorted(SENTENCES)


def test_sentences_alone_ignore_training_captions(recipe, shapes, images, tmp_path):
    captioner = tfcaption.train(recipe.change(pairs=False, epochs=10), shapes, tmp_path)
    assert "circle" not in captioner.bundles[0].token_index.folded_words
    assert all("zebra" in caption.text for caption in captioner.caption(images))
    assert captioner.run.read_metrics()["val"]["copied"] > 0


def test_changed_sentences_prevent_resuming(captioner, shapes, monkeypatch):
    monkeypatch.setattr("tfcaption.papers.capdec.read_sentences", lambda path: SENTENCES)
    with pytest.raises(tfcaption.InputError, match="its data was different"):
        tfcaption.train(captioner.recipe, shapes, captioner.run.path)


def test_init_does_not_inherit_sentences(captioner):
    assert select_recipe(None, captioner.run).sentences == ""


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sentences": "", "pairs": False}, "requires `sentences`"),
        ({"sentences": "missing.txt"}, "Cannot read missing.txt"),
        ({"finetune_epochs": 1}, "`finetune_epochs` must be 0"),
        ({}, "a text tower"),
    ],
)
def test_invalid_settings_are_refused(recipe, shapes, tmp_path, monkeypatch, settings, message):
    monkeypatch.setattr(Backbone, "has_text_tower", False)
    with pytest.raises(tfcaption.InputError, match=message):
        tfcaption.train(recipe.change(**settings), shapes, tmp_path)


def test_sentences_in_another_language_are_refused(command, tmp_path):
    (tmp_path / "zh.txt").write_text("一只狗在草地上跑。", encoding="utf-8")
    status, _, stderr = command(
        *("train", "--paper", "capdec", "--data", "shapes:train=24,val=6,test=6,size=64"),
        *("--sentences", tmp_path / "zh.txt", "--out", tmp_path / "run"),
    )
    assert status == 2 and "The language of --sentences is 'zh'" in stderr


def test_confidence_is_equal_in_memory_command_and_export(captioner, images, command, tmp_path):
    assert captioner.bundles[0].encoder.state["calibration"].any()
    expected = [caption.confidence for caption in captioner.caption(images)]
    assert len(set(expected)) > 1 and all(0 <= x <= 1 for x in expected)
    stdout = command("caption", *images, "--model", captioner.run.path, "--json")[1]
    assert [json.loads(x)["confidence"] for x in stdout.splitlines()] == pytest.approx(expected)
    served = tf.saved_model.load(captioner.export(tmp_path)).signatures["serving_default"]
    outputs = served(images=tf.constant([*(path.read_bytes() for path in images), b""]))
    np.testing.assert_allclose(outputs["confidence"], [*expected, 0], atol=1e-3)


@pytest.mark.parametrize(("threshold", "is_marked"), [(0, False), (1.1, True)])
def test_plain_output_marks_low_confidence(
    captioner, images, command, monkeypatch, threshold, is_marked
):
    monkeypatch.setattr("tfcaption.cli.caption.LOW_CONFIDENCE", threshold)
    monkeypatch.setattr("tfcaption.cli.caption.load_captioner", lambda *_: captioner)
    assert ("[check: confidence 0." in command("caption", images[0])[1]) == is_marked


def test_baselines_match_numpy_and_reach_report(captioner, shapes, tmp_path):
    train, validation = shapes.splits["train"], shapes.splits["val"]
    encoder = captioner.bundles[0].encoder
    index, queries = (
        np.float64(read_pooled_vectors(encoder.extract_features(x, "float32")))
        for x in (train, validation)
    )
    nearest = (queries @ index.T / np.linalg.norm(index, axis=1)).argmax(1)
    expected = tfcaption.score(
        {x.id: train[row].captions[0] for x, row in zip(validation, nearest, strict=True)},
        {x.id: x.captions for x in validation},
        metrics=["CIDEr"],
    ).values["CIDEr"]
    metrics = captioner.run.read_metrics()["val"]
    assert metrics["nearest_neighbour"]["CIDEr"] == pytest.approx(expected)
    page = tfcaption.report(captioner, out=tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"<td>{100 * expected:.1f}</td>" in page
    assert f"{100 * metrics['copied']:.1f}%<small>from training" in page


def test_clip_score_matches_numpy_in_evaluate_and_score(captioner, shapes, command, tmp_path):
    examples, result = shapes.splits["val"], captioner.evaluate(clipscore=True, per_image=True)
    captions = [row["caption"] for row in result["per_image"]]
    features = captioner.bundles[0].encoder.extract_features(examples, "float32")
    a, b = np.float64(read_pooled_vectors(features)), HashingTextEncoder().encode(captions)
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    expected = 2.5 * np.maximum(cosines, 0)
    np.testing.assert_allclose([x["CLIPScore"] for x in result["per_image"]], expected, atol=1e-3)

    with (tmp_path / "a.csv").open("w", newline="") as file:
        names = (example.image.name for example in examples)
        csv.writer(file).writerows([("image", "caption"), *zip(names, captions, strict=True)])
    arguments = "score", tmp_path / "a.csv", tmp_path / "a.csv", "--clipscore", "--json"
    assert command(*arguments)[0] == 2
    stdout = command(*arguments, "--images", examples[0].image.parent)[1]
    assert json.loads(stdout)["CLIPScore"] == pytest.approx(result["CLIPScore"]) != 0


def test_sentence_cache_survives_reordering_and_corruption(backbone, text_encoder, monkeypatch):
    loaded, texts = load_backbone(backbone), ["one", "two", "three"]
    monkeypatch.setattr(text_encoder, "encoded", [])
    expected = sentence_features.encode_sentences(loaded, texts)
    actual = sentence_features.encode_sentences(loaded, ["four", *texts[::-1]])
    np.testing.assert_array_equal(actual[:0:-1], expected)
    assert text_encoder.encoded == [*texts, "four"]
    for path in sentence_features.open_sentence_cache(loaded).directory.glob("*/*.npz"):
        path.write_bytes(path.read_bytes()[:-30])
    np.testing.assert_array_equal(sentence_features.encode_sentences(loaded, texts), expected)
