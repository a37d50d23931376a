"""The recipe of `capdec`."""

from dataclasses import dataclass, field

from tfcaption.errors import InputError
from tfcaption.recipes.base import Recipe, bounded_field


@dataclass(frozen=True)
class CapdecRecipe(Recipe):
    """The settings of `capdec`. `docs/papers/capdec.md` explains them."""

    title = "Text-Only Training for Image Captioning using Noise-Injected CLIP (Nukrai et al. 2022)"

    paper: str = "capdec"
    backbone: str = "siglip2-base"
    dropout: float = 0.1
    output_dropout: float = 0.1
    batch_images: int = 64
    weight_decay: float = 0.05
    beam: int = 16
    no_repeat: int = 3
    sentences: str = field(default="", metadata={"is_data": True})  # Not inherited by `init`.
    pairs: bool = field(default=True, metadata={"is_data": True})
    noise: float = bounded_field(2.0, 0, 100)
    image_noise: float = bounded_field(1.0, 0, 100)
    projection: float = bounded_field(0.5, 0, 100)
    memory_size: int = bounded_field(1024, 1, 65_536)
    rerank: float = bounded_field(8.0, 0, 1000)

    def check_training_settings(self) -> None:
        if not (self.pairs or self.sentences):
            raise InputError("`pairs=false` requires `sentences`.", parameter="sentences")
        if self.sentences and self.finetune_epochs:
            raise InputError(
                "`finetune_epochs` must be 0 with `sentences`: fine-tuning would move the image "
                f"vectors away from the text tower's. Received: {self.finetune_epochs}",
                parameter="finetune_epochs",
            )
