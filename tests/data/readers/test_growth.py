"""The readers and `score` must be linear in the number of rows.

The tests count function calls and traced memory, which do not depend on the machine's load. Run
`PYTHONPATH=.:tests python tests/data/readers/test_growth.py ROWS` to measure CPU time instead.
"""

import cProfile
import gc
import json
import os
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import pytest
from openpyxl.styles import Font
from sample_files import create_workbook, write_file, write_parquet, write_tar

from tfcaption.data import ImageIndex, load_dataset, read_boxes, read_captions, read_keyword_table
from tfcaption.evaluation import score
from tfcaption.evaluation.results import CaptionSource, read_pairs

MAX_GROWTH = 12
SPLITS = ("train", "train", "val", "test")


def create_rows(count):
    """All images have one file name, which made look-ups by name quadratic."""
    return [
        {"image": f"p{i}/main.jpg", "caption": f"A dog number {i} runs", "split": SPLITS[i % 4]}
        for i in range(count)
    ]


def format_lines(template, rows, header=""):
    return header + "".join(template.format(**row) + "\n" for row in rows)


def create_coco(rows):
    return {
        "images": [{"id": i, "file_name": row["image"]} for i, row in enumerate(rows)],
        "annotations": [{"image_id": i, "caption": row["caption"]} for i, row in enumerate(rows)],
    }


def create_karpathy(rows):
    return {
        "images": [
            {"filename": r["image"], "imgid": i, "sentences": [{"raw": r["caption"]}]}
            for i, r in enumerate(rows)
        ]
    }


TEXT_FORMATS = {
    "csv": lambda rows: format_lines('{image},"{caption}"', rows, "image,caption\n"),
    "csv with one image": lambda rows: format_lines("a.jpg,{caption}", rows),
    "csv with stray quotes": lambda rows: format_lines('{image},"{caption}', rows),
    "token file": lambda rows: format_lines("{image}#0\t{caption}", rows),
    "descriptions": lambda rows: format_lines("{image} {caption}", rows),
    "json lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "json with distinct keys": lambda rows: [{**r, "meta": {r["caption"]: "x"}} for r in rows],
    "json by class": lambda rows: {f"class {i}": [row] for i, row in enumerate(rows)},
    "coco": create_coco,
    "karpathy": create_karpathy,
}


def prepare_workbook(directory, rows):
    workbook = create_workbook({"Sheet": [list(rows[0]), *(list(row.values()) for row in rows)]})
    for number in range(len(rows)):
        workbook["Sheet"].cell(number + 1, 16_384).font = Font(bold=True)
    workbook.save(directory / "c.xlsx")
    return lambda: read_captions(directory / "c.xlsx")


def prepare_sidecars(directory, rows):
    for row in rows:
        write_file(write_file(directory / row["image"], b"x").with_suffix(".txt"), row["caption"])
    return lambda: read_captions(directory)


def prepare_parquet(directory, rows):
    rows = [row | {"image": {"bytes": row["image"].encode(), "path": "main.jpg"}} for row in rows]
    path = write_parquet(directory / "c.parquet", rows)
    return lambda: load_dataset(path)


def prepare_webdataset(directory, rows):
    files = (
        (f"{i}.{suffix}", r["caption"]) for i, r in enumerate(rows) for suffix in ("jpg", "txt")
    )
    path = write_tar(directory / "c.tar", files)
    return lambda: read_captions(path)


def prepare_image_search(directory, rows):
    for row in rows:
        write_file(directory / row["image"], row["caption"])
    text = format_lines("C:/shop/{image},{caption},{split}", rows, "image,caption,split\n")
    path = write_file(directory / "c.csv", text)
    return lambda: load_dataset(path)


def prepare_keywords(directory, rows):
    path = write_file(directory / "k.csv", format_lines("{image},{caption}", rows))
    return lambda: list(map(ImageIndex(read_keyword_table(path)).find, (r["image"] for r in rows)))


def prepare_boxes(directory, rows):
    boxes = [{"image_id": row["image"], "bbox": [1, 2, 3, 4]} for row in rows]
    path = write_file(directory / "boxes.json", boxes)
    return lambda: read_boxes(path)


def prepare_score(directory, rows, template="/home/{image},{caption}"):
    numbered = [row | {"number": number} for number, row in enumerate(rows)]
    results = write_file(directory / "r.csv", format_lines(template, numbered, "image,caption\n"))
    references = write_file(directory / "references.json", create_karpathy(rows))

    def run_score():
        pairs = read_pairs(CaptionSource(results), CaptionSource(references))
        return score(pairs.predictions, pairs.references, metrics=["Bleu", "ROUGE_L", "CIDEr"])

    return run_score


WORKLOADS = {
    "workbook with styled cells": prepare_workbook,
    "sidecars": prepare_sidecars,
    "parquet": prepare_parquet,
    "webdataset": prepare_webdataset,
    "image search": prepare_image_search,
    "keywords": prepare_keywords,
    "boxes": prepare_boxes,
    "score by path": prepare_score,
    "score by imgid": lambda directory, rows: prepare_score(directory, rows, "{number},{caption}"),
}


def prepare_workload(name, directory, row_count):
    directory = directory / str(row_count)
    directory.mkdir()
    rows = create_rows(row_count)
    if name in WORKLOADS:
        return WORKLOADS[name](directory, rows)
    path = write_file(directory / "captions.txt", TEXT_FORMATS[name](rows))
    return lambda: read_captions(path)


def count_calls(function):
    with cProfile.Profile() as profile:
        function()
    return sum(entry.callcount for entry in profile.getstats())


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure_cpu_seconds(function):
    gc.collect()
    start = time.process_time()
    function()
    return time.process_time() - start


@pytest.mark.parametrize("name", [*TEXT_FORMATS, *WORKLOADS])
def test_calls_and_memory_grow_linearly(tmp_path, name):
    small, large = (prepare_workload(name, tmp_path, row_count) for row_count in (20, 200))
    small(), large()  # Imports and caches are not measured.
    assert count_calls(large) <= MAX_GROWTH * count_calls(small)
    assert measure_peak_bytes(large) <= MAX_GROWTH * measure_peak_bytes(small)


def print_growth(row_count):
    gc.freeze()  # Otherwise a collection's cost depends on this script's own objects.
    for name in [*TEXT_FORMATS, *WORKLOADS]:
        with tempfile.TemporaryDirectory() as directory:
            os.environ["TFCAPTION_CACHE"] = directory
            workloads = [prepare_workload(name, Path(directory), n * row_count) for n in (1, 10)]
            runs = [list(map(measure_cpu_seconds, workloads)) for _ in range(3)]
            seconds = list(map(min, zip(*runs, strict=True)))
            megabytes = [measure_peak_bytes(workload) / 1e6 for workload in workloads]
        print(
            f"{name:27} {seconds[0]:6.3f} s {seconds[1]:6.3f} s ×{seconds[1] / seconds[0]:4.1f}"
            f" {megabytes[0]:6.1f} MB {megabytes[1]:6.1f} MB ×{megabytes[1] / megabytes[0]:4.1f}",
            flush=True,
        )


if __name__ == "__main__":
    print_growth(int(sys.argv[1]))
