"""The steps around the training loop: the plan, features, the model, and the run directory."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext

import keras
import tensorflow as tf

from tfcaption.data import Dataset
from tfcaption.inference.loading import load_bundle
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.decoder import Decoder
from tfcaption.models.encoder import Encoder
from tfcaption.papers.registry import create_decoder, create_encoder
from tfcaption.recipes import Recipe
from tfcaption.runs.checkpoint import TrainingState
from tfcaption.runs.directory import BACKBONE, CHECKPOINT, TRAINING_HASHES, WEIGHTS, RunDirectory
from tfcaption.runtime.devices import describe_devices, enable_memory_growth, warn_about_unused_gpu
from tfcaption.training.batching import BatchSampler
from tfcaption.training.callbacks import check_callbacks
from tfcaption.training.distribution import Cluster
from tfcaption.training.loop import TrainingLoop
from tfcaption.training.planning import TrainingPlan, plan_training
from tfcaption.training.resuming import ResumeError
from tfcaption.training.text_setup import log_long_captions
from tfcaption.training.training_data import TrainingData
from tfcaption.utils.hashing import hash_values

logger = logging.getLogger(__name__)


def train_model(
    recipe: Recipe,
    data: Dataset,
    run: RunDirectory,
    *,
    decoder: type[keras.Layer] | None = None,
    init: RunDirectory | None = None,
    backbone_model: keras.Model | None = None,
    cluster: Cluster | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> ModelBundle:
    """Train or resume the run in `run`, and return the model with its best weights.

    Args:
        decoder: A class to use instead of the paper's decoder.
        init: A run whose weights and vocabulary training starts from.
        backbone_model: A model to use instead of `recipe.backbone`.
    """
    enable_memory_growth()
    cluster = cluster or Cluster()
    check_callbacks(callbacks, recipe)
    run.holds_run()  # Raises for another program's directory, before a lock file is put in it.
    with run.acquire_lock() if cluster.is_chief else nullcontext():
        plan = plan_training(recipe, data, run, decoder, init, backbone_model)
        bundle = _run_plan(plan, run, cluster, callbacks)
        is_reusable = cluster.strategy.num_replicas_in_sync == 1 and not callbacks
        if bundle is not None and (is_reusable or not cluster.is_chief):
            return bundle
        # A loaded copy has no mirrored variables, and its Keras model has no optimizer.
        return load_bundle(run, decoder, backbones={plan.backbone.checksum: plan.backbone})


def _run_plan(
    plan: TrainingPlan,
    run: RunDirectory,
    cluster: Cluster,
    callbacks: Sequence[keras.callbacks.Callback],
) -> ModelBundle | None:
    """Train, and return the model; or None if the run is already finished."""
    recipe, splits = plan.metadata.recipe, plan.data.splits
    state, checkpoint = run.read_checkpoint() if run.has_file(CHECKPOINT) else (None, {})
    best_weights = run.read_weights() if state and run.has_file(WEIGHTS) else {}
    with cluster.strategy.scope():
        arrays = best_weights or plan.initial_weights
        encoder = create_encoder(plan.paper, recipe, plan.backbone, arrays)
    warn_about_unused_gpu()
    features = encoder.extract_features([*splits["train"], *splits["val"]], recipe.precision)
    if state is None:
        state = TrainingState(hash_values(features.keys))
    elif state.images_checksum != hash_values(features.keys):
        raise ResumeError(run, "some of its images have changed")
    elif state.history and not best_weights:
        raise ResumeError(run, f"its {WEIGHTS} is missing")
    else:
        logger.info(f"Resuming {run.path} after {len(state.history)} epochs.")
    if state.is_finished(recipe):
        if cluster.is_chief and run.read_history() != state.history:
            run.write_history(state.history)
        return None

    data = TrainingData(plan, encoder, features)
    bundle, sampler = _build_model(plan, data, encoder, cluster.strategy)
    if not state.history:
        _initialize_weights(plan, data, bundle, sampler)
        best_weights = bundle.get_arrays()
    if cluster.is_chief:
        _write_run(plan, data, run, state)
    _log_start(plan, data, cluster.strategy)
    loop = TrainingLoop(bundle, data, sampler, run, cluster, state, best_weights, callbacks)
    try:
        loop.run_stages(checkpoint)
    except tf.errors.OpError as error:  # tf.data wraps what its generator raises.
        raise sampler.input_error or error from None
    return bundle


def _build_model(
    plan: TrainingPlan, data: TrainingData, encoder: Encoder, strategy: tf.distribute.Strategy
) -> tuple[ModelBundle, BatchSampler]:
    """Fit the encoder to the training split, and create the decoder and its batches."""
    recipe, corpus = plan.metadata.recipe, data.corpus
    encoder_state, training_inputs = encoder.fit(corpus, data.extract_features()[0])
    batch_size = min(recipe.batch_images, len(corpus.tokens))
    sampler = BatchSampler(
        corpus, training_inputs, batch_size, recipe.seed, strategy.num_replicas_in_sync
    )
    keras.utils.set_random_seed(recipe.seed)
    with strategy.scope():
        encoder.load_state(encoder_state)
        decoder = create_decoder(plan.paper, recipe, len(corpus.vocabulary), encoder)
    return ModelBundle(recipe, corpus.tokenizer, corpus.vocabulary, encoder, decoder), sampler


def _initialize_weights(
    plan: TrainingPlan, data: TrainingData, bundle: ModelBundle, sampler: BatchSampler
) -> None:
    if isinstance(bundle.decoder, Decoder):
        bundle.decoder.initialize_output_bias(sampler.token_counts)
    plan.paper.initialize_weights(bundle, data.corpus)
    if plan.init is None:
        return
    if (paper := plan.init.read_metadata().recipe.paper) == bundle.recipe.paper:
        bundle.assign_weights(plan.initial_weights, allow_new_tokens=True)
        return
    names, weights = (
        bundle.assign_matching_weights(plan.initial_weights),
        bundle.get_weight_arrays(),
    )
    fraction = sum(weights[name].size for name in names) / sum(x.size for x in weights.values())
    logger.info(
        f"`init` is a run of {paper}: {len(names)} of {len(weights)} weights fit and were copied, "
        f"{fraction:.0%} of the parameters."
    )


def _write_run(
    plan: TrainingPlan, data: TrainingData, run: RunDirectory, state: TrainingState
) -> None:
    run.write_metadata(plan.metadata)
    run.write_history(state.history)
    if not (plan.is_resumed and run.has_file(TRAINING_HASHES)):
        run.write_training_hashes(data.training_hashes)
    if plan.is_resumed:  # A run that began in format 1 keeps that format's split rules.
        return
    run.write_splits(plan.data)
    if plan.backbone.is_embedded:
        with run.translate_write_errors():
            plan.backbone.save(run.path / BACKBONE)


def _log_start(plan: TrainingPlan, data: TrainingData, strategy: tf.distribute.Strategy) -> None:
    recipe, corpus = plan.metadata.recipe, data.corpus
    log_long_captions(corpus.captions, recipe.max_words)
    name = f"{plan.data.name} (synthetic)" if plan.data.synthetic else plan.data.name
    logger.info(
        f"{recipe.paper} on {name}: {len(corpus.examples):,} images, "
        f"{len(corpus.captions):,} captions, {len(corpus.vocabulary.words):,} words, "
        f"{recipe.precision}, on {describe_devices(strategy)}."
    )
