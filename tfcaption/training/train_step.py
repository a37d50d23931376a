"""One optimization step, on any `tf.distribute` strategy."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfcaption.decoding.adapters import create_adapter
from tfcaption.layers import Linear, Noise
from tfcaption.models.bundle import BACKBONE_PREFIX, ModelBundle
from tfcaption.models.decoder import Tensors
from tfcaption.runs.checkpoint import OPTIMIZER_PREFIX
from tfcaption.runtime.compilation import create_function, supports_xla
from tfcaption.runtime.precision import use_precision
from tfcaption.runtime.traversal import list_layers
from tfcaption.runtime.updates import check_updates_are_tracked
from tfcaption.training.losses import apply_scheduled_sampling, compute_losses
from tfcaption.training.stages import Stage, create_schedule
from tfcaption.utils.arrays import Arrays

TOTALS = ("loss", "cross_entropy", "num_tokens", "num_captions")


class TrainStep:
    """Computes each shard's summed gradient, adds them, divides by the token count and clips.

    Any number of replicas therefore makes the same update. The gradient is a pure function, so XLA
    can compile it under any strategy: Keras seeds are derived from the step and the replica, and
    updates of non-trainable weights are returned, averaged over the replicas, and then assigned.

    Attributes:
        optimizers: An AdamW for the "decoder", and one for the "backbone" if it is fine-tuned.
    """

    def __init__(
        self, bundle: ModelBundle, stage: Stage, num_steps: int, strategy: tf.distribute.Strategy
    ) -> None:
        self.bundle, self.stage, self.num_steps, self.strategy = bundle, stage, num_steps, strategy
        self.adapter = create_adapter(bundle.decoder, len(bundle.vocabulary))
        self.weights = bundle.get_named_weights()
        self.trained: dict[str, dict[str, keras.Variable]] = {"decoder": {}}
        for name, weight in self.weights.items():
            is_frozen = name.startswith(BACKBONE_PREFIX) and not stage.backbone_learning_rate
            if weight.trainable and not is_frozen:
                self.trained.setdefault(name.partition("/")[0], {})[name] = weight
        with strategy.scope():
            self.optimizers = {group: self._create_optimizer(group) for group in self.trained}
        self.jit_compile = supports_xla(bundle.encoder, bundle.decoder)
        options = {"jit_compile": self.jit_compile, "reduce_retracing": True}
        self._compute = create_function(self._compute_updates, **options)
        self._apply = self._apply_updates
        if strategy is tf.distribute.get_strategy() and not tf.distribute.has_strategy():
            # Under a strategy, the optimizer synchronizes, which a nested function cannot do.
            self._apply = create_function(self._apply_updates, **options)
        self._run = create_function(self._run_on_replicas, reduce_retracing=True)

    def _create_optimizer(self, group: str) -> keras.Optimizer:
        recipe, stage, weights = self.bundle.recipe, self.stage, list(self.trained[group].values())
        rate = stage.decoder_learning_rate if group == "decoder" else stage.backbone_learning_rate
        schedule = create_schedule(recipe.schedule, rate, self.num_steps)
        optimizer = keras.optimizers.AdamW(
            schedule, recipe.weight_decay, recipe.beta_1, recipe.beta_2, epsilon=1e-8
        )
        optimizer.exclude_from_weight_decay([weight for weight in weights if weight.ndim < 2])
        optimizer.build(weights)
        return optimizer

    def __call__(
        self, shards: Sequence[Mapping[str, Any]], step: int, global_step: int
    ) -> dict[str, float]:
        """Run the stage's step `step` on one shard for each local replica. Return the `TOTALS`."""
        batch = self.strategy.experimental_distribute_values_from_function(
            lambda context: shards[context.replica_id_in_sync_group % len(shards)]
        )
        seed = tf.constant([self.bundle.recipe.seed, global_step])
        totals = self._run(batch, seed, tf.constant(step / self.num_steps))
        return dict(zip(TOTALS, totals.numpy().tolist(), strict=True))

    def _run_on_replicas(self, batch: Any, seed: tf.Tensor, progress: tf.Tensor) -> tf.Tensor:
        def run_replica(shard: Mapping[str, Any]) -> tf.Tensor:
            context = tf.distribute.get_replica_context()
            replica_id = context.replica_id_in_sync_group
            updates = self._compute(
                shard, tf.random.experimental.stateless_fold_in(seed, replica_id), progress
            )
            if context.num_replicas_in_sync > 1:
                updates = context.all_reduce("sum", updates)
            self._apply(*updates)
            return updates[2]

        return self.strategy.experimental_local_results(self.strategy.run(run_replica, (batch,)))[0]

    def _compute_updates(
        self, shard: Mapping[str, Any], seed: tf.Tensor, progress: tf.Tensor
    ) -> tuple[Tensors, Tensors, tf.Tensor]:
        """Return gradients, new non-trainable weights times the caption count, and `TOTALS`."""
        decoder, noise = self.bundle.decoder, Noise(seed)
        weight_ids = set(map(id, decoder.weights))
        linear_layers = [layer for layer in list_layers(decoder) if isinstance(layer, Linear)]
        with use_precision(self.bundle.recipe.precision, linear_layers), tf.GradientTape() as tape:
            values = {
                id(x): tf.convert_to_tensor(x.value)
                if id(x) in weight_ids
                else tf.cast(noise.draw_seed(), x.dtype)
                for x in decoder.variables
            }
            mapping = [(x, values[id(x)]) for x in decoder.variables]
            with keras.StatelessScope(mapping, collect_losses=True) as scope:
                totals = self._compute_totals(shard, noise, progress)
        check_updates_are_tracked(scope, [*decoder.variables, *self.bundle.encoder.variables])
        sources = tf.nest.map_structure(lambda weight: weight.value, self.trained)
        gradients = tape.gradient(totals["loss"], sources, unconnected_gradients="zero")
        state = {
            name: totals["num_captions"] * tf.cast(scope.get_current_value(weight), tf.float32)
            for name, weight in self.weights.items()
            if scope.get_current_value(weight) is not values.get(id(weight))
        }
        gradients = tf.nest.map_structure(tf.convert_to_tensor, gradients)
        return gradients, state, tf.stack([totals[name] for name in TOTALS])

    def _compute_totals(
        self, shard: Mapping[str, Any], noise: Noise, progress: tf.Tensor
    ) -> Tensors:
        recipe, inputs = self.bundle.recipe, self.bundle.encoder(shard["features"])
        if "backbone" not in self.trained:
            inputs = tf.nest.map_structure(tf.stop_gradient, inputs)
        captions, weights = shard["captions"], shard["weights"]
        if self.stage.name == "self_critical":
            return compute_losses(self.adapter, inputs, captions, weights, is_sampled=True)
        if recipe.scheduled_sampling:
            rate = recipe.scheduled_sampling * progress
            captions = apply_scheduled_sampling(self.adapter, inputs, captions, rate, noise)
        return compute_losses(
            self.adapter, inputs, captions, weights, label_smoothing=recipe.label_smoothing
        )

    def _apply_updates(self, gradients: Tensors, state: Tensors, totals: tf.Tensor) -> None:
        _, _, num_tokens, num_captions = tf.unstack(totals)
        clip_norm = self.bundle.recipe.clip_norm
        norm = tf.linalg.global_norm(tf.nest.flatten(gradients)) / num_tokens
        # The optimizer adds the replicas' gradients again, so each passes its fraction.
        divisor = tf.maximum(norm / clip_norm, 1) * num_tokens * self.strategy.num_replicas_in_sync
        for group, weights in self.trained.items():
            scaled = [gradients[group][name] * (1 / divisor) for name in weights]
            self.optimizers[group].apply(scaled, list(weights.values()))
        for name, total in state.items():
            weight, mean = self.weights[name], total / num_captions
            weight.assign(
                tf.cast(mean if "float" in weight.dtype else tf.round(mean), weight.dtype)
            )

    def _list_optimizer_variables(self) -> list[tuple[str, keras.Variable]]:
        """Return each variable with its key in a checkpoint."""
        named = []
        for group, optimizer in self.optimizers.items():
            iterations, *others = optimizer.variables
            names = [
                f"{x}/{slot}" for x in self.trained[group] for slot in ("momentum", "velocity")
            ]
            named += [("iterations", iterations), *zip(names, others[-len(names) :], strict=True)]
        return [(OPTIMIZER_PREFIX + name, variable) for name, variable in named]

    def get_optimizer_arrays(self) -> Arrays:
        return {name: variable.numpy() for name, variable in self._list_optimizer_variables()}

    def assign_optimizer_arrays(self, arrays: Arrays) -> None:
        for name, variable in self._list_optimizer_variables():
            variable.assign(arrays[name])
