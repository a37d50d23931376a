"""The recipe of `eca`."""

from dataclasses import dataclass

from tfcaption.recipes.base import AttentionRecipe, bounded_field


@dataclass(frozen=True)
class EcaRecipe(AttentionRecipe):
    """The settings of `eca`. `docs/papers/eca.md` explains them."""

    title = "Captioning with efficient channel attention (Zhou and He)"

    paper: str = "eca"
    coverage: float = bounded_field(0.0, 0)
    eca: bool = True
