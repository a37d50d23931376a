"""A recipe's stages, and their learning rate schedules."""

import math
from dataclasses import dataclass

from keras.optimizers import schedules

from tfcaption.recipes import Recipe

WARMUP_FRACTION = 0.05
FINETUNE_DECODER_FACTOR = 0.05  # Of `learning_rate`, for a decoder that is already trained.


@dataclass(frozen=True)
class Stage:
    """A phase of training. It starts from the best weights so far, with a new optimizer.

    Attributes:
        name: "train", "finetune" or "self_critical".
        share: The weights that are validated and kept are `initial + share * (current - initial)`
            (Wortsman et al. 2022).
    """

    name: str
    epochs: int
    decoder_learning_rate: float
    backbone_learning_rate: float = 0.0
    share: float = 1.0


def list_stages(recipe: Recipe) -> list[Stage]:
    rate, share = recipe.learning_rate, recipe.get_self_critical_share()
    stages = [
        Stage("train", recipe.epochs, rate),
        Stage(
            "finetune", recipe.finetune_epochs, rate * FINETUNE_DECODER_FACTOR, recipe.finetune_rate
        ),
        Stage("self_critical", recipe.self_critical_epochs, recipe.self_critical_rate, share=share),
    ]
    return [stage for stage in stages if stage.epochs]


def create_schedule(
    name: str, rate: float, num_steps: int
) -> float | schedules.LearningRateSchedule:
    """Return a learning rate for Keras. "halved" is Shi's: 5,000 steps, then 4,000 at half."""
    rate = float(rate)
    if name == "constant":
        return rate
    if name == "halved":
        return schedules.PiecewiseConstantDecay(
            [math.ceil(num_steps * 5 / 9) - 1], [rate, rate / 2]
        )
    warmup_steps = math.ceil(WARMUP_FRACTION * num_steps)
    return schedules.CosineDecay(
        rate / warmup_steps,
        max(num_steps - warmup_steps, 1),
        warmup_target=rate,
        warmup_steps=warmup_steps,
    )
