"""From the arguments of `train` to the description of a run. Nothing here writes a file."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import keras

from tfcaption.data import Dataset, exclude_leaked_training_images, log_skipped
from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone, load_backbone
from tfcaption.inference.loading import check_decoder
from tfcaption.models.bundle import ENCODER_PREFIX
from tfcaption.models.corpus import TokenizedCaptions, tokenize_examples
from tfcaption.models.source import hash_class_source
from tfcaption.papers.paper import Paper
from tfcaption.papers.registry import get_paper
from tfcaption.recipes import Recipe
from tfcaption.runs.directory import BACKBONE, RunDirectory
from tfcaption.runs.metadata import RunMetadata, describe_dataset
from tfcaption.runs.splits import restore_splits
from tfcaption.training.resuming import check_resumable, read_started_run
from tfcaption.training.sentences import select_sentences
from tfcaption.training.settings import resolve_recipe
from tfcaption.training.text_setup import build_vocabulary, fit_tokenizer
from tfcaption.utils.arrays import Arrays
from tfcaption.utils.hashing import hash_arrays, hash_values

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingPlan:
    """What to train, with every setting resolved.

    Attributes:
        data: The dataset, in the run's splits.
        tokens: The captions of its training split, and then each of `sentences`.
        sentences: The training sentences that have no image.
        init: The run that this one starts from, if any.
        initial_weights: The weights of `init`.
        is_resumed: Whether the run directory already holds weights of this run.
    """

    metadata: RunMetadata
    paper: Paper
    backbone: Backbone
    data: Dataset
    tokens: TokenizedCaptions
    sentences: list[str]
    init: RunDirectory | None
    initial_weights: Arrays
    is_resumed: bool


def plan_training(
    recipe: Recipe,
    data: Dataset,
    run: RunDirectory,
    decoder: type[keras.Layer] | None,
    init: RunDirectory | None,
    backbone_model: keras.Model | None,
) -> TrainingPlan:
    """Return the plan. Raise `ResumeError` if `run` holds another run. See `train_model`."""
    paper, stored = get_paper(recipe, decoder), read_started_run(run)
    parent, initial_weights = None, {}
    if init:
        parent, initial_weights = init.read_metadata(), init.read_weights()
        check_decoder(init, parent, decoder)
        if parent.recipe.paper != recipe.paper:  # Another paper's encoder state has no meaning.
            names = [name for name in initial_weights if not name.startswith(ENCODER_PREFIX)]
            initial_weights = {name: initial_weights[name] for name in names}
    data = _prepare_splits(data, run, stored)
    if recipe.tokenizer == "auto":
        recipe = recipe.change(tokenizer=stored.recipe.tokenizer if stored else "reversible")
    examples, sentences = data.splits["train"], select_sentences(paper.list_sentences(recipe), data)
    if not paper.uses_captions(recipe):
        examples = tuple(replace(example, captions=()) for example in examples)
    texts = [text for example in examples for text in example.captions]
    tokenizer = fit_tokenizer(recipe, data, parent, texts + sentences)
    tokens = tokenize_examples(examples, tokenizer) + [[tokenizer.tokenize(x)] for x in sentences]
    recipe = resolve_recipe(recipe, data, tokens)
    if backbone_model is not None:
        recipe = recipe.change(backbone=BACKBONE)
    elif recipe.features:
        recipe = recipe.change(backbone=load_backbone("", recipe.features).name)
    extra_tokens = list(map(tokenizer.tokenize, paper.list_extra_texts(examples)))
    metadata = RunMetadata(
        recipe,
        tokenizer,
        stored.vocabulary if stored else build_vocabulary(recipe, tokens, extra_tokens, parent),
        backbone_checksum="",
        data=describe_dataset(data),
        decoder=decoder.__name__ if decoder else "",
        decoder_checksum=hash_class_source(decoder) if decoder else "",
        init=hash_arrays(initial_weights.values())[:16] if init else "",
    )
    if sentences:
        metadata.data["fingerprints"]["sentences"] = hash_values(sentences)
    if stored:
        check_resumable(run, stored, metadata)

    source = recipe.backbone if backbone_model is None else backbone_model
    if backbone_model is None:
        if init and parent and parent.recipe.backbone == recipe.backbone:
            source = init.get_backbone_source(recipe)
        elif stored and not Path(recipe.backbone).exists():
            source = run.get_backbone_source(recipe)
    earlier = stored or parent
    checksum = earlier.backbone_checksum if earlier else None
    backbone = load_backbone(source, recipe.features, checksum)
    metadata = replace(metadata, backbone_checksum=backbone.checksum)
    return TrainingPlan(
        metadata, paper, backbone, data, tokens, sentences, init, initial_weights, bool(stored)
    )


def check_splits(data: Dataset) -> None:
    for name in ("train", "val"):
        if not data.splits[name]:
            raise InputError(f"The {name} split of {data.name} has no readable image.")


def _prepare_splits(data: Dataset, run: RunDirectory, stored: RunMetadata | None) -> Dataset:
    """Return `data` in the splits to train on, and log what they leave out."""
    if stored:
        data = restore_splits(run, data)
    if not (stored and stored.has_split(data, "train")):
        data = exclude_leaked_training_images(data)
    for note in data.notes:
        logger.info(note)
    log_skipped(data.skipped)
    check_splits(data)
    return data
