import pytest
from sample_files import index_examples, write_file, write_images

from tfcaption.data import Box, load_dataset, read_boxes, read_instances
from tfcaption.errors import InputError

INSTANCES = {
    "images": [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "b.png"}],
    "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "car"}],
    "annotations": [
        {"image_id": 1, "category_id": 18, "bbox": [1, 2, 3, 4]},
        {"image_id": 2, "category_id": 3, "bbox": [1, 2, 3, 4], "iscrowd": 1},
        {"image_id": 2, "category_id": 3, "bbox": [1, 2, 0, 4]},
    ],
}
DOG = Box(1, 2, 3, 4, 1, "dog")


def create_detection(image_id, score=0.5):
    return {"image_id": image_id, "category_id": 18, "bbox": [1, 2, 3, 4], "score": score}


def count_boxes(directory, table, detected_id=None):
    """Load three images, with one detection for `detected_id`, and count each image's boxes."""
    write_images(directory, "0.png", "1.png", "2.png")
    boxes = detected_id and write_file(directory / "b.json", [create_detection(detected_id)])
    data = load_dataset(write_file(directory / "c.csv", table), boxes=boxes)
    examples = sorted(index_examples(data).items())
    return [None if e.boxes is None else len(e.boxes) for _, (_, e) in examples]


def test_read_instances(tmp_path):
    path = write_file(tmp_path / "instances.json", INSTANCES)
    with pytest.raises(InputError, match="`images`"):
        read_instances(path, tmp_path)
    write_images(tmp_path, "a.png", "b.png")
    examples, names = read_instances(path, tmp_path)
    assert [(e.id, e.captions, e.boxes) for e in examples] == [(1, (), (DOG,)), (2, (), ())]
    assert names == ["car", "dog"]
    assert read_boxes(path) == {"a.png": (DOG,), "b.png": ()}


def test_detections_are_sorted_by_score(tmp_path):
    path = write_file(tmp_path / "b.json", [create_detection(42, 0.2), create_detection("42", 0.9)])
    assert [box.score for box in read_boxes(path)["42"]] == [0.9, 0.2]


def test_dataset_has_boxes_only_if_given(tmp_path):
    table = "0.png,A\n1.png,B\n2.png,C"
    assert count_boxes(tmp_path, table) == [None, None, None]
    assert count_boxes(tmp_path, table, detected_id=1) == [0, 1, 0]
    with pytest.raises(InputError, match="belongs to any of the images"):
        count_boxes(tmp_path, table, detected_id=9)


def test_image_id_takes_precedence_over_file_number(tmp_path):
    table = "image_id,image,caption\n1,0.png,A\n2,1.png,B\n3,2.png,C"
    assert count_boxes(tmp_path, table, detected_id=1) == [1, 0, 0]


@pytest.mark.parametrize("bbox", [None, [1, 2, 3], [1, 2, -3, 4], [1, 2, float("nan"), 4], "1234"])
def test_invalid_box_error_names_entry(tmp_path, bbox):
    detections = [create_detection(1), create_detection(1) | {"bbox": bbox}]
    with pytest.raises(InputError, match=r"box 2: expected .*bbox"):
        read_boxes(write_file(tmp_path / "b.json", detections))


def test_real_instances(real_data):
    directory = real_data / "coco-small"
    examples, names = read_instances(directory / "annotations/instances_val2017.json", directory)
    assert (len(examples), len(names), names[0]) == (50, 80, "person")
    assert {example.image.parent.name for example in examples} == {"val2017"}
