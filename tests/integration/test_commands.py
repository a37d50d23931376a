"""The command line's contract, on trained runs."""

import csv
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny
from local_server import encode_image, run_local_server, send_request
from PIL import Image

import tfcaption
from tfcaption.data import read_image
from tfcaption.outputs.journal import Journal

SCORE_KEYS = {"Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "METEOR", "ROUGE_L", "CIDEr", "signature"}
DECODER_MODULE = """
import keras

class MeanDecoder(keras.Layer):
    def __init__(self, vocabulary_size, **kwargs):
        super().__init__(**kwargs)
        self.embedding = keras.layers.Embedding(vocabulary_size, 8)
        self.projection = keras.layers.Dense(8)
        self.classifier = keras.layers.Dense(vocabulary_size)

    def call(self, inputs, training=False):
        image = self.projection(inputs["pooled"])[:, None]
        return self.classifier(self.embedding(inputs["token_ids"]) + image)
"""


@pytest.fixture(scope="module")
def run_path(trained):
    return trained("soft").run.path


@pytest.fixture(scope="module")
def image_paths(shapes):
    return [example.image for example in shapes.splits["test"]]


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_unknown_backbone_gives_one_message(command, tmp_path):
    status, stdout, stderr = command(
        "train", "--limit", 2, "--backbone", "nowhere", "--out", tmp_path
    )
    assert (status, stdout) == (2, "")
    assert "'nowhere'" in stderr


def test_training_writes_history_and_only_validation_scores(run_path):
    history = parse_json_lines((run_path / "history.jsonl").read_text())
    metrics = json.loads((run_path / "metrics.json").read_text())
    assert {"epoch", "loss", "captions_per_second", "Bleu_4", "CIDEr"} <= history[0].keys()
    assert history[-1]["loss"] < history[0]["loss"] - 0.5
    assert metrics.keys() == {"val"} and metrics["val"].keys() >= SCORE_KEYS
    assert metrics["val"]["CIDEr"] == max(line["CIDEr"] for line in history)
    assert metrics["val"]["METEOR"] is None and "Java" in " ".join(metrics["val"]["notes"])
    assert metrics["val"]["distinct"] > 0.3
    assert list((run_path / "tensorboard").rglob("events.*"))


def test_custom_decoder_and_features_train_caption_and_refuse_export(
    command, shapes, image_paths, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "mean_decoder.py").write_text(DECODER_MODULE)
    (tmp_path / "features").mkdir()
    rows = ["image,caption,split"]
    for split, examples in shapes.splits.items():
        for example in examples:
            rows.append(f"{example.image},{example.captions[0]},{split}")
            features = read_image(example.image)[::32, ::32] / 255
            np.save(tmp_path / "features" / f"{example.image.name}.npy", features)
    (tmp_path / "captions.csv").write_text("\n".join(rows))
    decoder = "--decoder", "mean_decoder:MeanDecoder"
    options = "--data", "captions.csv", "--features", "features", "--epochs", 1, "--out", "my run"
    status, stdout, _ = command("train", *options, *decoder)
    assert status == 0 and "--model 'my run' --decoder mean_decoder:MeanDecoder" in stdout

    (tmp_path / "features").rename("moved")
    caption = "caption", image_paths[0], "--model", "my run"
    for given, missing in (decoder, "--features"), (("--features", "moved"), "--decoder"):
        status, _, stderr = command(*caption, *given)
        assert status == 2 and missing in stderr
    assert command(*caption, *decoder, "--features", "moved")[0] == 0
    status, _, stderr = command("export", "my run", "served", *decoder)
    assert status == 2 and "precomputed features" in stderr


def test_evaluate_stores_its_output_and_agrees_with_caption(command, run_path, trained, tmp_path):
    copy = shutil.copytree(run_path, tmp_path / "moved")
    table = tmp_path / "scores.csv"
    status, stdout, _ = command("evaluate", copy, "--split", "test", "--json", "--per-image", table)
    assert status == 0
    scores, rows = json.loads(stdout), read_csv_rows(table)
    assert json.loads((copy / "metrics.json").read_text())["test"] == scores
    examples = trained("soft").run.load_dataset().splits["test"]
    captions = trained("soft").caption([example.image for example in examples])
    assert json.loads((copy / "predictions-test.json").read_text()) == [
        {"image_id": example.id, "caption": caption.text}
        for example, caption in zip(examples, captions, strict=True)
    ]
    assert [row["caption"] for row in rows] == [caption.text for caption in captions]
    assert np.mean([float(row["CIDEr"]) for row in rows]) == pytest.approx(
        scores["CIDEr"], abs=1e-4
    )


def test_caption_skips_and_reports_unreadable_images(command, run_path, image_paths, tmp_path):
    for name in ("a.jpg", "A.png"):
        shutil.copy(image_paths[0], tmp_path / name)
    (tmp_path / "b.jpg").write_bytes(image_paths[0].read_bytes()[:300])
    options = "--model", run_path, "--json", "--plot", tmp_path / "plots"
    status, stdout, stderr = command("caption", tmp_path, *options)
    assert status == 2 and "b.jpg" in stderr and "1 of 3" in stderr
    lines = parse_json_lines(stdout)
    assert [line.keys() >= {"image", "caption", "score"} for line in lines] == [True, True]
    assert len(list((tmp_path / "plots").iterdir())) == 2


def test_interrupted_sampling_job_resumes_to_identical_table(
    command, run_path, image_paths, tmp_path, monkeypatch
):
    for index in range(40):
        shutil.copy(image_paths[index % 6], tmp_path / f"{index:02}.png")
    (tmp_path / "03.png").write_bytes(b"")
    arguments = "caption", tmp_path, "--model", run_path, "--temperature", 1, "--out"
    assert command(*arguments, tmp_path / "expected.csv")[0] == 2

    append_records = Journal.append_records

    def interrupt_at_image(journal, path, records):
        if path.stem == "35":
            raise KeyboardInterrupt
        append_records(journal, path, records)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append_records", interrupt_at_image)
        assert command(*arguments, tmp_path / "resumed.csv")[0] == 130
    status, _, stderr = command(*arguments, tmp_path / "resumed.csv")
    assert status == 2 and "after 35 of 40" in stderr and "1 of 40" in stderr
    assert (tmp_path / "resumed.csv").read_bytes() == (tmp_path / "expected.csv").read_bytes()
    rows = read_csv_rows(tmp_path / "resumed.csv")
    assert [row["image"] for row in rows if row["error"] or not row["caption"]] == ["03.png"]


def test_keyword_rows_give_one_table_row_each(command, trained, image_paths, tmp_path):
    first, second = (path.name for path in image_paths[:2])
    table = f"image,keywords\n{first},红色\n{first},蓝色\n{second},飞机\n"
    (tmp_path / "keywords.csv").write_bytes(table.encode("gb18030"))
    options = "--keywords-file", tmp_path / "keywords.csv", "--encoding", "gb18030"
    options += "--model", trained("keyword", "zh").run.path, "--out", tmp_path / "out.csv"
    status, _, stderr = command("caption", *image_paths[:2], *options)
    rows = read_csv_rows(tmp_path / "out.csv")
    assert status == 2 and second in stderr
    assert [row["keywords"] for row in rows] == ["红色", "蓝色", ""]
    assert "飞机" in rows[2]["error"]


def test_every_image_form_gets_same_caption(trained, image_paths):
    path, pixels = image_paths[0], read_image(image_paths[0])
    forms = [path, str(path), path.read_bytes(), Image.open(path), pixels, pixels / 255]
    captions = trained("soft").caption(forms)
    assert len({caption.text for caption in captions}) == 1
    assert np.ptp([caption.score for caption in captions]) < 1e-5
    assert np.ptp(captions[0].explanation.attention, 0).max() > 1e-3


def test_require_ban_and_n_best(command, run_path, image_paths):
    caption = "caption", image_paths[0], "--model", run_path
    options = "--require", "Star", "yellow", "--ban", "a", "--n-best", 3, "--json"
    status, stdout, _ = command(*caption, *options)
    sentences = [x["caption"].lower().strip(".").split() for x in json.loads(stdout)["n_best"]]
    assert status == 0 and len(sentences) == 3
    assert all({"star", "yellow"} <= set(words) and "a" not in words for words in sentences)
    status, _, stderr = command(*caption, "--require", "yelow")
    assert status == 2 and "yellow" in stderr
    status, _, stderr = command(*caption, "--keywords", "red")
    assert status == 2 and "--require" in stderr


def test_diverse_prefix_and_min_words(command, run_path, image_paths):
    options = "--diverse", 3, "--prefix", "a yellow", "--min-words", 9, "--json"
    status, stdout, _ = command("caption", image_paths[0], "--model", run_path, *options)
    captions = {x["caption"].lower() for x in json.loads(stdout)["alternatives"]}
    assert status == 0 and len(captions) == 3
    assert all(text.startswith("a yellow") and len(text.split()) >= 9 for text in captions)


def test_server_gives_concurrent_clients_the_captioner_output(trained, image_paths):
    expected = trained("soft").caption(image_paths)
    bodies = [{"instances": [encode_image(path.read_bytes())]} for path in image_paths]
    bodies.append({"instances": [encode_image(image_paths[0].read_bytes()[:-200])]})
    bodies.append({"instances": [{"images": bodies[0]["instances"][0], "keywords": ["red"]}]})
    with run_local_server(trained("soft")) as url, ThreadPoolExecutor(8) as clients:
        statuses, responses = zip(*clients.map(send_request, [url] * 8, bodies), strict=True)
    assert statuses == (200,) * 6 + (400, 400)
    predictions = [response["predictions"][0] for response in responses[:6]]
    assert [x["caption"] for x in predictions] == [x.text for x in expected]
    assert np.allclose([x["score"] for x in predictions], [x.score for x in expected], atol=1e-4)


def test_quantize_is_refused_for_saved_model(command, run_path, tmp_path):
    status, _, stderr = command("export", run_path, tmp_path, "--quantize")
    assert status == 2 and "--quantize needs --format litert" in stderr


def test_ensemble_of_one_run_twice_equals_that_run(trained, run_path, image_paths):
    [expected] = trained("soft").caption(image_paths[0])
    [caption] = tfcaption.load(run_path, run_path).caption(image_paths[0])
    assert (caption.text, caption.score) == (expected.text, pytest.approx(expected.score, abs=1e-5))


def test_compare_prints_difference_with_interval(command, run_path, trained):
    runs = trained("nic").run, trained("soft").run
    compare = "compare", runs[0].path, run_path
    status, stdout, _ = command(*compare, "--json")
    difference = json.loads(stdout)["systems"][1]["CIDEr"]["difference"]
    baseline_score, score = (run.read_metrics()["val"]["CIDEr"] for run in runs)
    assert status == 0 and difference["value"] == pytest.approx(score - baseline_score)
    assert difference["low"] < score - baseline_score < difference["high"]
    assert "CIDEr-D" in command(*compare)[1]
    assert command(*compare, "--format", "latex")[1].startswith(r"\begin{tabular}")
    assert "Evaluate it with --split test" in command(*compare, "--split", "test")[2]


def test_report_shows_validation_images(command, run_path, trained, tmp_path):
    status, _, _ = command("report", run_path, "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert status == 0
    assert all(str(image_id) in page for image_id in trained("soft").run.read_predictions("val"))


@pytest.mark.parametrize("name", ["run.json", "vocabulary.json", "weights.npz"])
@pytest.mark.parametrize("damage", ["truncated", "corrupted", "deleted"])
def test_damaged_run_file_is_named(command, run_path, image_paths, tmp_path, name, damage):
    path = shutil.copytree(run_path, tmp_path / "run") / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content if damage == "corrupted" else content[:20])
    if damage == "deleted":
        path.unlink()
    status, _, stderr = command("caption", image_paths[0], "--model", path.parent)
    assert status == 2 and name in stderr


class DirectoryCreator:
    """Creates a directory when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_pickle_in_run_is_not_loaded(command, run_path, image_paths, tmp_path):
    copy = shutil.copytree(run_path, tmp_path / "run")
    np.savez(copy / "weights.npz", table=np.array([DirectoryCreator(tmp_path / "created")]))
    assert command("caption", image_paths[0], "--model", copy)[0] == 2
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("change", ["format", "backbone"])
def test_newer_format_and_changed_backbone_are_refused(run_path, tmp_path, change):
    path = shutil.copytree(run_path, tmp_path / "run") / "run.json"
    metadata = json.loads(path.read_text())
    if change == "format":
        metadata["format"] += 1
    else:
        metadata["recipe"]["backbone"] = tiny.save_backbone(tmp_path / "other", seed=1)
    path.write_text(json.dumps(metadata))
    with pytest.raises(tfcaption.InputError, match="Upgrade" if change == "format" else "checksum"):
        tfcaption.load(path.parent)
