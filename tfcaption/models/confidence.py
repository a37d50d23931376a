"""The two factors of a caption's confidence: a calibrated probability, and a familiarity gate.

    confidence = σ(a · agreement + b) · σ((cos(x, nearest prototype) − cos(x, nearest probe)) / τ)

Prototypes summarize the training images. Probes are generated images that show no scene.
"""

import numpy as np
import scipy.optimize
import tensorflow as tf
from PIL import Image, ImageDraw

from tfcaption.features.backbones import Backbone
from tfcaption.features.clustering import compute_centroids, normalize_rows
from tfcaption.utils.arrays import Arrays

CORRECT_CIDER = 0.5  # A caption counts as correct from this CIDEr-D on; 50 as it is printed.
NUM_PROTOTYPES = 128
GATE_TEMPERATURE = 0.02
PROBE_SIZE = 448
PROBE_TEXT = "the of report total section open file settings account 2019 page results and for view"


def fit_calibration(agreement: np.ndarray, cider: np.ndarray) -> np.ndarray:
    """Return `(a, b)` of a logistic regression from `agreement` to `cider >= CORRECT_CIDER`.

    A unit Gaussian prior, at a standardized slope of 1 and an intercept of 0, keeps the result
    finite and increasing on a small validation split.
    """
    mean, deviation = agreement.mean(), max(agreement.std(), 1e-2)
    signs = np.where(cider >= CORRECT_CIDER, 1, -1)

    def compute_loss(weights: np.ndarray) -> float:
        logits = weights[0] * (agreement - mean) / deviation + weights[1]
        return np.logaddexp(0, -signs * logits).sum() + np.sum((weights - [1, 0]) ** 2) / 2

    slope, bias = scipy.optimize.minimize(compute_loss, [1, 0], bounds=[(0, None), (None, None)]).x
    return np.array([slope / deviation, bias - slope * mean / deviation], np.float32)


def fit_familiarity(backbone: Backbone, pooled: np.ndarray) -> Arrays:
    """Return the unit `prototypes` of the training images' `pooled` vectors, and the `probes`."""
    probes = np.zeros((1, backbone.channels))
    if backbone.reads_pixels:
        pixels = np.stack([backbone.read_input(x)["pixels"] for x in create_probe_images()])
        probes = backbone(pixels)["pooled"].numpy()
    prototypes = compute_centroids(normalize_rows(pooled), NUM_PROTOTYPES)
    return {"prototypes": prototypes, "probes": normalize_rows(probes)}


def compute_familiarity(pooled: tf.Tensor, prototypes: tf.Tensor, probes: tf.Tensor) -> tf.Tensor:
    """Return the gate `(batch_size,)`, from 0 for an image like a probe to 1."""
    vectors = tf.nn.l2_normalize(tf.cast(pooled, tf.float32), -1)
    nearest_prototype, nearest_probe = (
        tf.reduce_max(tf.matmul(vectors, x, transpose_b=True), -1) for x in (prototypes, probes)
    )
    return tf.sigmoid((nearest_prototype - nearest_probe) / GATE_TEMPERATURE)


def create_probe_images() -> list[Image.Image]:
    """Return blank frames, noise, pages of text and application windows."""
    generator, size = np.random.default_rng(0), (PROBE_SIZE, PROBE_SIZE)
    images = [Image.new("RGB", size, color) for color in ("black", "white", "gray", "teal")]
    for cells, channels in ((PROBE_SIZE, 3), (PROBE_SIZE // 2, 1), (56, 3), (8, 3)):
        noise = generator.integers(0, 256, (cells, cells, channels), np.uint8).squeeze()
        images.append(Image.fromarray(noise).convert("RGB").resize(size))
    for font_size, is_dark, has_widgets in (
        *((8, False, False), (14, False, False), (40, False, False), (12, True, False)),
        *((9, False, True), (14, False, True), (10, True, True)),
    ):
        image = Image.new("RGB", size, "#202124" if is_dark else "white")
        draw, margin = ImageDraw.Draw(image), 120 if has_widgets else 30
        if has_widgets:
            draw.rectangle((0, 0, margin - 15, PROBE_SIZE), "#3c4043" if is_dark else "#e8eaed")
            draw.rectangle((0, 0, PROBE_SIZE, 28), "#1a73e8")
        for top in range(40, PROBE_SIZE - 40, font_size * (4 if has_widgets else 3) // 2):
            words = generator.choice(PROBE_TEXT.split(), 120 // font_size)
            fill = "white" if is_dark else "black"
            draw.text((margin, top), " ".join(words), fill, font_size=font_size)
            if has_widgets:
                draw.text((10, top), words[0].title(), fill, font_size=font_size)
                draw.line((margin, top - 3, PROBE_SIZE - 10, top - 3), "silver")
        images.append(image)
    return images
