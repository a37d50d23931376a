"""The keyword paper, in Chinese, from Python and from the command line."""

import json
import os
import subprocess
import sys

import pytest
import tiny

import tfcaption
from tfcaption.data import make_shapes
from tfcaption.decoding.consensus import OUTLIER_MARGIN


@pytest.fixture(scope="module")
def captioner(trained):
    return trained("keyword", "zh")


@pytest.fixture(scope="module")
def image_paths(shapes):
    return [example.image for example in shapes.splits["train"][:16]]


@pytest.mark.parametrize("color", ["红色", "蓝色", "黄色"])
def test_keyword_steers_caption(captioner, image_paths, color):
    captions = captioner.caption(image_paths, keywords=color)
    others = captioner.caption(image_paths, keywords="绿色")
    assert sum(color in x.text for x in captions) > sum(color in x.text for x in others)
    assert not any(" " in caption.text for caption in captions)


def test_caption_is_one_of_its_candidates(command, captioner, image_paths):
    options = "--model", captioner.run.path, "--candidates", "--json"
    record = json.loads(command("caption", image_paths[0], *options)[1])
    assert 1 < len(record["candidates"]) <= 10
    assert all(1 <= len(other["keywords"]) <= 4 for other in record["candidates"])
    assert record["caption"] in [other["caption"] for other in record["candidates"]]


def test_candidates_are_distinct_and_chosen_one_is_no_outlier(captioner, image_paths):
    assert captioner.bundles[0].encoder.num_variants == 10
    for caption in captioner.caption(image_paths, candidates=True):
        texts = [other.text for other in caption.alternatives]
        assert len(texts) == len(set(texts)) and caption.text in texts
        assert caption.score >= max(other.score for other in caption.alternatives) - OUTLIER_MARGIN


def test_diverse_captions_are_distinct(captioner, image_paths):
    for caption in captioner.caption(image_paths[:4], diverse=3):
        assert len({other.text for other in caption.alternatives}) == 3
        assert caption.alternatives[0].text == caption.text


def test_unknown_keyword_suggests_similar_words(command, captioner, image_paths):
    options = "--model", captioner.run.path, "--keywords", "红"
    status, _, stderr = command("caption", image_paths[0], *options)
    assert status == 2 and "红色" in stderr


def test_keywords_from_table(command, captioner, image_paths, tmp_path):
    table = tmp_path / "keywords.csv"
    rows = f"图片,关键词\n{image_paths[1].name},蓝色\n{image_paths[0].name},红色\n"
    table.write_text(rows, encoding="utf-8")
    options = "--model", captioner.run.path, "--keywords-file", table, "--json"
    _, stdout, _ = command("caption", *image_paths[:2], *options)
    assert [json.loads(line)["keywords"] for line in stdout.splitlines()] == [["红色"], ["蓝色"]]
    status, _, stderr = command("caption", image_paths[2], *options)
    assert status == 2 and image_paths[2].name in stderr


def test_each_keyword_row_gets_its_own_caption_or_error(captioner, image_paths):
    first, second, third = image_paths[:3]
    keywords = {
        first.name: [["红色"], ["蓝色", "飞机"], ["黄色"]],
        second.name: [],
        third.name: "绿色",
    }
    images, results = zip(*captioner.stream(image_paths[:3], keywords=keywords), strict=True)
    red, error, yellow, predicted, green = results
    assert images == (first, first, first, second, third)
    assert isinstance(error, tfcaption.InputError) and "蓝色 飞机" in str(error)
    assert [x.keywords for x in (red, yellow, green)] == [("红色",), ("黄色",), ("绿色",)]
    assert red.text == captioner.caption(first, keywords="红色")[0].text != yellow.text
    assert predicted.text == captioner.caption(second)[0].text
    with pytest.raises(tfcaption.InputError, match=f"{first.name}: .*飞机"):
        captioner.caption(image_paths[:3], keywords=keywords)


def test_output_is_utf_8_in_c_locale(captioner, image_paths):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = "-m", "tfcaption", "caption", image_paths[0], "--model", captioner.run.path
    command = [sys.executable, *arguments]
    process = subprocess.run(command, env=os.environ | locale, capture_output=True)
    assert process.stdout.decode().strip() == captioner.caption(image_paths[0])[0].text
    assert process.stderr == b""


def test_paper_json_with_dictionary_under_both_protocols(backbone, tmp_path, without_xla):
    examples = make_shapes(120, 0, 0, "zh", size=64).splits["train"]
    content = {
        "images": [
            {"id": i, "file_name": x.image.name, "keywords": ["星空灰"]}
            for i, x in enumerate(examples)
        ],
        "annotations": [
            {"id": i, "image_id": i, "description": f"{x.captions[0].rstrip('。')}，星空灰。"}
            for i, x in enumerate(examples)
        ],
    }
    (tmp_path / "cars.json").write_text(json.dumps(content))
    (tmp_path / "words.txt").write_text("星空灰\n", encoding="utf-8")
    data = tfcaption.load_dataset(tmp_path / "cars.json", images=examples[0].image.parent)
    recipe = tiny.recipe("keyword", backbone, dictionary=tmp_path / "words.txt")
    tfcaption.train(recipe, data, tmp_path / "run")
    (tmp_path / "words.txt").unlink()
    captioner = tfcaption.load(tmp_path / "run")
    stored = captioner.run.read_metrics()["val"]
    assert "+dict-" in stored["signature"] and "oracle" not in stored["signature"]
    assert "星空灰" in captioner.vocabulary and "，" in captioner.vocabulary
    assert captioner.caption(examples[0].image)[0].keywords == ("星空灰",)
    assert captioner.tokenizer.tokenize("红色，星空灰。") == ["红色", "，", "星空灰", "。"]
    assert "similar-images" in captioner.evaluate(protocol="similar")["signature"]
    assert "oracle" in captioner.evaluate(oracle=True)["signature"]
    assert captioner.evaluate(unit="char")["Bleu_1"] != stored["Bleu_1"]
    assert captioner.run.read_metrics()["val"] == stored
