"""From a recipe to its encoder and decoder."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module

import keras

from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone
from tfcaption.models.bundle import get_encoder_state, has_finetuned_weights
from tfcaption.models.caption_model import build_decoder, get_input_shapes
from tfcaption.models.encoder import Encoder
from tfcaption.models.source import list_constructor_arguments
from tfcaption.papers.paper import Paper
from tfcaption.recipes import RECIPES, Recipe, get_base_paper
from tfcaption.utils.arrays import Arrays

PAPERS: Mapping[str, Paper] = {x: import_module(f"tfcaption.papers.{x}").PAPER for x in RECIPES}


def get_paper(recipe: Recipe, decoder: type[keras.Layer] | None = None) -> Paper:
    """Return the paper that `recipe` derives from, with `decoder` instead of its own if given."""
    name = get_base_paper(recipe)
    if decoder is None:
        if recipe.paper != name:
            raise InputError(
                f"A {type(recipe).__name__} named {recipe.paper!r} is no paper's recipe. Pass its "
                "class as `decoder`, or start from `tfcaption.recipe(NAME)`.",
                parameter="decoder",
            )
        return PAPERS[name]
    if not (isinstance(decoder, type) and issubclass(decoder, keras.Layer)):
        raise InputError(
            f"`decoder` must be a subclass of keras.Layer, not an instance. Received: {decoder!r}",
            parameter="decoder",
        )
    is_plain_recipe = type(RECIPES[name]) is Recipe
    return Paper(decoder) if is_plain_recipe else replace(PAPERS[name], decoder=decoder)


def create_encoder(paper: Paper, recipe: Recipe, backbone: Backbone, arrays: Arrays) -> Encoder:
    """Return an encoder that fits the stored `arrays`, ready for `fit` or `load_state`."""
    encoder = paper.create_encoder(recipe, backbone)
    encoder.is_finetuned = has_finetuned_weights(arrays)
    encoder.set_initial_state(get_encoder_state(arrays))
    if recipe.finetune_epochs or encoder.is_finetuned:
        encoder.split_backbone(recipe.finetune_from)
    return encoder


def create_decoder(
    paper: Paper, recipe: Recipe, vocabulary_size: int, encoder: Encoder
) -> keras.Layer:
    """Return the built decoder. It receives the recipe's settings that its constructor names."""
    names = list_constructor_arguments(paper.decoder)
    decoder = paper.decoder(
        vocabulary_size, **{k: x for k, x in vars(recipe).items() if k in names}
    )
    build_decoder(decoder, get_input_shapes(encoder), vocabulary_size)
    return decoder
