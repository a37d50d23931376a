"""CLIPScore (Hessel et al. 2021), a metric without references, on SigLIP 2."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfcaption.errors import InputError
from tfcaption.evaluation import Id, Scores
from tfcaption.features.backbones import load_backbone
from tfcaption.features.clustering import normalize_rows
from tfcaption.features.extraction import extract_backbone_features
from tfcaption.features.retrieval import read_pooled_vectors
from tfcaption.features.sentences import encode_sentences

MODEL = "siglip2-base"
WEIGHT = 2.5  # The paper's rescaling.


def add_clip_score(scores: Scores, images: Mapping[Id, Path]) -> Scores:
    """Return `scores` with the mean and each image's `2.5 · max(cos(image, caption), 0)`.

    Args:
        images: The file of each of `scores.ids`.

    Raises:
        InputError: If an image cannot be read, since a mean over the others is not comparable.
    """
    backbone = load_backbone(MODEL)
    features = extract_backbone_features(backbone, [images[id_] for id_ in scores.ids], "float32")
    for path, reason in features.errors.items():
        raise InputError(f"`clipscore` cannot read {path}: {reason}", parameter="clipscore")
    texts = encode_sentences(backbone, [scores.captions[id_] for id_ in scores.ids])
    cosines = np.vecdot(normalize_rows(read_pooled_vectors(features)), normalize_rows(texts))
    values = WEIGHT * np.maximum(cosines, 0)
    return replace(
        scores,
        values=scores.values | {"CLIPScore": float(values.mean())},
        statistics=scores.statistics | {"CLIPScore": values},
        signature=f"{scores.signature}|clipscore:{MODEL}",
        notes=[
            *scores.notes,
            f"CLIPScore uses {MODEL}, so its scale is not that of CLIP ViT-B/32.",
        ],
    )
