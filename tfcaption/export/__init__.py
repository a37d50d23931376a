"""Export a trained model for use without tfcaption."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tfcaption.errors import InputError

if TYPE_CHECKING:
    from tfcaption.inference.generation import DecodingConfig
    from tfcaption.models.bundle import ModelBundle

EXPORT_FORMATS = ("savedmodel", "litert")


def export_model(
    bundles: Sequence[ModelBundle],
    directory: Path,
    config: DecodingConfig,
    ban: Sequence[str] = (),
    format: str = "savedmodel",
    quantize: bool = False,
) -> Path:
    """Export a model or an ensemble, and return the path of what was written.

    Args:
        bundles: The model, or the members of the ensemble.
        directory: The output directory.
        config: The decoding that is built into the export.
        ban: Words that no caption may contain.
        format: One of `EXPORT_FORMATS`.
        quantize: For "litert", whether to store the weights as 8-bit integers.
    """
    if format not in EXPORT_FORMATS:
        raise InputError(
            f"`format` must be one of {', '.join(EXPORT_FORMATS)}. Received: {format!r}",
            parameter="format",
        )
    if quantize and format != "litert":
        raise InputError("`quantize=True` needs `format=litert`.", parameter="quantize")
    if not all(bundle.encoder.backbone.reads_pixels for bundle in bundles):
        raise InputError(
            "Cannot export a run that was trained on precomputed features: an export reads images, "
            "and the run has no backbone that computes its features. Train with the network that "
            "made them as the backbone, as a .keras file."
        )
    if format == "litert":
        from tfcaption.export.litert import export_litert

        return export_litert(bundles, directory, config, ban, quantize)
    from tfcaption.export.saved_model import export_saved_model

    return export_saved_model(bundles, directory, config, ban)
