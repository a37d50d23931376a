"""Fill in the settings that a recipe leaves to the data, the hardware or an earlier run."""

import math
from dataclasses import fields
from pathlib import Path

import numpy as np

from tfcaption import recipes
from tfcaption.data import Dataset
from tfcaption.errors import InputError
from tfcaption.features.backbones import normalize_backbone_source
from tfcaption.models.corpus import TokenizedCaptions
from tfcaption.recipes import MAX_WORDS, Recipe
from tfcaption.runs.directory import RunDirectory
from tfcaption.runtime.precision import resolve_precision
from tfcaption.training.batching import group_captions

MIN_STEPS = 600  # A small data set needs more epochs to reach this.
MAX_EPOCHS = 40
PATIENCE_STEPS = 500
MIN_LENGTH_LIMIT = 12
INIT_LEARNING_RATE = 1e-3
# The settings that a run does not inherit from the run that it starts from.
UNINHERITED_SETTINGS = {
    *("seed", "tokenizer", "min_count", "max_words", "dictionary", "epochs", "patience"),
    *("precision", "finetune_epochs", "self_critical_epochs"),
}
# The settings that decide the weights' shapes. A run of another paper inherits only these.
STRUCTURAL_SETTINGS = {
    *("backbone", "features", "finetune_from"),
    *("units", "embedding", "feature_units", "attention_units"),
}


def select_recipe(paper: str | Recipe | None, init: RunDirectory | None) -> Recipe:
    """Return the recipe that `paper` names, or that follows from the run `init`."""
    if init is None:
        return paper if isinstance(paper, Recipe) else recipes.recipe(paper or "eca")
    earlier = init.read_metadata().recipe
    if isinstance(paper, Recipe):
        return paper
    if paper and paper.lower() != earlier.paper.lower():
        recipe = recipes.recipe(paper)
        names = STRUCTURAL_SETTINGS & vars(recipe).keys() & vars(earlier).keys()
        return recipe.change(**{name: getattr(earlier, name) for name in names})
    defaults = {x.name: x.default for x in fields(Recipe) if x.name in UNINHERITED_SETTINGS}
    defaults |= {x.name: x.default for x in fields(earlier) if x.metadata.get("is_data")}
    return earlier.change(**defaults, learning_rate=INIT_LEARNING_RATE)


def resolve_recipe(recipe: Recipe, data: Dataset, tokens: TokenizedCaptions) -> Recipe:
    """Return `recipe` with every automatic setting chosen. `tokens` is the training split's."""
    lengths = [len(caption) for captions in tokens for caption in captions]
    if not lengths:
        raise InputError("The training split has no caption with a word in it.")
    num_batches = math.ceil(len(group_captions(tokens)[0]) / recipe.batch_images)
    length_limit = int(np.percentile(lengths, 98, method="higher")) + 1
    defaults = {
        "min_count": 5 if len(lengths) >= 20_000 else 2 if len(lengths) >= 5_000 else 1,
        "max_words": min(max(length_limit, MIN_LENGTH_LIMIT), MAX_WORDS),
        "epochs": max(recipe.usual_epochs, min(math.ceil(MIN_STEPS / num_batches), MAX_EPOCHS)),
        "patience": max(3, math.ceil(PATIENCE_STEPS / num_batches)),
    }
    return recipe.adapt_to_data(data).change(
        **{name: value for name, value in defaults.items() if not getattr(recipe, name)},
        backbone=normalize_backbone_source(recipe.backbone),
        features=recipe.features and Path(recipe.features).expanduser().resolve(),
        precision=resolve_precision(recipe.precision),
    )
