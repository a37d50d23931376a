"""From a run directory to its model."""

import logging
from pathlib import Path

import keras

from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone, load_backbone
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.source import hash_class_source
from tfcaption.papers.registry import create_decoder, create_encoder, get_paper
from tfcaption.runs.directory import WEIGHTS, RunDirectory
from tfcaption.runs.metadata import RunMetadata

logger = logging.getLogger(__name__)


def load_bundle(
    run: RunDirectory,
    decoder: type[keras.Layer] | None = None,
    features: str | Path | None = None,
    backbones: dict[str, Backbone] | None = None,
) -> ModelBundle:
    """Return the run's model with its best weights.

    Args:
        decoder: Used if the run was trained with a user's decoder class.
        features: Used if it was trained on precomputed features, instead of their directory.
        backbones: Loaded backbones by checksum, which the members of an ensemble share.
    """
    metadata, arrays = run.read_metadata(), run.read_weights()
    recipe, backbones = metadata.recipe, {} if backbones is None else backbones
    decoder = decoder if metadata.decoder else None
    check_decoder(run, metadata, decoder)
    if (checksum := metadata.backbone_checksum) not in backbones:
        source = run.get_backbone_source(recipe)
        stored_features = recipe.features if Path(recipe.features).is_dir() else ""
        features = recipe.features and (features or stored_features)
        backbones[checksum] = load_backbone(source, features, checksum)
    paper = get_paper(recipe, decoder)
    encoder = create_encoder(paper, recipe, backbones[checksum], arrays)
    with run.translate_read_errors(WEIGHTS, KeyError):
        encoder.load_state(encoder.state)
    built_decoder = create_decoder(paper, recipe, len(metadata.vocabulary), encoder)
    bundle = ModelBundle(recipe, metadata.tokenizer, metadata.vocabulary, encoder, built_decoder)
    bundle.assign_weights(arrays)
    return bundle


def check_decoder(run: RunDirectory, metadata: RunMetadata, decoder: type | None) -> None:
    if metadata.decoder and decoder is None:
        raise InputError(
            f"{run.path} was trained with the decoder class {metadata.decoder}. A run directory "
            "never imports code: pass that class as `decoder`.",
            parameter="decoder",
        )
    if decoder and metadata.decoder_checksum not in ("", hash_class_source(decoder)):
        logger.warning(f"The code of {decoder.__name__} has changed since {run.path} was trained.")
