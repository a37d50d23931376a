"""The settings of a run: a frozen dataclass for each paper."""

from tfcaption.recipes.base import MAX_BEAM, MAX_WORDS, Recipe
from tfcaption.recipes.registry import RECIPES, TITLES, get_base_paper, recipe

__all__ = ["MAX_BEAM", "MAX_WORDS", "RECIPES", "TITLES", "Recipe", "get_base_paper", "recipe"]
