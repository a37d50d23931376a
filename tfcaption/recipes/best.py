"""The recipe of `best`."""

from dataclasses import dataclass

from tfcaption.recipes.base import AttentionRecipe, bounded_field


@dataclass(frozen=True)
class BestRecipe(AttentionRecipe):
    """The settings of `best`. `docs/papers/best.md` explains them."""

    title = "Our own: soft attention on DINOv2, self-critical training, and a re-ranked beam"

    paper: str = "best"
    backbone: str = "dinov2-small"
    units: int = 384
    feature_units: int = 384
    usual_epochs: int = 10
    self_critical_epochs: int = 6
    beam: int = 16
    no_repeat: int = 3
    coverage: float = bounded_field(0.0, 0)
    rerank: float = bounded_field(15.0, 0, 1000)
    self_critical_share: float = bounded_field(0.4, 0, 1)

    def get_self_critical_share(self) -> float:
        return self.self_critical_share
