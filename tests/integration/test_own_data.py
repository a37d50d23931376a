"""Users' own files, boxes, decoders and earlier runs."""

import json
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
import tiny
from run_checks import format_settings

import tfcaption
from tfcaption import Dataset, layers
from tfcaption.data import make_shapes
from tfcaption.inference.caption import Caption
from tfcaption.inference.predictor import Predictor
from tfcaption.models.decoder import repeat_for_sequences
from tfcaption.text import END
from tfcaption.training.train_step import TOTALS, TrainStep

pytestmark = pytest.mark.usefixtures("without_xla")


def create_captions(texts):
    return [Caption(text, (), 0.0, True, index) for index, text in enumerate(texts)]


@pytest.fixture
def table(shapes, tmp_path):
    """The path of a CSV of captions, beside its images."""
    rows = ["image,caption,split"]
    for split, examples in shapes.splits.items():
        for example in examples:
            shutil.copy(example.image, tmp_path)
            rows += [f'{example.image.name},"{caption}",{split}' for caption in example.captions]
    (tmp_path / "captions.csv").write_text("\n".join(rows))
    return tmp_path / "captions.csv"


def test_own_boxes_and_unreadable_image(command, table, shapes, backbone, tmp_path):
    examples = shapes.list_examples()
    results = [
        {"image_id": x.image.name, "bbox": [box.x, box.y, box.width, box.height], "score": 0.9}
        for x in examples[1:]  # The first has no region at all.
        for box in x.boxes
    ]
    boxes, run, image = tmp_path / "boxes.json", tmp_path / "run", examples[-1].image
    boxes.write_text(json.dumps(results))
    (tmp_path / examples[3].image.name).write_bytes(b"")
    settings = format_settings(tiny.recipe("adaptive", backbone))
    status, stdout, stderr = command(
        "train", "--data", table, "--boxes", boxes, "--out", run, *settings
    )
    assert status == 0 and "CIDEr-D" in stdout
    assert examples[3].image.name in stderr and "23 images" in stderr
    status, _, stderr = command("caption", image, "--model", run)
    assert status == 2 and "--boxes" in stderr
    assert command("caption", image, "--model", run, "--boxes", boxes)[0] == 0
    assert command("evaluate", run, "--split", "test")[0] == 0

    # An image that the boxes file does not list fails alone.
    results = tfcaption.load(run).stream([examples[0].image, image], boxes=boxes)
    assert [type(result) for _, result in results] == [tfcaption.InputError, Caption]


def test_wrong_image_directory_fails_before_training(command, table, tmp_path):
    (tmp_path / "empty").mkdir()
    arguments = "--data", table, "--images", tmp_path / "empty", "--out", tmp_path / "run"
    status, _, stderr = command("train", *arguments)
    assert status == 2 and "--images" in stderr
    assert not (tmp_path / "run").exists()


def test_init_keeps_weights_and_adds_new_words(trained, shapes, tmp_path):
    def rename_color(example):
        return replace(example, captions=[x.replace("red", "crimson") for x in example.captions])

    parent = trained("soft")
    data = Dataset({name: list(map(rename_color, x)) for name, x in shapes.splits.items()})
    child = tfcaption.train(data=data, out=tmp_path, init=parent.run.path, epochs=1)
    assert child.vocabulary.words == (*parent.vocabulary.words, "crimson")
    assert child.history[0]["loss"] < parent.history[0]["loss"]
    assert np.allclose(child.word_vectors[:-1], parent.word_vectors, atol=0.01)


def test_init_from_another_paper_copies_matching_weights(trained, shapes, tmp_path, capsys):
    parent = trained("soft")
    settings = {"epochs": 1, "learning_rate": 0, "keyword_units": 32, "attention_units": 9}
    child = tfcaption.train("keyword", shapes, tmp_path, init=parent.run.path, **settings)
    assert (child.recipe.backbone, child.recipe.units) == (parent.recipe.backbone, 32)
    old, new = parent.run.read_weights(), child.run.read_weights()
    matching = [name for name in old if name in new and old[name].shape == new[name].shape]
    assert "decoder/output_bias" in matching and "decoder/attention/energy" not in matching
    for name in matching:
        np.testing.assert_array_equal(new[name], old[name], name)
    assert f"a run of soft: {len(matching)} of " in capsys.readouterr().err


def test_finetuned_weights_are_kept_and_bypass_frozen_cache(backbone, tmp_path):
    data = make_shapes(64, 1, 6, size=64)  # One image scores 0, so the last epoch is kept.
    recipe = tiny.recipe("soft", backbone, epochs=1, finetune_epochs=3, finetune_rate=0.02)
    finetuned = tfcaption.train(recipe, data, tmp_path, finetune_from="block3")
    loaded = tfcaption.load(tmp_path)
    encoder = loaded.bundles[0].encoder
    frozen = encoder.backbone.model.get_layer("block3_conv1").kernel.numpy()
    assert np.abs(encoder.finetuned_layers.weights[0].numpy() - frozen).max() > 0.01
    assert "grid" not in encoder.extract_features(data.splits["test"], "float32").read(0)
    images = [example.image for example in data.splits["test"]]
    captions = finetuned.caption(images)
    assert loaded.caption(images) == captions
    loaded.evaluate(data, "test")
    assert list(loaded.run.read_predictions("test").values()) == [x.text for x in captions]


@pytest.mark.parametrize("paper", ["semantic", "keyword"])
def test_held_out_references_reach_no_input(paper, backbone, shapes, tmp_path, monkeypatch):
    """The papers that retrieve are those that could leak."""
    recorded = []

    def record_step(self, shards, *_):
        recorded.append([np.asarray(x) for x in shards[0]["features"].values()])
        return dict.fromkeys(TOTALS, 1.0)

    def record_prediction(self, features, config, inputs=None):
        bundle, indices = self.bundles[0], range(len(features[0]))
        recorded.append([inputs, bundle.vocabulary.words, bundle.get_arrays()])
        outputs = bundle.encoder(features[0].read_batch(indices))
        recorded.append({name: output.numpy() for name, output in outputs.items()})
        return create_captions(["a"] * len(indices))

    monkeypatch.setattr(TrainStep, "__call__", record_step)
    monkeypatch.setattr(Predictor, "predict_features", record_prediction)
    held_out = {
        name: [replace(x, captions=["a red zebra"], keywords=["red"]) for x in shapes.splits[name]]
        for name in ("val", "test")
    }
    for name, splits in (("original", shapes.splits), ("changed", shapes.splits | held_out)):
        recipe = tiny.recipe(paper, backbone, epochs=1)
        tfcaption.train(recipe, Dataset(splits), tmp_path / name).evaluate(Dataset(splits), "test")
    assert len(recorded) > 12
    np.testing.assert_equal(recorded[: len(recorded) // 2], recorded[len(recorded) // 2 :])


def test_patience_stops_training(backbone, shapes, tmp_path, monkeypatch):
    texts = iter([[example.captions[0] for example in shapes.splits["val"]]])
    monkeypatch.setattr(
        Predictor, "predict_features", lambda *_: create_captions(next(texts, ["nothing"] * 6))
    )
    recipe = tiny.recipe("nic", backbone, epochs=9, patience=2, precision="bfloat16")
    history = tfcaption.train(recipe, shapes, tmp_path).history
    assert [record["best"] for record in history] == [True, False, False]
    assert history[-1]["loss"] < history[0]["loss"]


def test_captions_beyond_max_words_are_trained_whole(
    backbone, shapes, tmp_path, monkeypatch, capsys
):
    targets = []

    def record_step(self, shards, *_):
        targets.append(shards[0]["captions"].targets.numpy())
        return dict.fromkeys(TOTALS, 1.0)

    monkeypatch.setattr(TrainStep, "__call__", record_step)
    recipe = tiny.recipe("nic", backbone, epochs=1, max_words=3, beam=1)
    captioner = tfcaption.train(recipe, shapes, tmp_path)
    captions = [text for example in shapes.splits["train"] for text in example.captions]
    token_count = sum(len(captioner.tokenizer.tokenize(text)) + 1 for text in captions)
    assert sum(np.count_nonzero(batch) for batch in targets) == token_count
    assert sum(np.sum(batch == END) for batch in targets) == len(captions)
    assert f"{len(captions)} captions are longer than the limit of 3" in capsys.readouterr().err


@dataclass(frozen=True)
class LeakyRecipe(tfcaption.Recipe):
    leak: float = 0.5


class LeakyDecoder(tfcaption.Decoder):
    def __init__(self, vocabulary_size, leak=0.0, **kwargs):
        super().__init__(vocabulary_size, **kwargs)
        self.leak = leak
        self.image = layers.Projection(self.embedding)

    def prepare(self, inputs, noise):
        return {"image": self.image(inputs["regions"][:, 0])}

    def start(self, memory, condition):
        return {"h": repeat_for_sequences(memory["image"], condition)}

    def embed(self, token_ids, noise):
        return self.lookup(token_ids, noise)

    def step(self, memory, state, embedded, noise):
        h = self.leak * state["h"] + embedded
        return {"h": h}, h, {}


def test_own_stepwise_decoder_and_recipe(backbone, shapes, tmp_path):
    recipe = LeakyRecipe("leaky", backbone, embedding=16, epochs=2, leak=0.25)
    image = shapes.splits["test"][0].image
    captioner = tfcaption.train(recipe, shapes, tmp_path, decoder=LeakyDecoder)
    loaded = tfcaption.load(tmp_path, decoder=LeakyDecoder)
    assert loaded.bundles[0].decoder.leak == 0.25
    assert loaded.caption(image) == captioner.caption(image)
    with pytest.raises(tfcaption.InputError, match=r"LeakyDecoder.*`decoder`"):
        tfcaption.load(tmp_path)
