"""The built-in papers. The model of the paper `NAME` is in `tfcaption.papers.NAME`."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from tfcaption.errors import InputError
from tfcaption.recipes.base import Recipe

RECIPE_CLASSES = (
    "base.Recipe",
    "soft.SoftRecipe",
    "hard.HardRecipe",
    "semantic.SemanticRecipe",
    "adaptive.AdaptiveRecipe",
    "eca.EcaRecipe",
    "keyword.KeywordRecipe",
    "capdec.CapdecRecipe",
    "best.BestRecipe",
)


def _create_default_recipe(path: str) -> Recipe:
    module, name = path.split(".")
    return getattr(import_module(f"tfcaption.recipes.{module}"), name)()


RECIPES: Mapping[str, Recipe] = {x.paper: x for x in map(_create_default_recipe, RECIPE_CLASSES)}
TITLES: Mapping[str, str] = {name: x.title for name, x in RECIPES.items()}


def recipe(paper: str, **settings: Any) -> Recipe:
    """Return a paper's recipe, with any settings changed: `recipe("eca", epochs=3, eca=False)`."""
    if paper.lower() not in RECIPES:
        raise InputError(
            f"`paper` must be one of {', '.join(RECIPES)}. Received: {paper!r}", parameter="paper"
        )
    return RECIPES[paper.lower()].change(**settings)


def get_base_paper(recipe: Recipe) -> str:
    """Return the built-in paper whose recipe class `recipe` is, or most directly derives from."""
    names = {type(x): name for name, x in RECIPES.items()}
    return next(names[cls] for cls in type(recipe).__mro__ if cls in names)
