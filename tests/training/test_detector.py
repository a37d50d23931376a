import argparse
import io
import json
from contextlib import redirect_stderr, redirect_stdout

import keras
import keras_hub
import numpy as np
import pytest
from PIL import Image

from tfcaption.cli import train_detector as command
from tfcaption.data import select_subset
from tfcaption.detection.dataset import DetectionDataset
from tfcaption.detection.faster_rcnn import load_detector
from tfcaption.errors import InputError, OutputExistsError
from tfcaption.training.detector import evaluate_detector, train_detector

COLORS = {7: (255, 0, 0), 9: (0, 0, 255)}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A random VGG, and non-square images of a red or a blue rectangle. 0.png is corrupt."""
    directory = tmp_path_factory.mktemp("detector")
    keras.utils.set_random_seed(0)
    converter = keras_hub.layers.VGGImageConverter(image_size=(64, 64), scale=1 / 128, offset=-1)
    keras_hub.models.VGGImageClassifier(
        keras_hub.models.VGGBackbone([1, 1, 1, 1], [8, 8, 8, 8], (64, 64, 3)),
        num_classes=2,
        preprocessor=keras_hub.models.VGGImageClassifierPreprocessor(converter),
        pooling="flatten",
        pooling_hidden_dim=32,
    ).save_to_preset(directory / "vgg")
    rng = np.random.default_rng(0)
    categories = [{"id": 7, "name": "red"}, {"id": 9, "name": "blue"}]
    content = {"images": [], "annotations": [], "categories": categories}
    for image_id in range(150):
        x, y, width, height = rng.integers((0, 0, 40, 32), (100, 50, 60, 46)).tolist()
        category_id = (7, 9)[image_id % 2]
        image = Image.new("RGB", (160, 96), (0, 160, 0))
        image.paste(COLORS[category_id], (x, y, x + width, y + height))
        image.save(directory / f"{image_id}.png")
        content["images"].append({"id": image_id, "file_name": f"{image_id}.png"})
        box = {"image_id": image_id, "category_id": category_id, "bbox": [x, y, width, height]}
        content["annotations"].append(box)
    (directory / "0.png").write_bytes(b"not an image")
    (directory / "boxes.json").write_text(json.dumps(content))
    return directory


def run_command(directory, out, *options):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    parser.set_defaults(verbose=True)
    arguments = ["--data", directory / "boxes.json", "--images", directory, "--out", out]
    arguments += ["--backbone", directory / "vgg", *options]
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        command.execute_command(parser.parse_args(map(str, arguments)))
    return stdout.getvalue(), stderr.getvalue()


@pytest.fixture(scope="module")
def training_output(directory):
    stdout, stderr = run_command(directory, directory / "out", "--json", "--proposals", 4)
    return json.loads(stdout), stderr


def test_trained_detector_finds_and_classifies_held_out_objects(directory, training_output):
    report, _ = training_output
    assert report["recall"] > 0.9 and report["AP50"] > 0.8
    assert report == json.loads((directory / "out/detector.json").read_text())
    assert load_detector(directory / "out").classes == ("red", "blue")


def test_corrupt_image_is_reported_and_skipped(directory, training_output):
    report, stderr = training_output
    assert [skipped["item"] for skipped in report["skipped"]] == [str(directory / "0.png")]
    assert "Skipped 1 (" in stderr and str(directory / "0.png") in stderr
    assert report["images"] + report["train_images"] == 149


def test_evaluation_matches_classes_by_name(directory, training_output):
    content = json.loads((directory / "boxes.json").read_text())
    content["categories"] = [{"id": 7, "name": "blue"}, {"id": 9, "name": "red"}]
    path = directory / "swapped.json"
    path.write_text(json.dumps(content))
    scores = evaluate_detector(
        path, directory, directory / "out", backbone=str(directory / "vgg"), proposals=4
    )
    assert scores["recall"] > 0.9 and scores["AP50"] < 0.2


def test_existing_detector_is_not_replaced(directory, training_output):
    expected = (directory / "out/detector.npz").read_bytes()
    with pytest.raises(OutputExistsError, match="already holds a detector"):
        run_command(directory, directory / "out", "--seed", 1)
    assert (directory / "out/detector.npz").read_bytes() == expected


def test_only_own_report_is_replaceable(directory, training_output, tmp_path):
    arguments = directory / "boxes.json", directory, tmp_path
    (tmp_path / "detector.json").write_text('{"threshold": 0.5}')
    with pytest.raises(OutputExistsError, match=r"detector\.json exists"):
        train_detector(*arguments, backbone="missing.keras")
    assert (tmp_path / "detector.json").read_text() == '{"threshold": 0.5}'
    (directory / "out/detector.json").copy_into(tmp_path)
    with pytest.raises(InputError, match="Could not load the backbone"):
        train_detector(*arguments, backbone="missing.keras")


def test_limit_is_random_subset_and_validation_images_are_excluded(
    directory, tmp_path, monkeypatch
):
    selected_ids = []
    from_examples = DetectionDataset.from_examples

    def record_examples(backbone, examples):
        selected_ids.append([example.id for example in examples])
        return from_examples(backbone, examples)

    monkeypatch.setattr(DetectionDataset, "from_examples", record_examples)
    with pytest.raises(InputError, match="left for training"):
        run_command(directory, tmp_path, "--val", directory / "boxes.json", "--limit", 3)
    assert selected_ids == [select_subset(range(150), 3)] * 2
    assert selected_ids[0] != [0, 1, 2]


def test_file_as_output_directory_is_refused_before_loading(directory):
    with pytest.raises(InputError, match="Cannot write to the directory"):
        train_detector(directory / "boxes.json", directory, directory / "1.png", backbone="unused")


@pytest.mark.parametrize("name", ["epochs", "proposals", "head_images", "limit", "seed"])
def test_negative_setting_is_refused(name, tmp_path):
    with pytest.raises(InputError, match=f"`{name}` must be at least"):
        train_detector("boxes.json", "images", tmp_path, **{name: -1})
