"""The detector's two training stages: the proposal network, then the heads on its proposals."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from tfcaption.detection.dataset import DetectionDataset
from tfcaption.detection.faster_rcnn import FasterRCNN
from tfcaption.detection.losses import compute_head_loss, compute_proposal_loss, match_proposals
from tfcaption.detection.roi_features import RoiFeatures
from tfcaption.features.extraction import Tensors, cast_to_float16
from tfcaption.runtime.compilation import supports_xla
from tfcaption.utils.arrays import Arrays
from tfcaption.utils.progress import track_progress

logger = logging.getLogger(__name__)

PROPOSAL_BATCH_SIZE = 8
PROPOSAL_LEARNING_RATE = 7e-4
PROPOSAL_EPOCHS = 3
REGIONS_PER_IMAGE = 16
HEAD_BATCH_SIZE = 256
HEAD_LEARNING_RATE = 4e-4
HEAD_EPOCHS = 8
MIN_STEPS = 500
WEIGHT_DECAY = 0.1
WARMUP_FRACTION = 0.05


def train_proposal_network(
    detector: FasterRCNN, dataset: DetectionDataset, epochs: int | None, rng: np.random.Generator
) -> None:
    """Train for `epochs`; by default `PROPOSAL_EPOCHS`, and at least `MIN_STEPS` steps."""
    epoch_steps = math.ceil(len(dataset) / PROPOSAL_BATCH_SIZE)
    batches = _generate_batch_indices(len(dataset), PROPOSAL_BATCH_SIZE, rng)
    _minimize_loss(
        lambda batch: compute_proposal_loss(detector, batch),
        [*detector.window.weights, *detector.objectness.weights, *detector.anchor_deltas.weights],
        (dataset.read_batch(indices, detector.classes) for indices in batches),
        steps=epochs * epoch_steps if epochs else max(PROPOSAL_EPOCHS * epoch_steps, MIN_STEPS),
        learning_rate=PROPOSAL_LEARNING_RATE,
        title="proposal network",
    )


def label_regions(
    detector: FasterRCNN, roi_features: RoiFeatures, dataset: DetectionDataset
) -> Arrays:
    """Return the best `proposals` of all images, with their `features` and their targets."""

    def label_batch(batch: Tensors) -> Tensors:
        proposals, _, mask = detector.propose_regions(batch["grid"], REGIONS_PER_IMAGE)
        targets = match_proposals(proposals, batch["boxes"], batch["labels"], len(detector.classes))
        features = cast_to_float16({"features": roi_features(batch["grid"], proposals)})
        return targets | features | {"proposals": proposals, "mask": mask}

    outputs = list(
        dataset.map_batches(label_batch, REGIONS_PER_IMAGE, "region features", detector.classes)
    )
    return {name: np.concatenate([x[name][x["mask"]] for x in outputs]) for name in outputs[0]}


def train_heads(detector: FasterRCNN, regions: Arrays, rng: np.random.Generator) -> None:
    """Train the class head and the box head on the result of `label_regions`."""
    region_count = len(regions["labels"])
    batches = _generate_batch_indices(region_count, HEAD_BATCH_SIZE, rng)
    _minimize_loss(
        lambda batch: compute_head_loss(detector, batch),
        [*detector.class_head.weights, *detector.box_head.weights],
        ({name: array[indices] for name, array in regions.items()} for indices in batches),
        steps=max(HEAD_EPOCHS * region_count // HEAD_BATCH_SIZE, MIN_STEPS),
        learning_rate=HEAD_LEARNING_RATE,
        title="class and box heads",
    )


def _minimize_loss(
    compute_loss: Callable[[Tensors], tf.Tensor],
    weights: Sequence[keras.Variable],
    batches: Iterator[Arrays],
    *,
    steps: int,
    learning_rate: float,
    title: str,
) -> None:
    """Run AdamW with a linear warmup and a cosine decay."""
    warmup_steps = math.ceil(WARMUP_FRACTION * steps)
    schedule = keras.optimizers.schedules.CosineDecay(
        learning_rate / warmup_steps,
        max(steps - warmup_steps, 1),
        warmup_target=learning_rate,
        warmup_steps=warmup_steps,
    )
    optimizer = keras.optimizers.AdamW(schedule, WEIGHT_DECAY)
    optimizer.build(weights)

    @tf.function(jit_compile=supports_xla(), autograph=False)
    def train_step(batch: Tensors) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = compute_loss(batch)
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    losses = []
    with track_progress(title, steps) as advance:
        for _ in range(steps):
            losses.append(float(train_step(next(batches))))
            advance(1)
    first, last = np.mean(losses[:warmup_steps]), np.mean(losses[-warmup_steps:])
    logger.info(f"Trained the {title} for {steps:,} steps: loss from {first:.3f} to {last:.3f}.")


def _generate_batch_indices(
    count: int, batch_size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield shuffled batches indefinitely. An epoch's last batch wraps to its first indices."""
    while True:
        yield from np.resize(rng.permutation(count), (math.ceil(count / batch_size), batch_size))
