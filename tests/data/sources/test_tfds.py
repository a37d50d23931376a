import socket
import sys
from collections import defaultdict

import pytest

from tfcaption.data import load_dataset
from tfcaption.errors import InputError

SPLITS = {1: "train", 2: "restval", 3: "val", 4: "test"}


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TFCAPTION_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TFDS_DATA_DIR", raising=False)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args: pytest.fail(f"looked up {args}"))


def test_real_builder_announces_size_and_exports_tiny_coco(
    tmp_path, write_images, write_file, monkeypatch, capsys
):
    tfds = pytest.importorskip("tensorflow_datasets")
    for directory, numbers in [("train2014", [1]), ("val2014", [2, 3, 4])]:
        write_images(*(f"{directory}/{i}.jpg" for i in numbers))
        images = [{"id": i, "file_name": f"{i}.jpg", "width": 8, "height": 8} for i in numbers]
        categories = [{"id": i, "name": f"thing {i}"} for i in range(80)]
        content = {"images": images, "annotations": [], "categories": categories}
        write_file(f"annotations/instances_{directory}.json", content)
    images = [
        {"filename": f"{i}.jpg", "split": split, "sentences": [{"sentid": i, "raw": f"Café {i}"}]}
        for i, split in SPLITS.items()
    ]
    write_file("dataset_coco.json", {"images": images})
    manager = tfds.download.DownloadManager
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    messages_before_download = []

    def fake_download(*_):
        messages_before_download.append(capsys.readouterr().err)
        return defaultdict(lambda: tmp_path)

    monkeypatch.setattr(manager, "download_and_extract", fake_download)

    data = load_dataset("tfds:coco_captions")
    assert "downloads 38 GiB" in messages_before_download[0]
    ids = {name: [example.id for example in split] for name, split in data.splits.items()}
    assert ids == {"train": [1, 2], "val": [3], "test": [4]}
    assert data.splits["val"][0].captions == ("Café 3",)
    assert data.splits["val"][0].image.read_bytes() == (tmp_path / "val2014/3.jpg").read_bytes()

    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    assert load_dataset(**data.source) == data


def test_missing_package_and_unknown_name_are_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(InputError, match="pip install tensorflow-datasets"):
        load_dataset("tfds:coco_captions")
    with pytest.raises(InputError, match="Expected tfds:coco_captions"):
        load_dataset("tfds:mnist")
