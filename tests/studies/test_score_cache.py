import numpy as np
import pytest

import tfcaption
from tfcaption.studies import ScoreCache, score_cache
from tfcaption.studies.score_cache import Measurement


@pytest.mark.parametrize("changed", ["image", "weights", "source", "caption", "split", "options"])
def test_key_changes_with_every_input(tmp_path, monkeypatch, changed):
    def create_cache(caption="a dog", split="test"):
        splits = {x: [tfcaption.Example(x, tmp_path / x, "a dog")] for x in ("train", "val")}
        splits["test"] = [tfcaption.Example("test", files["image"], caption)]
        score_cache.hash_package_source.cache_clear()  # As in a new process.
        return ScoreCache(tmp_path / "scores", tfcaption.Dataset(splits), split)

    assert (score_cache.PACKAGE_DIRECTORY / "papers" / "eca.py").is_file()
    monkeypatch.setattr(score_cache, "PACKAGE_DIRECTORY", tmp_path)
    (tmp_path / "papers").mkdir()
    names = {"image": "image", "weights": "weights.npz", "source": "papers/eca.py"}
    files = {key: tmp_path / name for key, name in names.items()}
    for path in files.values():
        path.write_text("before")
    runs = (tmp_path,)
    scores = tfcaption.score({1: "a dog", "b": "a"}, {1: ["a dog"], "b": ["a b"]}, metrics=["Bleu"])
    create_cache().write_measurement(Measurement(scores, {"minutes": 1.5}, runs), "own")

    cached = create_cache().read_measurement(runs, "own")
    assert (cached.scores.as_dict(), cached.scores.ids) == (scores.as_dict(), (1, "b"))
    assert cached.scores.captions == scores.captions
    assert (cached.statistics, cached.runs) == ({"minutes": 1.5}, runs)
    np.testing.assert_array_equal(cached.scores.statistics["Bleu"], scores.statistics["Bleu"])

    if changed in files:
        files[changed].write_text("after")
    arguments = {"caption": {"caption": "a cat"}, "split": {"split": "val"}}.get(changed, {})
    options = "similar" if changed == "options" else "own"
    assert create_cache(**arguments).read_measurement(runs, options) is None
