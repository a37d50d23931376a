"""Detector metrics: COCO's AP, and the recall of the ten best detections."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tfcaption.data import Box
from tfcaption.detection.dataset import DetectionDataset
from tfcaption.detection.faster_rcnn import FasterRCNN
from tfcaption.detection.roi_features import RoiFeatures
from tfcaption.features.extraction import Tensors

RECALL_TOP_K = 10
RECALL_MIN_AREA = 32 * 32
RECALL_IOU_THRESHOLD = 0.5
MAX_DETECTIONS = 100

type BoxesByImage = Sequence[Sequence[Box]]


def predict_boxes(
    detector: FasterRCNN, roi_features: RoiFeatures, dataset: DetectionDataset, proposals: int
) -> list[list[Box]]:
    """Return each image's detections by descending score, in that image's own pixels."""

    def detect_batch(batch: Tensors) -> Tensors:
        count = min(proposals, MAX_DETECTIONS)
        detections = detector.detect(batch["grid"], roi_features, proposals, count)
        del detections["features"]
        return detections | {"size": batch["size"]}

    predictions = []
    for outputs in dataset.map_batches(detect_batch, proposals, "detections"):
        corners = outputs["boxes"] * np.tile(outputs["size"], 2)
        boxes = []
        for index in np.flatnonzero(outputs["mask"]):
            top, left, bottom, right = corners[index].tolist()
            score = float(outputs["scores"][index])
            label = detector.classes[outputs["classes"][index]]
            boxes.append(Box(left, top, right - left, bottom - top, score, label))
        predictions.append(boxes)
    return predictions


def score_boxes(predictions: BoxesByImage, references: BoxesByImage) -> dict[str, float | None]:
    """Return `AP`, `AP50` and `recall` in [0, 1]; None for one with no reference box to count."""
    labels = sorted({box.label for boxes in [*references, *predictions] for box in boxes})
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_to_coco(references, labels), _to_coco(predictions, labels), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    ap, ap50 = (float(x) if x >= 0 else None for x in evaluation.stats[:2])
    return {"AP": ap, "AP50": ap50, "recall": _compute_recall(predictions, references)}


def _compute_recall(predictions: BoxesByImage, references: BoxesByImage) -> float | None:
    """Return the class-agnostic recall at `RECALL_TOP_K`, excluding COCO's small objects."""
    is_detected: list[bool] = []
    for predicted_boxes, true_boxes in zip(predictions, references, strict=True):
        top_boxes = [_to_bbox(box) for box in predicted_boxes[:RECALL_TOP_K]]
        for box in true_boxes:
            if box.width * box.height >= RECALL_MIN_AREA:
                ious = coco_mask.iou(top_boxes, [_to_bbox(box)], [0]) if top_boxes else [0]
                is_detected.append(np.max(ious) >= RECALL_IOU_THRESHOLD)
    return float(np.mean(is_detected)) if is_detected else None


def _to_coco(images: BoxesByImage, labels: Sequence[str]) -> COCO:
    boxes = [(image_id, box) for image_id, image_boxes in enumerate(images) for box in image_boxes]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(len(images))],
        "categories": [{"id": category_id} for category_id in range(len(labels))],
        "annotations": [
            {
                "id": box_id,
                "image_id": image_id,
                "category_id": labels.index(box.label),
                "bbox": _to_bbox(box),
                "area": box.width * box.height,
                "score": box.score,
                "iscrowd": 0,
            }
            for box_id, (image_id, box) in enumerate(boxes, 1)  # To pycocotools, id 0 is no match.
        ],
    }
    coco.createIndex()
    return coco


def _to_bbox(box: Box) -> list[float]:
    return [box.x, box.y, box.width, box.height]
