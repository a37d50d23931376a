"""Which images `evaluate` scores, and which files a run's methods may replace."""

import json
import shutil
from dataclasses import replace

import pytest
import tiny
from PIL import Image, ImageOps
from run_checks import read_files

import tfcaption
from tfcaption import Dataset, InputError, load_dataset
from tfcaption.data import make_shapes
from tfcaption.runs.presets import write_preset

pytestmark = pytest.mark.usefixtures("without_xla")


def write_table(directory, examples, suffix=".png"):
    """Copy the examples' images to `directory`, and return the path of a CSV with no splits."""
    directory.mkdir(exist_ok=True)
    rows = ["image,caption"]
    for index, example in enumerate(examples):
        Image.open(example.image).save(directory / f"{index}{suffix}", quality=95)
        rows += [f'{index}{suffix},"{caption}"' for caption in example.captions]
    (directory / "captions.csv").write_text("\n".join(rows))
    return directory / "captions.csv"


def list_ids(data):
    return {name: [example.id for example in split] for name, split in data.splits.items()}


def list_scored_ids(result):
    return [row["id"] for row in result["per_image"]]


@pytest.fixture(scope="module")
def examples(session_cache):
    return make_shapes(60, 0, 0, size=64).splits["train"]


@pytest.fixture(scope="module")
def unseen(examples):
    return examples[30:]


@pytest.fixture(scope="module")
def original(backbone, examples, tmp_path_factory, without_xla):
    """The directory of a table of 30 images, each saved twice, and of a run trained on it."""
    root = tmp_path_factory.mktemp("original")
    table = write_table(root / "data", examples[:30] * 2)
    tfcaption.train(tiny.recipe("nic", backbone, beam=2), table, root / "run")
    return root


@pytest.fixture
def root(original, tmp_path):
    """A copy of `original` that a test may modify."""
    root = shutil.copytree(original, tmp_path / "copy")
    path = root / "run/run.json"
    path.write_text(path.read_text().replace(str(original), str(root)))
    return root


@pytest.fixture
def captioner(root):
    return tfcaption.load(root / "run")


@pytest.fixture
def data(captioner):
    return captioner.run.load_dataset()


def test_splits_survive_resaved_images(root, captioner, data):
    for index in range(30):  # With a border, the two copies of an image no longer match.
        path = root / f"data/{index}.png"
        ImageOps.expand(Image.open(path), 6).save(path)
    reloaded = load_dataset(root / "data/captions.csv")
    assert list_ids(reloaded) != list_ids(data)
    assert list_ids(captioner.run.load_dataset()) == list_ids(data)
    assert list_scored_ids(captioner.evaluate(reloaded, per_image=True)) == list_ids(data)["val"]
    with pytest.raises(InputError, match="images have changed"):
        tfcaption.train(captioner.recipe, reloaded, captioner.run.path)


def test_training_images_are_left_out_after_data_changed(root, captioner, data, unseen):
    """Rows are added, and a training image is saved over a validation image."""
    table, replaced = root / "data/captions.csv", data.splits["val"][0]
    Image.open(data.splits["train"][0].image).resize((96, 96)).save(replaced.image)
    with table.open("a") as file:
        for index, example in enumerate(unseen):
            shutil.copy(example.image, root / f"data/new-{index}.png")
            file.write(f'\nnew-{index}.png,"{example.captions[0]}"')
    stored = captioner.run.read_metrics()
    result = captioner.evaluate(per_image=True)
    scored = set(list_scored_ids(result))
    assert set(list_ids(data)["val"]) - scored == {replaced.id}
    assert not scored & set(list_ids(data)["train"])
    assert any(note.startswith("1 of") and "trained on" in note for note in result["notes"])
    assert captioner.run.read_metrics() == stored


def test_preset_leaves_out_training_images_in_other_layout(root, captioner, data, unseen):
    write_preset(captioner.run, root / "preset")
    table = write_table(root / "other", [*data.splits["train"][:6], *unseen[:5]], ".jpg")
    shutil.rmtree(root / "data")
    preset = tfcaption.load(root / "preset")
    result = preset.evaluate(load_dataset(table))
    assert (result["split"], result["images"]) == ("all", 5)
    assert any(note.startswith("6 of 11") for note in result["notes"])
    copies = [x for x in load_dataset(table).list_examples() if int(x.image.stem) < 6]
    with pytest.raises(InputError, match="trained on all 6"):
        preset.evaluate(Dataset({"val": copies}))


def test_init_leaves_out_images_of_parent_and_leaked_copies(root, captioner, data, unseen, capsys):
    seen, leaked = data.splits["train"], shutil.copy(unseen[10].image, root / "leaked.png")
    train = [*unseen[:8], replace(unseen[10], id="leaked", image=leaked)]
    splits = {"val": [*seen[:3], *unseen[8:11]], "test": [*seen[3:5], *unseen[11:14]]}
    new_data = Dataset({"train": train} | splits)
    child = tfcaption.train(data=new_data, out=root / "child", init=root / "run", epochs=1)
    log = capsys.readouterr().err.partition("Epoch 1")[0]
    assert "(identical to a val image)" in log and "leaked.png" in log and ": 8 images" in log
    assert "3 of 6 images were left out" in log
    assert list(child.run.read_predictions("val")) == [example.id for example in unseen[8:11]]
    assert child.history[0]["Bleu_1"] == child.run.read_metrics()["val"]["Bleu_1"]
    shutil.rmtree(root / "run")
    assert child.evaluate(new_data, "test")["images"] == 3


@pytest.mark.parametrize(("count", "options", "expected"), [(20, (), 20), (20, ("--limit", 7), 7)])
def test_data_without_splits_is_scored_whole(root, unseen, command, count, options, expected):
    table, files = write_table(root / "other", unseen[:count]), read_files(root / "run")
    status, stdout, _ = command("evaluate", root / "run", "--data", table, "--json", *options)
    assert status == 0
    assert (json.loads(stdout)["split"], json.loads(stdout)["images"]) == ("all", expected)
    assert read_files(root / "run") == files


def test_skipped_images_are_reported(root, unseen, command):
    """Of the three images, too few to split, one is missing and one is unreadable."""
    table = write_table(root / "other", unseen[:3])
    (root / "other/1.png").unlink()
    (root / "other/2.png").write_bytes(b"not an image")
    status, stdout, stderr = command("evaluate", root / "run", "--data", table, "--json")
    result = json.loads(stdout)
    assert (status, result["images"]) == (0, 1)
    assert "1.png" in stderr and "2.png" in stderr
    assert "skipped" in " ".join(result["notes"]) and "unreadable" in " ".join(result["notes"])


def test_dataset_edited_in_python_is_scored_as_given(captioner, data):
    edited = replace(data, splits=data.splits | {"val": data.splits["val"][:2]})
    assert captioner.evaluate(edited)["images"] == 2 < len(data.splits["val"])


def test_other_decoding_and_other_images_keep_stored_scores(root, captioner, monkeypatch):
    files = read_files(root / "run")
    assert (
        captioner.evaluate(beam=1)["signature"] != captioner.run.read_metrics()["val"]["signature"]
    )
    assert read_files(root / "run") == files

    # The same ids and references, whose images give other captions.
    copy = shutil.copytree(root / "data", root / "edited")
    monkeypatch.setattr(type(captioner.tokenizer), "detokenize", lambda *_: "A blank image.")
    assert captioner.evaluate(load_dataset(copy / "captions.csv"))["split"] == "val"
    assert read_files(root / "run") == files


def test_report_replaces_only_a_report(root, captioner):
    files = read_files(root / "data")
    with pytest.raises(InputError, match="not written by tfcaption"):
        tfcaption.report(captioner, out=root / "data/captions.csv")
    assert read_files(root / "data") == files
    (root / "page.html").write_bytes(tfcaption.report(captioner).read_bytes() + b"edited")
    assert not tfcaption.report(captioner, out=root / "page.html").read_bytes().endswith(b"edited")


@pytest.mark.parametrize(
    "name", ["run.json", "vocabulary.json", "metrics.json", "splits.json", ".lock"]
)
def test_training_refuses_directory_of_another_program(shapes, backbone, tmp_path, name):
    (tmp_path / name).write_text('{"format": 1}')
    with pytest.raises(InputError, match="another program"):
        tfcaption.train(tiny.recipe("nic", backbone), shapes, tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: '{"format": 1}'}
