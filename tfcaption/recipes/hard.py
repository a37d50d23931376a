"""The recipe of `hard`."""

from dataclasses import dataclass

from tfcaption.recipes.base import AttentionRecipe, bounded_field, choice_field


@dataclass(frozen=True)
class HardRecipe(AttentionRecipe):
    """The settings of `hard`. `docs/papers/hard.md` explains them."""

    title = "Show, Attend and Tell: hard attention (Xu et al. 2015)"

    paper: str = "hard"
    backbone: str = "vgg16"
    feature_units: int = 256
    reinforce: float = bounded_field(0.1, 0)
    entropy: float = bounded_field(0.002, 0)
    expectation_rate: float = bounded_field(0.5, 0, 1)
    reward: str = choice_field("mean", "sum")
    decode_with: str = choice_field("argmax", "expectation")
