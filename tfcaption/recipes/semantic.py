"""The recipe of `semantic`."""

from dataclasses import dataclass

from tfcaption.recipes.base import Recipe, WordVectorSettings, bounded_field, choice_field


@dataclass(frozen=True)
class SemanticRecipe(WordVectorSettings, Recipe):
    """The settings of `semantic`. `docs/papers/semantic.md` explains them."""

    title = "Image Captioning with Semantic Attention (You et al. 2016)"

    paper: str = "semantic"
    attributes: str = choice_field("both", "retrieved", "predicted", "oracle")
    attribute_count: int = bounded_field(10, 1, 100)
    neighbours: int = bounded_field(30, 1, 1000)
    input_attention: bool = True
    output_attention: bool = True
    regulariser: float = bounded_field(0.002, 0)
    cbow_start: bool = False
