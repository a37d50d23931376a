import csv
import json


def test_objects_and_per_image_table(run_cli, tmp_path):
    (tmp_path / "results.csv").write_text("image,caption\na.jpg,=a dog and a cat\nb.jpg,a cat")
    (tmp_path / "references.csv").write_text("image,caption\na.jpg,a dog\nb.jpg,a cat")
    instances = {
        "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}],
        "annotations": [{"image_id": 7, "category_id": 1, "bbox": [0, 0, 1, 1]}],
    }
    (tmp_path / "instances.json").write_text(json.dumps(instances))
    command = "score results.csv references.csv --no-meteor --json --objects instances.json"
    for _ in range(2):  # The second call replaces the first one's table.
        status, stdout, _ = run_cli(f"{command} --per-image scores.csv")
        assert status == 0
    assert json.loads(stdout)["CHAIR_s"] == 0.5
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text("utf-8-sig").splitlines()))
    expected = [("'=a dog and a cat", "cat"), ("a cat", "")]
    assert [(row["caption"], row["invented_objects"]) for row in rows] == expected

    status, _, stderr = run_cli(f"{command} --per-image references.csv")
    assert status == 2 and "--per-image" in stderr
    assert (tmp_path / "references.csv").read_text().endswith("b.jpg,a cat")
