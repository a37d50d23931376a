"""Each paper's SavedModel gives the captions of `caption`, in a process without tfcaption."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from PIL import ExifTags, Image
from tensorflow.core.framework.tensor_pb2 import TensorProto

import tfcaption
from tfcaption.data import Box, make_shapes

LANGUAGES_BY_PAPER = dict.fromkeys(["nic", "soft", "hard", "semantic", "adaptive"], "en")
LANGUAGES_BY_PAPER |= dict.fromkeys(["eca", "keyword"], "zh")
CLIENT_PROGRAM = """
import json, sys
sys.modules["tfcaption"] = sys.modules["keras"] = None
import tensorflow as tf

paths, directories = json.loads(sys.argv[1])
images = [open(path, "rb").read() for path in paths]
batches = [images, *([image] for image in images), [images[0], b"not an image"]]
outputs = []
for directory in directories:
    serve = tf.saved_model.load(directory).signatures["serving_default"]
    outputs.append([
        {name: x.numpy().tolist() for name, x in serve(images=tf.constant(batch)).items()}
        for batch in batches
    ])
print(json.dumps(outputs, default=bytes.decode))
"""


@dataclass
class Export:
    """A run's captions, its SavedModel, and that model's outputs for each batch of the client."""

    captions: list
    directory: Path
    outputs: list | None = None


@pytest.fixture(scope="module")
def image_paths(tmp_path_factory, session_cache):
    """Seven files of different sizes and formats."""
    directory = tmp_path_factory.mktemp("images")
    images = [Image.open(example.image) for example in make_shapes(0, 0, 7, size=64).splits["test"]]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    transparent = images[3].convert("RGBA")
    transparent.putalpha(Image.linear_gradient("L").resize(transparent.size))
    images[0].save(directory / "plain.jpg")
    images[1].resize((150, 90)).save(directory / "wide.png")
    images[2].convert("L").resize((40, 70)).save(directory / "grey.jpg")
    transparent.save(directory / "alpha.png")
    images[4].resize((80, 50)).rotate(90, expand=True).save(directory / "rotated.jpg", exif=exif)
    images[5].quantize(16).save(directory / "palette.png")
    images[6].resize((32, 32)).save(directory / "png.jpg", "PNG")
    return sorted(directory.iterdir())


@pytest.fixture(scope="module")
def exports(trained, image_paths, tmp_path_factory):
    """By paper, the `Export` of a run directory that was moved, and deleted after the export."""
    root, exports = tmp_path_factory.mktemp("exports"), {}
    for paper, language in LANGUAGES_BY_PAPER.items():
        run_path = shutil.copytree(trained(paper, language).run.path, root / "moved")
        captioner = tfcaption.load(run_path)
        exports[paper] = Export(captioner.caption(image_paths), captioner.export(root / paper))
        shutil.rmtree(run_path)
    request = json.dumps([image_paths, [x.directory for x in exports.values()]], default=str)
    command = [sys.executable, "-c", CLIENT_PROGRAM, request]
    process = subprocess.run(command, cwd=root, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    for export, outputs in zip(exports.values(), json.loads(process.stdout), strict=True):
        export.outputs = outputs
    return exports


@pytest.fixture(scope="module")
def signatures(exports):
    papers = "keyword", "adaptive"
    return {paper: tf.saved_model.load(exports[paper].directory).signatures for paper in papers}


@pytest.mark.parametrize("paper", LANGUAGES_BY_PAPER)
def test_batched_and_single_outputs_equal_captioner(exports, paper):
    captions, (batched, *singles, _) = exports[paper].captions, exports[paper].outputs
    texts, scores = [x.text for x in captions], [x.score for x in captions]
    tolerance = min(3e-4, np.ptp(scores) / 10)  # Far less than the images' scores differ by.
    assert exports[paper].directory.name == "1"
    assert batched["caption"] == texts == [outputs["caption"][0] for outputs in singles]
    assert np.abs(np.subtract(batched["score"], scores)).max() < tolerance
    assert ("attention" in batched) == (paper != "nic")
    if paper not in ("nic", "adaptive"):
        expected = captions[0].explanation.attention
        assert np.allclose(batched["attention"][0][: len(expected)], expected, atol=1e-3)


@pytest.mark.parametrize("paper", LANGUAGES_BY_PAPER)
def test_unreadable_image_does_not_fail_batch(exports, paper):
    outputs = exports[paper].outputs[-1]
    assert outputs["ok"] == [True, False]
    assert outputs["caption"] == [exports[paper].captions[0].text, ""]


@pytest.mark.parametrize("paper", ["eca", "keyword", "adaptive"])
def test_weights_are_stored_once(exports, paper):
    reader = tf.train.load_checkpoint(str(exports[paper].directory / "variables" / "variables"))
    names = [name for name in reader.get_variable_to_shape_map() if "VARIABLE_VALUE" in name]
    matrices = [x.tobytes() for x in map(reader.get_tensor, names) if x.ndim > 1]
    assert len(matrices) == len(set(matrices)) > 8


@pytest.mark.parametrize("paper", LANGUAGES_BY_PAPER)
def test_each_paper_saves_its_figures(exports, paper, tmp_path):
    paths = exports[paper].captions[0].save_plots(tmp_path, "image")
    assert len(paths) == (2 if paper in ("eca", "keyword") else 1)
    assert all(Image.open(path).width > 100 for path in paths)


def test_with_keywords_equals_captioner_under_any_padding(signatures, trained, image_paths):
    rows = [["红色", "", ""], ["红色", "红色", "红色"], ["红色", "", "蓝色"], ["红色", "飞机", ""]]
    images = tf.constant([image_paths[0].read_bytes()] * len(rows))
    outputs = signatures["keyword"]["with_keywords"](images=images, keywords=tf.constant(rows))
    [expected] = trained("keyword", "zh").caption(image_paths[0], keywords="红色")
    assert [text.decode() for text in outputs["caption"].numpy()] == [expected.text] * 3 + [""]
    assert np.allclose(outputs["score"][:3], expected.score, atol=1e-4)
    assert outputs["known"].numpy().tolist() == [[True] * 3] * 3 + [[True, False, True]]


@pytest.mark.parametrize("padding", [0, 15])
def test_with_boxes_equals_captioner_under_any_padding(signatures, trained, image_paths, padding):
    images = tf.constant([image_paths[-1].read_bytes()])
    boxes = tf.constant([[[15.0, 9, 60, 45], [padding] * 4]])
    outputs = signatures["adaptive"]["with_boxes"](images=images, boxes=boxes)
    [expected] = trained("adaptive").caption(image_paths[-1], boxes=[[Box(15, 9, 60, 45)]])
    assert outputs["caption"][0].numpy().decode() == expected.text
    assert np.allclose(expected.explanation.boxes, [[0.1, 0.1, 0.6, 0.5]], atol=1e-3)
    assert np.allclose(outputs["regions"][0, :2], [[0.1, 0.1, 0.6, 0.5], [0] * 4], atol=1e-3)


def read_fields(message, number):
    """Return the values of a field of a serialized message, through protobuf's own parser."""
    fields = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]


@pytest.mark.parametrize("paper", ["keyword", "adaptive"])
def test_warmup_requests_run_every_signature(exports, signatures, paper):
    path = exports[paper].directory / "assets.extra" / "tf_serving_warmup_requests"
    signature_names = []
    for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        [request] = read_fields(read_fields(record, 6)[0], 1)  # predict_log.request
        [name] = read_fields(read_fields(request, 1)[0], 3)  # model_spec.signature_name
        inputs = {}
        for entry in read_fields(request, 2):  # inputs
            [key], [value] = read_fields(entry, 1), read_fields(entry, 2)
            inputs[key.decode()] = tf.constant(tf.make_ndarray(TensorProto.FromString(value)))
        assert signatures[paper][name.decode()](**inputs)["ok"].numpy().tolist() == [True]
        signature_names.append(name.decode())
    assert sorted(signature_names) == sorted(signatures[paper])


def test_bans_are_exported_and_earlier_version_is_kept(exports, trained, image_paths):
    first_directory, word = exports["soft"].directory, exports["soft"].captions[0].words[1]
    second_directory = trained("soft").export(first_directory.parent, ban=word)
    serve = tf.saved_model.load(second_directory).signatures["serving_default"]
    words = serve(images=tf.constant([path.read_bytes() for path in image_paths]))["words"]
    assert word.encode() not in words.numpy()
    assert sorted(path.name for path in first_directory.parent.iterdir()) == ["1", "2"]
