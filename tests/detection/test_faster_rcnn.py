from importlib import resources
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tfcaption.detection.box_ops import compute_iou
from tfcaption.detection.faster_rcnn import FasterRCNN, load_detector, save_detector
from tfcaption.detection.roi_features import pool_regions
from tfcaption.errors import InputError

GRID = np.random.default_rng(0).random((3, 5, 7, 4), np.float32)


def compute_roi_features(grid, boxes):
    return pool_regions(grid, boxes, 1)[:, :, 0, 0]


@pytest.fixture(scope="module")
def detector():
    detector = FasterRCNN(["cat", "狗"], 4, 4, "abc")
    rng = np.random.default_rng(1)
    detector.set_weights([rng.normal(0, 0.1, weight.shape) for weight in detector.weights])
    return FasterRCNN.from_arrays(detector.to_arrays())


@pytest.fixture(scope="module")
def detections(detector):
    return {name: x.numpy() for name, x in detector.detect(GRID, compute_roi_features, 6).items()}


def test_proposal_network_matches_convolution(detector):
    grid = GRID / np.sqrt(np.mean(GRID**2, -1, keepdims=True))
    kernel = detector.window.kernel.numpy().reshape(3, 3, 4, 256)
    hidden = tf.nn.relu(tf.nn.conv2d(grid, kernel, 1, "SAME") + detector.window.bias)
    logits, _ = detector.score_anchors(GRID)
    assert np.allclose(logits, detector.objectness(hidden).numpy().reshape(3, -1), atol=1e-5)


def test_detections_are_sorted_suppressed_clipped_and_padded(detections):
    assert detections["boxes"].shape == (3, 10, 4)
    assert detections["mask"][:, 0].all() and not detections["mask"][:, 6:].any()
    assert (np.diff(detections["scores"]) <= 0).all()
    assert ((detections["scores"] > 0) == detections["mask"]).all()
    assert detections["boxes"].min() >= 0 and detections["boxes"].max() <= 1
    assert set(detections["classes"].flat) <= {0, 1}
    assert (
        np.triu(compute_iou(detections["boxes"][:, None], detections["boxes"][:, :, None]), 1).max()
        <= 0.5
    )
    assert not any(array[~detections["mask"]].any() for array in detections.values())


def test_detection_features_match_proposal(detector, detections):
    proposals, _, _ = detector.propose_regions(GRID, 6)
    features = compute_roi_features(GRID, proposals).numpy()
    refined = detector.apply_heads(features, proposals)[1].numpy().clip(0, 1)
    for image, rank in np.argwhere(detections["mask"]):
        [source] = np.flatnonzero((refined[image] == detections["boxes"][image, rank]).all(-1))
        assert (detections["features"][image, rank] == features[image, source]).all()


def test_more_proposals_than_anchors(detector):
    detections = detector.detect(tf.zeros((1, 1, 1, 4)), compute_roi_features, 20, 20)
    assert 0 < detections["mask"].numpy().sum() <= 12
    assert np.isfinite(detections["scores"]).all()


def test_saved_model_accepts_any_batch_size(detector, detections, tmp_path):
    module = tf.Module()
    module.detector = detector
    module.detect = tf.function(
        lambda grid: detector.detect(grid, compute_roi_features, 6),
        input_signature=[tf.TensorSpec((None, 5, 7, 4))],
        autograph=False,
    )
    tf.saved_model.save(module, tmp_path)
    served = tf.saved_model.load(tmp_path)
    for rows in (slice(0, 3), slice(1, 2)):
        for name, value in served.detect(GRID[rows]).items():
            assert np.allclose(value, detections[name][rows], atol=1e-5)


def test_save_and_load_round_trip(detector, tmp_path):
    save_detector(detector, tmp_path / "new")
    loaded = load_detector(tmp_path / "new")
    assert loaded.classes == ("cat", "狗")
    assert all(map(np.array_equal, loaded.get_weights(), detector.get_weights(), strict=True))
    loaded.verify_backbone(SimpleNamespace(name="same", checksum="abc"))
    with pytest.raises(InputError, match="another backbone than 'vgg19'"):
        loaded.verify_backbone(SimpleNamespace(name="vgg19", checksum="xyz"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"box_head_bias": None}, "box_head_bias' is missing"),
        ({"box_head_bias": np.zeros(5)}, "box_head_bias is not"),
        ({"box_head_bias": np.full(4, np.nan)}, "finite"),
        ({"format": np.array(2)}, "format is 2"),
        ({"classes": np.array([{}, {}])}, "pickle"),
    ],
)
def test_invalid_arrays_are_refused(detector, tmp_path, change, message):
    arrays = {name: x for name, x in (detector.to_arrays() | change).items() if x is not None}
    np.savez(tmp_path / "detector.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_detector(tmp_path)


def test_missing_or_corrupt_file_is_reported(detector, tmp_path):
    with pytest.raises(InputError, match=r"no detector\.npz in"):
        load_detector(tmp_path)
    save_detector(detector, tmp_path)
    content = (tmp_path / "detector.npz").read_bytes()
    for corrupt in (b"", content[:-100], content[:500] + bytes(100) + content[600:]):
        (tmp_path / "detector.npz").write_bytes(corrupt)
        with pytest.raises(InputError, match=r"Cannot read .*detector\.npz"):
            load_detector(tmp_path)


def test_shipped_detector_shape_and_size():
    shipped = load_detector()
    assert (shipped.channels, shipped.units, len(shipped.classes)) == (512, 4096, 80)
    assert len((resources.files("tfcaption") / "weights/detector.npz").read_bytes()) < 6e6
