"""A model that has memorized one caption writes it back character for character."""

from dataclasses import replace

import pytest
import tensorflow as tf
import tiny

import tfcaption

pytestmark = pytest.mark.usefixtures("without_xla")

CAPTIONS = {
    "en": "The iPhone 15 costs €70 (was $99.50), weighs 3.5 kg and works at -20℃.",
    "fr": "L'été, un T-shirt « bleu » coûte 70 € ; c’est cher !",
    "zh": "iPhone 15 Pro 手机壳，ＸＬ码，耐寒-20℃（新款）！",
    "ar": "كَلْبٌ يركض، على العشب؟ ١٢٣",
    "hi": "तालाब के किनारे बगुला खड़ा है। कीमत ₹500।",
}
# One validation image scores 0, so the last epoch is kept.
SETTINGS = {"epochs": 4, "batch_images": 1, "learning_rate": 0.03, "beam": 1}


def create_dataset(shapes, language):
    splits = {"train": shapes.splits["train"], "val": shapes.splits["val"][:1]}
    return tfcaption.Dataset(
        {k: [replace(x, captions=CAPTIONS[language]) for x in xs] for k, xs in splits.items()},
        language=language,
    )


@pytest.mark.parametrize("language", CAPTIONS)
def test_caption_and_export_reproduce_caption(shapes, backbone, tmp_path, language):
    recipe = tiny.recipe("nic", backbone, **SETTINGS)
    tfcaption.train(recipe, create_dataset(shapes, language), tmp_path / "run")
    captioner, image = tfcaption.load(tmp_path / "run"), shapes.splits["test"][0].image
    assert captioner.caption(image)[0].text == CAPTIONS[language]
    model = tf.saved_model.load(captioner.export(tmp_path / "export"))
    outputs = model.signatures["serving_default"](tf.constant([image.read_bytes()]))
    assert outputs["caption"].numpy()[0].decode() == CAPTIONS[language]


def test_init_from_lowercased_run_writes_caption_as_typed(shapes, backbone, tmp_path):
    data, recipe = create_dataset(shapes, "en"), tiny.recipe("nic", backbone, **SETTINGS)
    parent = tfcaption.train(recipe, data, tmp_path / "parent", tokenizer="normalized")
    [lowercased] = parent.run.read_predictions("val").values()
    assert lowercased.startswith("the iphone 15 costs") and not lowercased.endswith(".")
    child = tfcaption.train(data=data, out=tmp_path / "child", init=parent.run.path, **SETTINGS)
    assert list(child.run.read_predictions("val").values()) == [CAPTIONS["en"]]
