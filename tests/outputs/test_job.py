import csv
import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image

from tfcaption.data import load_dataset
from tfcaption.errors import InputError, OutputExistsError
from tfcaption.outputs.job import CaptionJob

CAPTIONS = {
    "=1+1.png": "=SUM(A1:A2) dogs",
    "photos/狗.png": "一只狗, 在雪地",
    "photos/a/main.png": '-20 degrees, "cold"',
    "photos/b/main.png": "A cat.",
    "photos/twin.jpg": "A JPEG.",
    "photos/twin.png": "A PNG.",
}


class FakeModel:
    """Yields the caption that `CAPTIONS` has for each path, and an error for any other path."""

    def __init__(self, job, interrupt_index=None):
        self.job, self.interrupt_index, self.starts = job, interrupt_index, []

    def __call__(self, start):
        self.starts.append(start)
        for index, path in enumerate(self.job.paths[start:], start):
            if index == self.interrupt_index:
                raise KeyboardInterrupt
            if caption := CAPTIONS.get(path.as_posix()):
                yield path, {"caption": caption, "score": -0.123456, "finished": True}
            else:
                yield path, {"caption": "", "score": None, "error": "empty file"}


def run_job(paths, interrupt_index=None, job_hash="hash", **options):
    job = CaptionJob(paths, **options)
    model = FakeModel(job, interrupt_index)
    return job.write_outputs(model, job_hash), model.starts


def read_loaded_captions(source):
    data = load_dataset(source, language="en", strict=False)
    examples = [example for split in data.splits.values() for example in split]
    return {x.image.relative_to(Path.cwd()).as_posix(): x.captions[0] for x in examples}


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, path in enumerate(map(Path, CAPTIONS)):
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(path)
    Path("photos/bad.png").touch()
    return [*map(Path, CAPTIONS), Path("photos/bad.png")]


@pytest.mark.parametrize("out", ["c.csv", "c.jsonl", "c.xlsx", "tables/C.CSV"])
def test_table_loads_as_dataset(paths, out):
    assert run_job(paths, out=out) == (1, [0])
    assert read_loaded_captions(out) == CAPTIONS
    assert not list(Path().rglob(".*"))


def test_csv_has_byte_order_mark_and_no_formula(paths):
    run_job(paths, out="c.csv")
    assert Path("c.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = list(csv.reader(Path("c.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0] == ["image", "caption", "score", "finished", "error"]
    assert rows[1] == ["./=1+1.png", "'=SUM(A1:A2) dogs", "-0.1235", "True", ""]
    assert rows[-1] == ["photos/bad.png", "", "", "", "empty file"]


def test_workbook_has_text_cells(paths):
    run_job([*paths, Path("control\x01\udce9.png")], out="c.xlsx")
    sheet = openpyxl.load_workbook("c.xlsx").active
    assert (sheet["B2"].value, sheet["B2"].data_type) == ("=SUM(A1:A2) dogs", "s")
    assert sheet["C2"].value == -0.1235
    assert sheet["A9"].value == "control\ufffd\\udce9.png"


def test_optional_columns_and_several_rows_for_one_image(paths):
    alternatives = [{"caption": "A dog."}, {"caption": "A puppy."}]
    record = {"caption": "A dog.", "confidence": 0.5, "keywords": ["a", "b"]}
    records = [record | {"alternatives": alternatives}, {"caption": "A hound."}]
    job = CaptionJob(paths[1:2] * 2, out="c.csv", sidecar=True)
    job.write_outputs(lambda start: [(paths[1], record) for record in records], "hash")
    with Path("c.csv").open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["confidence"], first["keywords"]) == ("0.5", "a b")
    assert (first["alternatives"], second["caption"]) == ("A dog.\nA puppy.", "A hound.")
    assert Path("photos/狗.txt").read_text("utf-8") == "A dog.\nA puppy.\nA hound.\n"


@pytest.mark.parametrize(("removed_bytes", "expected_start"), [(0, 3), (1, 2), (20, 2)])
def test_resume_gives_identical_file(paths, removed_bytes, expected_start):
    run_job(paths, out="expected.csv")
    with pytest.raises(KeyboardInterrupt):
        run_job(paths, interrupt_index=4, out="c.csv")
    assert not Path("c.csv").exists()
    os.truncate(".c.csv.journal", Path(".c.csv.journal").stat().st_size - removed_bytes)
    assert run_job(paths, out="c.csv") == (1, [expected_start])
    assert Path("c.csv").read_bytes() == Path("expected.csv").read_bytes()


@pytest.mark.parametrize(("change", "expected_start"), [("options", 0), ("image", 1), ("list", 2)])
def test_resume_discards_stale_records(paths, change, expected_start):
    with pytest.raises(KeyboardInterrupt):
        run_job(paths, interrupt_index=5, out="c.jsonl")
    if change == "image":
        paths[1].write_bytes(b"changed")
    if change == "list":
        del paths[2]
    job_hash = "other" if change == "options" else "hash"
    assert run_job(paths, job_hash=job_hash, out="c.jsonl")[1] == [expected_start]
    rows = map(json.loads, Path("c.jsonl").read_bytes().splitlines())
    assert [row["caption"] for row in rows] == [CAPTIONS.get(x.as_posix(), "") for x in paths]


def test_table_created_during_job_is_kept_and_captions_survive(paths):
    job = CaptionJob(paths, out="c.csv")
    Path("c.csv").write_text("mine")
    with pytest.raises(OutputExistsError):
        job.write_outputs(FakeModel(job), "hash")
    assert Path("c.csv").read_text() == "mine"
    assert run_job(paths, out="c.csv", overwrite=True) == (1, [])
    assert read_loaded_captions("c.csv") == CAPTIONS


def test_concurrent_job_is_refused(paths):
    with pytest.raises(InputError, match="Another process"):
        CaptionJob(paths, out="c.csv").write_outputs(lambda _: run_job(paths, out="c.csv"), "hash")
    assert not list(Path().glob(".*"))


def test_sidecars_load_as_dataset(paths):
    run_job(paths, sidecar=True)
    assert read_loaded_captions(Path.cwd()) == CAPTIONS
    names = sorted(path.name for path in Path("photos").glob("*.txt"))
    assert names == ["twin.jpg.txt", "twin.png.txt", "狗.txt"]


@pytest.mark.parametrize("name", ["main.txt", "main.png.txt", "MAIN.TXT"])
@pytest.mark.parametrize("out", [None, "c.csv"])
def test_existing_sidecar_is_kept_unless_overwrite(paths, name, out):
    sidecar = Path("photos/b", name)
    sidecar.write_text("Corrected.")
    assert (paths[3] in CaptionJob(paths, out=out, sidecar=True).paths) == (out is not None)
    run_job(paths, out=out, sidecar=True)
    assert sidecar.read_text() == "Corrected."
    run_job(paths, out=out, sidecar=True, overwrite=True)
    assert sidecar.read_text() == "A cat.\n"
    assert len(list(sidecar.parent.iterdir())) == 2


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx"])
def test_records_are_not_held_in_memory(tmp_path, suffix):
    paths = [tmp_path / f"{index}.jpg" for index in range(300)]
    job = CaptionJob(paths, out=tmp_path / f"c{suffix}")
    records = ((path, {"caption": f"{path.stem:>5} dogs" * 2000}) for path in paths)  # 6 MB
    tracemalloc.start()
    try:
        job.write_outputs(lambda start: records, "hash")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2_000_000
