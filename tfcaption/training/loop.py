"""The training loop. It knows no paper."""

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import keras

from tfcaption.errors import InputError
from tfcaption.features.extraction import Features
from tfcaption.inference.evaluator import SplitScorer
from tfcaption.inference.generation import DecodingConfig
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.packing import Capacity
from tfcaption.runs.checkpoint import STAGE_START_PREFIX, TrainingState
from tfcaption.runs.directory import RunDirectory
from tfcaption.training.batching import BatchSampler
from tfcaption.training.callbacks import EpochSummaryWriter
from tfcaption.training.distribution import Cluster
from tfcaption.training.self_critical import SelfCriticalSampler
from tfcaption.training.stages import Stage, list_stages
from tfcaption.training.train_step import TrainStep
from tfcaption.training.training_data import TrainingData
from tfcaption.utils.arrays import Arrays
from tfcaption.utils.progress import track_progress

logger = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_SECONDS = 300
VALIDATION_METRICS = ("Bleu", "ROUGE_L", "CIDEr")


@dataclass
class TrainingLoop:
    """Trains `bundle` from `state` to the end of its recipe.

    Attributes:
        best_weights: The best weights so far, or those to start from.
        initial_weights: The weights at the start of a stage that keeps a share of its change.
    """

    bundle: ModelBundle
    data: TrainingData
    sampler: BatchSampler
    run: RunDirectory
    cluster: Cluster
    state: TrainingState
    best_weights: Arrays
    user_callbacks: Sequence[keras.callbacks.Callback] = ()
    initial_weights: Arrays = field(default_factory=dict)

    def run_stages(self, checkpoint: Arrays) -> None:
        """Train to the end. `checkpoint` has the arrays of an unfinished stage, if there is one."""
        stages = list_stages(self.bundle.recipe)
        summaries = [EpochSummaryWriter(self.run.path / "tensorboard")]
        # Tracing the functional model takes a second, and only users' callbacks need it.
        self.model = self.bundle.model if self.user_callbacks else keras.Model()
        self.model.stop_training = False
        self.callbacks = keras.callbacks.CallbackList(
            [*(summaries if self.cluster.is_chief else []), *self.user_callbacks],
            model=self.model,
            epochs=sum(stage.epochs for stage in stages),
            steps=self.sampler.num_batches,
            verbose=0,
        )
        while self.state.stage < len(stages):
            self._run_stage(stages[self.state.stage], checkpoint)
            checkpoint = {}
        self.callbacks.on_train_end(get_epoch_logs(self.state.history[-1]))
        self.bundle.assign_weights(self.best_weights)

    def _run_stage(self, stage: Stage, checkpoint: Arrays) -> None:
        bundle, recipe, state = self.bundle, self.bundle.recipe, self.state
        bundle.assign_weights(checkpoint or self.best_weights)
        bundle.encoder.is_finetuned |= stage.name == "finetune"
        self.initial_weights = {
            k: x for k, x in checkpoint.items() if k.startswith(STAGE_START_PREFIX)
        }
        if stage.share < 1 and not checkpoint:
            weights = bundle.get_weight_arrays()
            self.initial_weights = {STAGE_START_PREFIX + name: x for name, x in weights.items()}
        features, validation_features = self.data.extract_features()
        step = TrainStep(
            bundle, stage, stage.epochs * self.sampler.num_batches, self.cluster.strategy
        )
        if checkpoint:
            step.assign_optimizer_arrays(checkpoint)
        elif state.history:  # The first epoch may replace the best weights, the stage's start.
            self._save_checkpoint(step)
        self._attach_optimizer(step.optimizers["decoder"])
        resampler = (
            SelfCriticalSampler(bundle, self.data.corpus) if stage.name == "self_critical" else None
        )
        config = DecodingConfig.from_recipe(recipe)
        scorer = SplitScorer([bundle], config, self.data.validation_examples, [validation_features])
        first_epoch = len(state.history) - state.epoch
        capacities = self.sampler.compute_capacities(range(first_epoch, first_epoch + stage.epochs))

        stage_index = state.stage
        while state.stage == stage_index:
            self.callbacks.on_epoch_begin(len(state.history))
            self._run_epoch(step, resampler, features, capacities)
            self._validate_epoch(stage, scorer)
            state.epoch, state.batch, state.totals = state.epoch + 1, 0, {}
            if state.epochs_without_improvement >= recipe.patience and state.epoch < stage.epochs:
                logger.info(f"Stopping early: no better CIDEr-D in {recipe.patience} epochs.")
                state.epoch = stage.epochs
            if state.epoch == stage.epochs:
                state.stage, state.epoch, state.epochs_without_improvement = stage_index + 1, 0, 0
            self._save_checkpoint(step if state.stage == stage_index else None)
            self._log_epoch()
            if self.cluster.broadcast_from_chief(float(self.model.stop_training)):
                state.stage = len(list_stages(recipe))
                self._save_checkpoint(None)

    def _attach_optimizer(self, optimizer: keras.Optimizer) -> None:
        """Expose the stage's optimizer to callbacks, which `on_train_begin` may already read."""
        is_first_stage = not self.model.compiled
        with self.cluster.strategy.scope():
            self.model.compile(optimizer, jit_compile=False, auto_scale_loss=False)
        if is_first_stage:
            self.callbacks.on_train_begin()

    def _run_epoch(
        self,
        step: TrainStep,
        resampler: SelfCriticalSampler | None,
        features: Features,
        capacities: Sequence[Capacity],
    ) -> None:
        recipe, state, num_batches = self.bundle.recipe, self.state, self.sampler.num_batches
        epoch, replica_ids = len(state.history), self.cluster.replica_ids
        num_sequences = recipe.self_critical_samples if resampler else None
        checkpoint_time = step_time = time.monotonic()
        dataset = self.sampler.create_dataset(
            features, epoch, capacities, state.batch, replica_ids, num_sequences
        )
        with track_progress(f"Epoch {epoch + 1}", num_batches - state.batch) as advance:
            for shards in dataset:
                self.callbacks.on_train_batch_begin(state.batch)
                global_step = epoch * num_batches + state.batch
                if resampler:
                    seeds = ((global_step, recipe.seed ^ ~replica_id) for replica_id in replica_ids)
                    shards = list(map(resampler, shards, seeds, strict=True))
                totals = step(shards, state.epoch * num_batches + state.batch, global_step)
                if not math.isfinite(totals["loss"]):
                    raise InputError(
                        f"The loss is not finite in epoch {epoch + 1}. The best weights so far "
                        "are kept. Train in another directory, with a lower `learning_rate`."
                    )
                now = time.monotonic()
                totals["seconds"], step_time = now - step_time, now
                state.totals = {name: state.totals.get(name, 0) + x for name, x in totals.items()}
                state.batch += 1
                if now - checkpoint_time > CHECKPOINT_INTERVAL_SECONDS:
                    self._save_checkpoint(step)
                    checkpoint_time = now
                self.callbacks.on_train_batch_end(state.batch - 1, {"loss": self._get_mean_loss()})
                advance(1)

    def _get_mean_loss(self) -> float:
        return self.state.totals["cross_entropy"] / self.state.totals["num_tokens"]

    def _validate_epoch(self, stage: Stage, scorer: SplitScorer) -> None:
        """Score the validation split, keep the weights if they are the best, and record it."""
        state = self.state
        with self._interpolate_weights(stage.share):
            result = scorer(VALIDATION_METRICS)[1]
            scores = result.values
            cider = self.cluster.broadcast_from_chief(scores["CIDEr"] or 0.0)
            state.epochs_without_improvement += 1
            if cider >= state.best_score:
                scorer.calibrate_confidence(result)
                state.best_score, state.epochs_without_improvement = cider, 0
                self.best_weights = self.bundle.get_arrays()
                if self.cluster.is_chief:
                    self.run.write_weights(self.best_weights)
        record = {
            "epoch": len(state.history) + 1,
            "stage": stage.name,
            "loss": self._get_mean_loss(),
            "captions_per_second": state.totals["num_captions"] / state.totals["seconds"],
            "seconds": state.totals["seconds"],
            "best": state.epochs_without_improvement == 0,
        }
        state.history.append(record | {name: x for name, x in scores.items() if x is not None})

    @contextmanager
    def _interpolate_weights(self, share: float) -> Iterator[None]:
        """Temporarily set the weights to `initial + share * (current - initial)`."""
        if share == 1:
            yield
            return
        current, initial = self.bundle.get_weight_arrays(), self.initial_weights
        interpolated = {
            name: share * array + (1 - share) * initial[STAGE_START_PREFIX + name]
            for name, array in current.items()
        }
        self.bundle.assign_weights(interpolated)
        yield
        self.bundle.assign_weights(current)

    def _save_checkpoint(self, step: TrainStep | None) -> None:
        """`step` is None between stages, when the best weights are all that is needed."""
        if not self.cluster.is_chief:
            return
        arrays = {}
        if step is not None:
            arrays = self.bundle.get_weight_arrays() | self.initial_weights
            arrays |= step.get_optimizer_arrays()
        self.run.write_checkpoint(self.state, arrays)

    def _log_epoch(self) -> None:
        record = self.state.history[-1]
        marker = " *" if record["best"] else ""
        logger.info(
            f"Epoch {record['epoch']} ({record['stage']}): loss {record['loss']:.3f}, "
            f"{record['captions_per_second']:.0f} captions/s, validation BLEU-4 "
            f"{100 * record['Bleu_4']:.1f}, CIDEr-D {100 * record['CIDEr']:.1f}{marker}"
        )
        if self.cluster.is_chief:
            self.run.write_history(self.state.history)
        self.callbacks.on_epoch_end(record["epoch"] - 1, get_epoch_logs(record))


def get_epoch_logs(record: Mapping[str, Any]) -> dict[str, float]:
    """Return a line of the history as Keras logs: validation scores get the prefix `val_`."""
    training_keys = ("loss", "captions_per_second", "seconds")
    return {
        name if name in training_keys else f"val_{name}": value
        for name, value in record.items()
        if isinstance(value, float)
    }
