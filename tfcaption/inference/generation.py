"""From features to token ids. Validation, `caption` and the exports all run `generate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfcaption.decoding.adapters import SequenceAdapter, create_adapter
from tfcaption.decoding.beam_search import run_beam_search
from tfcaption.decoding.consensus import select_candidate
from tfcaption.decoding.constraints import DecodingConstraints, build_constraints
from tfcaption.decoding.diverse_search import run_diverse_search
from tfcaption.decoding.ensemble import Ensemble, Hypotheses
from tfcaption.decoding.sampling import sample_captions
from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone
from tfcaption.layers import Noise
from tfcaption.models.bundle import ModelBundle
from tfcaption.recipes import Recipe
from tfcaption.text import RESERVED

SEARCH_OPTIONS = ("beam", "length_penalty", "no_repeat", "max_words")
SAMPLING_OPTIONS = ("temperature", "top_k", "top_p")
UNEXPLAINED_OUTPUTS = ("regions", "pooled", "condition")  # Large, and used by no figure.


@dataclass(frozen=True)
class DecodingConfig:
    """How to decode.

    Attributes:
        temperature: Above 0, draw `beam` samples instead of searching.
        whole_beam: Whether every hypothesis is searched to its end, and not only the best.
        num_diverse: Above 1, the number of groups of a diverse beam search.
    """

    beam: int
    max_words: int
    length_penalty: float = 0.0
    no_repeat: int = 0
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    whole_beam: bool = False
    num_diverse: int = 1

    @classmethod
    def from_recipe(cls, recipe: Recipe, **options: Any) -> DecodingConfig:
        """Return the recipe's decoding, changed by the `options` that are not None."""
        for name in options.keys() - {*SEARCH_OPTIONS, *SAMPLING_OPTIONS}:
            raise InputError(
                f"{name!r} is not a decoding option. Expected one of "
                f"{', '.join(SEARCH_OPTIONS + SAMPLING_OPTIONS)}.",
                parameter=name,
            )
        options = {name: value for name, value in options.items() if value is not None}
        truncates = "top_k" in options or "top_p" in options
        temperature = options.pop("temperature", 1.0 if truncates else 0.0)
        top_k, top_p = options.pop("top_k", 0), options.pop("top_p", 1.0)
        if not (temperature >= 0 and top_k >= 0 and 0 < top_p <= 1):
            raise InputError(
                "`temperature` and `top_k` must be 0 or more, and `top_p` above 0 and at most 1. "
                f"Received: {temperature}, {top_k} and {top_p}."
            )
        if not temperature and (top_k or top_p < 1):
            raise InputError(
                "`top_k` and `top_p` apply to sampling, which `temperature=0` turns off.",
                parameter="temperature",
            )
        if temperature and options.setdefault("beam", 1) != 1:
            raise InputError(
                "`beam` applies to search, not to sampling. For several samples, use `n_best`.",
                parameter="beam",
            )
        changed = recipe.change(**options)
        return cls(
            changed.beam,
            changed.max_words or recipe.max_words,
            changed.length_penalty,
            changed.no_repeat,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
        )

    @property
    def signature(self) -> str:
        no_repeat = f"|no-repeat:{self.no_repeat}" if self.no_repeat else ""
        return f"beam:{self.beam}|length-penalty:{self.length_penalty:g}{no_repeat}"


def list_backbones(bundles: Sequence[ModelBundle]) -> dict[str, Backbone]:
    """Return the distinct backbones, by the key of their pixels in `compute_features`."""
    return {_get_pixels_key(bundle): bundle.encoder.backbone for bundle in bundles}


def _get_pixels_key(bundle: ModelBundle) -> str:
    return f"pixels_{bundle.encoder.backbone.checksum[:8]}"


def compute_features(
    bundles: Sequence[ModelBundle], inputs: Mapping[str, tf.Tensor]
) -> list[dict[str, Any]]:
    """Return each model's frozen features, from pixels and any `keywords`, `boxes` and `mask`."""
    boxes = {name: inputs[name] for name in ("boxes", "mask")} if "boxes" in inputs else None
    keywords = {"keywords": inputs["keywords"]} if "keywords" in inputs else {}
    return [
        bundle.encoder.compute_frozen_features(inputs[_get_pixels_key(bundle)], boxes) | keywords
        for bundle in bundles
    ]


def create_adapters(bundles: Sequence[ModelBundle]) -> list[SequenceAdapter]:
    return [create_adapter(bundle.decoder, len(bundle.vocabulary)) for bundle in bundles]


def generate(
    bundles: Sequence[ModelBundle],
    features: Sequence[Mapping[str, tf.Tensor]],
    config: DecodingConfig,
    constraints: DecodingConstraints | None = None,
    seed: tf.Tensor | None = None,
    tables: Sequence[Any] = (),
) -> dict[str, Any]:
    """Decode a batch, given each model's frozen features of it.

    Returns:
        `all`, the `Hypotheses`; `variant`, shape `(batch_size,)`, the encoder condition whose
        caption was chosen; `best`, that caption's `Hypotheses`, `(batch_size, ...)`;
        `encoder_outputs`, those of the first model that figures need; and, if every model estimates
        it, the mean `confidence`, shaped as the scores of `all`.
    """
    inputs = [bundle.encoder(dict(x)) for bundle, x in zip(bundles, features, strict=True)]
    ensemble = Ensemble(create_adapters(bundles), inputs, tables)
    if constraints is None:
        constraints = build_constraints(bundles[0].vocabulary, bundles[0].tokenizer)
    hypotheses = _decode_ensemble(bundles, features, ensemble, config, constraints, seed)
    first = tf.nest.map_structure(lambda x: x[:, :, 0], hypotheses)
    variant = tf.zeros((ensemble.batch_size,), tf.int32)
    if ensemble.num_variants > 1:
        variant = select_candidate(first.token_ids, first.scores)
    outputs = {name: x for name, x in inputs[0].items() if name not in UNEXPLAINED_OUTPUTS}
    if "channel_weights" in ensemble.memories[0]:
        outputs["channel_weights"] = ensemble.memories[0]["channel_weights"]
    best = tf.nest.map_structure(lambda x: tf.gather(x, variant, batch_dims=1), first)
    result = {"all": hypotheses, "variant": variant, "best": best, "encoder_outputs": outputs}
    members = zip(bundles, features, strict=True)
    estimators = [(f, x) for bundle, x in members if (f := bundle.encoder.estimate_confidence)]
    if len(estimators) == len(bundles):
        _, num_variants, beam, num_steps = hypotheses.token_ids.shape
        token_ids = tf.reshape(hypotheses.token_ids, (-1, num_variants * beam, num_steps))
        confidence = sum(estimate(x, token_ids) for estimate, x in estimators) / len(bundles)
        result["confidence"] = tf.reshape(confidence, (-1, num_variants, beam))
    return result


def _decode_ensemble(
    bundles: Sequence[ModelBundle],
    features: Sequence[Mapping[str, tf.Tensor]],
    ensemble: Ensemble,
    config: DecodingConfig,
    constraints: DecodingConstraints,
    seed: tf.Tensor | None,
) -> Hypotheses:
    arguments = ensemble, constraints, config.beam, config.max_words
    options: dict[str, Any] = {
        "length_penalty": config.length_penalty,
        "no_repeat": config.no_repeat,
    }
    if config.temperature:
        options |= {name: getattr(config, name) for name in SAMPLING_OPTIONS}
        return sample_captions(*arguments, Noise(seed), **options)
    members = zip(bundles, features, strict=True)
    rerankers = [partial(x.encoder.rerank, y) for x, y in members if x.encoder.rerank]
    if rerankers:
        options["bonus"] = lambda ids: sum(rerank(ids) for rerank in rerankers) / len(bundles)
    search = partial(run_beam_search, *arguments, best_only=not config.whole_beam, **options)
    if config.num_diverse == 1:
        return search()
    words = map(bundles[0].tokenizer.fold_token, bundles[0].vocabulary.words)
    is_word = np.array([False] * RESERVED + list(map(bool, words)))
    return run_diverse_search(search, config.num_diverse, is_word)
