"""A LiteRT export decodes as TensorFlow does. The decoders have random weights."""

import json
import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
import tiny
from keras import layers
from PIL import ExifTags, Image

from tfcaption.data import make_shapes, read_image
from tfcaption.decoding.constraints import build_constraints
from tfcaption.errors import InputError
from tfcaption.export import litert_client
from tfcaption.export.litert import export_litert
from tfcaption.export.litert_client import LiteRTCaptioner, resize_image
from tfcaption.features.backbones import load_backbone
from tfcaption.inference.generation import (
    DecodingConfig,
    compute_features,
    generate,
    list_backbones,
)
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.corpus import Corpus, tokenize_examples
from tfcaption.papers.registry import create_decoder, create_encoder, get_paper
from tfcaption.recipes import RECIPES
from tfcaption.text import END, PAD, RESERVED, Tokenizer, Vocabulary

CONFIG = DecodingConfig(beam=3, max_words=8, length_penalty=0.7, no_repeat=2)
TEXTS = [
    'A man\'s dog sees "Rex", in Paris. It runs!',
    "Two dogs (one black-and-white) don't run in Paris.",
    "一只狗在玩 iPhone 15 手机。",
]
CLIENT_PROGRAM = """
import runpy, sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "tfcaption"]))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


class TransformerDecoder(keras.Layer):
    def __init__(self, vocabulary_size, **kwargs):
        super().__init__(**kwargs)
        self.embedding = layers.Embedding(vocabulary_size, 8, mask_zero=True)
        self.self_attention = layers.MultiHeadAttention(2, 4)
        self.cross_attention = layers.MultiHeadAttention(2, 4)
        self.norm = layers.LayerNormalization()
        self.classifier = layers.Dense(vocabulary_size)

    def call(self, inputs, training=False):
        x = self.embedding(inputs["token_ids"])
        x = self.norm(x + self.self_attention(x, x, use_causal_mask=True))
        return self.classifier(x + self.cross_attention(x, inputs["regions"]))


class GRUDecoder(keras.Layer):
    def __init__(self, vocabulary_size, **kwargs):
        super().__init__(**kwargs)
        self.embedding = layers.Embedding(vocabulary_size, 8)
        self.projection = layers.Dense(8)
        self.gru = layers.GRU(8, return_sequences=True)
        self.classifier = layers.Dense(vocabulary_size)

    def call(self, inputs, training=False):
        state = self.projection(inputs["pooled"])
        return self.classifier(self.gru(self.embedding(inputs["token_ids"]), initial_state=state))


class BesselDecoder(keras.Layer):
    def __init__(self, vocabulary_size, **kwargs):
        super().__init__(**kwargs)
        self.embedding = layers.Embedding(vocabulary_size, vocabulary_size)

    def call(self, inputs, training=False):
        return tf.math.bessel_i0e(self.embedding(inputs["token_ids"]))


@pytest.fixture(scope="module")
def examples(session_cache):
    return make_shapes(24, 6, 6, size=64).splits["train"]


@pytest.fixture(scope="module")
def images(examples):
    return [
        read_image(example.image)[: 64 - 8 * index] for index, example in enumerate(examples[:4])
    ]


@pytest.fixture(scope="module")
def create_bundle(examples, backbone, tmp_path_factory):
    tokenizer = Tokenizer.fit("en", TEXTS)
    vocabulary_texts = [*TEXTS, *(text for example in examples for text in example.captions)]
    vocabulary = Vocabulary.build(map(tokenizer.tokenize, vocabulary_texts), 1, 1000)
    corpus = Corpus(examples, tokenize_examples(examples, tokenizer), tokenizer, vocabulary)
    default_backbone = load_backbone(backbone)

    def create(name, decoder_class=None, loaded_backbone=default_backbone, **settings):
        if name == "adaptive":
            settings["detector"] = tiny.save_detector(tmp_path_factory.mktemp("detector"), backbone)
        recipe = tiny.recipe(name, backbone, **settings)
        paper = get_paper(recipe, decoder_class)
        encoder = create_encoder(paper, recipe, loaded_backbone, {})
        encoder.is_finetuned = bool(recipe.finetune_epochs)
        encoder.load_state(encoder.fit(corpus, encoder.extract_features(examples, "float32"))[0])
        decoder = create_decoder(paper, recipe, len(vocabulary), encoder)
        generator = np.random.default_rng(0)
        for weight in decoder.trainable_weights:
            weight.assign(generator.normal(0, 0.5, weight.shape))
        return ModelBundle(recipe, tokenizer, vocabulary, encoder, decoder)

    return create


@pytest.fixture(scope="module")
def bundle(create_bundle):
    return create_bundle("eca")


@pytest.fixture(scope="module")
def export_path(bundle, tmp_path_factory):
    return export_litert([bundle], tmp_path_factory.mktemp("export"), CONFIG, ())


def generate_expected(bundles, images, ban=(), config=CONFIG):
    """Return TensorFlow's captions, scores and `finished` flags for the client's pixels.

    TensorFlow's resizing may round a tie the other way, and random weights amplify that.
    """
    vocabulary, tokenizer = bundles[0].vocabulary, bundles[0].tokenizer
    inputs = {
        key: np.stack([resize_image(image, backbone.size, "bilinear") for image in images])
        for key, backbone in list_backbones(bundles).items()
    }
    constraints = build_constraints(vocabulary, tokenizer, ban=ban)
    best = generate(bundles, compute_features(bundles, inputs), config, constraints)["best"]
    captions = [tokenizer.detokenize(vocabulary.decode(ids)) for ids in best.token_ids.numpy()]
    return captions, best.scores.numpy(), best.finished.numpy()


def assert_same_outputs(path, bundles, images, ban=()):
    expected_captions, expected_scores, expected_flags = generate_expected(bundles, images, ban)
    client = LiteRTCaptioner(path)
    outputs = [client.generate_outputs(image) for image in images]
    assert [client.detokenize_ids(x["token_ids"]) for x in outputs] == expected_captions
    assert [x["finished"] for x in outputs] == expected_flags.tolist()
    np.testing.assert_allclose([x["score"] for x in outputs], expected_scores, rtol=1e-3)


@pytest.mark.parametrize("paper", sorted(RECIPES.keys() - {"eca", "soft", "nic"}))
def test_paper_matches_tensorflow(paper, create_bundle, images, tmp_path):
    """The three other papers are covered below."""
    bundles = [create_bundle(paper)]
    assert_same_outputs(export_litert(bundles, tmp_path, CONFIG, ()), bundles, images)


@pytest.mark.parametrize("decoder_class", [TransformerDecoder, GRUDecoder])
def test_call_only_decoder_matches_tensorflow(decoder_class, create_bundle, images, tmp_path):
    bundles = [create_bundle("soft", decoder_class)]
    assert_same_outputs(export_litert(bundles, tmp_path, CONFIG, ()), bundles, images)


def test_ensemble_with_two_backbones_and_ban(create_bundle, images, tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [keras.Input((24, 24, 3)), layers.Rescaling(1 / 255), layers.Conv2D(8, 8, 8)]
    )
    bundles = [
        create_bundle("soft", finetune_epochs=1),
        create_bundle("nic", loaded_backbone=load_backbone(model)),
    ]
    caption = generate_expected(bundles, images[:1])[0][0]
    ban = [next(word for word in caption.split() if word.isalpha())]
    path = export_litert(bundles, tmp_path, CONFIG, ban)
    assert json.loads((path / "inputs.json").read_bytes()) == {
        "pixels": {"size": tiny.SIZE, "method": "bilinear"},
        "pixels_1": {"size": 24, "method": "bilinear"},
    }
    assert_same_outputs(path, bundles, images, ban)
    assert LiteRTCaptioner(path).caption_image(images[0]) != caption


def test_client_runs_without_tensorflow(bundle, export_path, images, tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    command = [sys.executable, "-Xutf8", "-c", CLIENT_PROGRAM, export_path / "caption.py", *paths]
    output = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")
    captions = generate_expected([bundle], images)[0]
    assert len(set(captions)) > 1
    assert output.splitlines() == [f"{x}\t{y}" for x, y in zip(paths, captions, strict=True)]


def test_quantized_export_is_next_version_and_smaller(bundle, export_path, images):
    config = replace(CONFIG, max_words=1)  # The score of one step is continuous in the weights.
    path = export_litert([bundle], export_path.parent, config, (), quantize=True)
    assert (
        sorted(x.name for x in path.parent.iterdir()) == [export_path.name, path.name] == ["1", "2"]
    )
    weight_count = bundle.decoder.count_params() + bundle.encoder.backbone.model.count_params()
    float_size, quantized_size = ((x / "model.tflite").stat().st_size for x in (export_path, path))
    assert float_size - quantized_size > 2 * weight_count  # Of the 3 bytes that each can save.
    scores = [LiteRTCaptioner(path).generate_outputs(image)["score"] for image in images]
    np.testing.assert_allclose(
        scores, generate_expected([bundle], images, (), config)[1], atol=0.05
    )


def test_detokenization_matches_tokenizer(bundle, export_path):
    client, vocabulary = LiteRTCaptioner(export_path), bundle.vocabulary
    for text in TEXTS:
        token_ids = vocabulary.encode(bundle.tokenizer.tokenize(text))
        assert client.detokenize_ids([*token_ids, END, PAD]) == text
    for token_ids in np.random.default_rng(0).integers(RESERVED, len(vocabulary), (200, 6)):
        expected = bundle.tokenizer.detokenize(vocabulary.decode(token_ids))
        assert client.detokenize_ids([*token_ids, END, PAD]) == expected


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
@pytest.mark.parametrize("shape", [(75, 100), (9, 50), (32, 32), (1, 1)])
def test_resize_matches_tensorflow(method, shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    expected = tf.image.resize(image, (32, 32), method, antialias=True).numpy().clip(0, 255)
    np.testing.assert_allclose(resize_image(image, 32, method), expected, atol=0.51)


def test_client_reads_files_as_tfcaption_does(images, tmp_path):
    image, exif = Image.fromarray(images[1]), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.save(tmp_path / "rotated.jpg", exif=exif)
    image.quantize(16).save(tmp_path / "palette.png")
    Image.fromarray(images[1][..., 0].astype(np.uint16) * 257).save(tmp_path / "16-bit.png")
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.save(tmp_path / "alpha.png")
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(litert_client.read_image(path), read_image(path), atol=1)


@pytest.mark.parametrize("image", [np.ones((8, 8, 3)), np.ones((8, 8), np.uint8)])
def test_client_rejects_other_arrays(export_path, image):
    with pytest.raises(ValueError, match="uint8 array of shape"):
        LiteRTCaptioner(export_path).caption_image(image)


def test_unsupported_op_is_named_and_nothing_is_written(create_bundle, tmp_path):
    with pytest.raises(InputError, match="no builtin op for BesselI0e"):
        export_litert([create_bundle("soft", BesselDecoder)], tmp_path, CONFIG, ())
    assert not list(tmp_path.iterdir())


def test_runtime_failure_writes_nothing(bundle, tmp_path, monkeypatch):
    monkeypatch.setattr("tfcaption.export.litert._convert_function", lambda *_: b"not a model")
    with pytest.raises(InputError, match="LiteRT cannot run this model"):
        export_litert([bundle], tmp_path, CONFIG, ())
    assert not list(tmp_path.iterdir())


def test_run_with_given_boxes_is_refused(bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle.encoder, "required_inputs", frozenset({"boxes"}))
    with pytest.raises(InputError, match="trained on given boxes"):
        export_litert([bundle], tmp_path, CONFIG, ())


def test_missing_package_names_extra(bundle, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(InputError, match=r"extra \[litert\]"):
        export_litert([bundle], tmp_path, CONFIG, ())
