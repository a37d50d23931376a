"""The recipe of `adaptive`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from tfcaption.recipes.base import AttentionRecipe, bounded_field, choice_field

if TYPE_CHECKING:
    from tfcaption.data import Dataset

GIVEN_BOXES = "boxes"  # The value of `detector` for a run whose boxes come with the data.


@dataclass(frozen=True)
class AdaptiveRecipe(AttentionRecipe):
    """The settings of `adaptive`. `docs/papers/adaptive.md` explains them."""

    title = "Global-local features with adaptive attention (Zhao, Yin and Zhao)"

    paper: str = "adaptive"
    backbone: str = "vgg16"
    regions: str = choice_field("boxes", "global", "grid")
    sentinel: bool = True
    detector: str = ""
    proposals: int = bounded_field(16, 1, 2000)
    max_boxes: int = bounded_field(10, 1, 100)

    def adapt_to_data(self, data: Dataset) -> Self:
        """Use the data's boxes. A synthetic set's true boxes are only for measurements."""
        has_boxes = data.splits["train"][0].boxes is not None
        if has_boxes and (data.source.get("boxes") or not data.synthetic) and not self.detector:
            return self.change(detector=GIVEN_BOXES)
        return self
