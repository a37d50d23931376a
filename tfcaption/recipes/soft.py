"""The recipe of `soft`."""

from dataclasses import dataclass

from tfcaption.recipes.base import AttentionRecipe, bounded_field


@dataclass(frozen=True)
class SoftRecipe(AttentionRecipe):
    """The settings of `soft`. `docs/papers/soft.md` explains them."""

    title = "Show, Attend and Tell: soft attention (Xu et al. 2015)"

    paper: str = "soft"
    backbone: str = "vgg16"
    feature_units: int = 256
    coverage: float = bounded_field(1.0, 0)
