"""The recipe of `keyword`."""

from dataclasses import dataclass

from tfcaption.recipes.base import AttentionRecipe, WordVectorSettings, bounded_field, choice_field


@dataclass(frozen=True)
class KeywordRecipe(WordVectorSettings, AttentionRecipe):
    """The settings of `keyword`. `docs/papers/keyword.md` explains them."""

    title = "Image Description Generation in Chinese Based on Keywords Guidance (Shi 2020)"

    paper: str = "keyword"
    backbone: str = "vgg16"
    feature_units: int = 256
    beam: int = 1
    keyword_units: int = bounded_field(512, 1, 8192)
    max_keywords: int = bounded_field(4, 1, 32)
    neighbours: int = bounded_field(10, 1, 100)
    retrieval: str = choice_field("predicted", "pooled")
    emphasis: float = bounded_field(1.5, 0, 10)
    borrowed_rate: float = bounded_field(0.4, 0, 1)
