"""Select the loader for a backbone source."""

from pathlib import Path

import keras

from tfcaption.errors import InputError
from tfcaption.features.backbones.applications import APPLICATIONS
from tfcaption.features.backbones.backbone import Backbone
from tfcaption.features.backbones.hub import (
    NAMED_BACKBONES,
    convert_loading_errors,
    is_hub_source,
    read_config,
)
from tfcaption.features.backbones.keras_models import (
    load_application_backbone,
    load_embedded_backbone,
)
from tfcaption.features.backbones.precomputed import NAME_PATTERN, load_precomputed_features
from tfcaption.features.backbones.siglip import load_siglip_backbone


def load_backbone(
    source: str | Path | keras.Model, features: str | Path = "", checksum: str | None = None
) -> Backbone:
    """Load a backbone with its pretrained weights and its own preprocessing.

    Args:
        source: A key of `NAMED_BACKBONES`; a `keras.applications` name; a keras-hub preset name,
            handle or directory; a `keras.Model` or a `.keras` file, which receives float32 RGB
            pixels in [0, 255]; or `features:ROWSxCOLUMNSxCHANNELS`, for precomputed features.
        features: A directory of precomputed features. They replace the model that `source` names.
        checksum: The checksum that a run stored, when the backbone is loaded for that run.

    Raises:
        InputError: If the weights or the preprocessing are unavailable, or `checksum` differs.

    >>> backbone = load_backbone("resnet50")
    >>> backbone(backbone.read_input("dog.jpg")["pixels"][None])["grid"].shape
    (1, 7, 7, 2048)
    """
    # The backbone's layers would adopt it, and cache imprecise features under the float32 key.
    if (policy := keras.config.dtype_policy().name) != "float32":
        raise InputError(
            f"The global Keras dtype policy must be float32. Received: {policy}. For mixed "
            "precision, set `precision=bfloat16`."
        )
    backbone = _load_source(source, features, checksum)
    if checksum is not None:
        backbone.verify_checksum(checksum)
    return backbone


def normalize_backbone_source(source: str) -> str:
    """Return `source` as an absolute path if it names a local file or directory, else unchanged."""
    if source in NAMED_BACKBONES or source in APPLICATIONS or NAME_PATTERN.fullmatch(source):
        return source
    path = Path(source).expanduser()
    return str(path.resolve()) if source and path.exists() else source


def _load_source(
    source: str | Path | keras.Model, features: str | Path, checksum: str | None
) -> Backbone:
    if features or NAME_PATTERN.fullmatch(str(source)):
        return load_precomputed_features(str(source), features)
    if isinstance(source, keras.Model):
        return load_embedded_backbone(source)
    source = normalize_backbone_source(str(source))
    if source.endswith(".keras") and "://" not in source:
        return load_embedded_backbone(Path(source))
    if source in APPLICATIONS:
        return load_application_backbone(source)
    with convert_loading_errors(source):
        has_config = is_hub_source(source) or Path(source).is_dir()
        if has_config and read_config(source).get("model_type") == "siglip":
            return load_siglip_backbone(source)
    # Importing keras-hub takes seconds, and only its own presets need it.
    from tfcaption.features.backbones.keras_hub_presets import load_preset_backbone

    return load_preset_backbone(source, checksum)
