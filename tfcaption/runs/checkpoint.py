"""The state of training, apart from the weights."""

from dataclasses import dataclass, field
from typing import Any

from tfcaption.recipes import Recipe

OPTIMIZER_PREFIX = "optimizer/"
STAGE_START_PREFIX = "stage_start/"


@dataclass
class TrainingState:
    """The position of training. All of its randomness is a function of these numbers.

    Attributes:
        images_checksum: A hash of the training and validation images.
        epoch: The index of the epoch within the stage.
        batch: The index of the batch within the epoch.
        totals: The sums over this epoch's batches so far.
        best_score: The highest validation CIDEr-D.
    """

    images_checksum: str
    stage: int = 0
    epoch: int = 0
    batch: int = 0
    totals: dict[str, float] = field(default_factory=dict)
    best_score: float = -1.0
    epochs_without_improvement: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)

    def is_finished(self, recipe: Recipe) -> bool:
        later_stages = (recipe.finetune_epochs, recipe.self_critical_epochs)
        return self.stage > sum(map(bool, later_stages))
