"""From one image's outputs of `generate` to a `Caption`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tfcaption.data import ImageSource
from tfcaption.decoding.consensus import OUTLIER_MARGIN
from tfcaption.decoding.constraints import NEGATIVE_INFINITY
from tfcaption.errors import InputError
from tfcaption.inference.caption import Caption
from tfcaption.inference.generation import DecodingConfig
from tfcaption.models.bundle import ModelBundle
from tfcaption.plots.explanation import Explanation
from tfcaption.text import RESERVED

DRAWN_ATTENTION = ("attention", "input_attention", "sentinel")


class CaptionBuilder:
    """Builds captions in the words of `bundle`, the first member of an ensemble."""

    def __init__(self, bundle: ModelBundle) -> None:
        self.bundle = bundle

    def build_caption(
        self, image: ImageSource, outputs: Any, config: DecodingConfig, num_alternatives: int | None
    ) -> Caption:
        """Return the chosen caption. `num_alternatives=None` asks for one for each variant."""
        scores, variant = outputs["all"].scores, int(outputs["variant"])
        if scores[variant, 0] <= NEGATIVE_INFINITY / 2:
            raise InputError("No caption satisfies `require`, `ban`, `prefix` and `min_words`.")
        best = self._build_hypothesis(image, outputs, (variant, 0))
        if num_alternatives == 1:
            return best
        variants = [(index, 0) for index in range(len(scores))]
        ranks = [(variant, rank) for rank in range(scores.shape[1])]
        positions = variants if num_alternatives is None else ranks
        if config.num_diverse > 1:
            threshold = scores[:, 0].max() - OUTLIER_MARGIN
            positions = ranks + [position for position in variants if scores[position] >= threshold]
        captions = [
            self._build_hypothesis(image, outputs, position)
            for position in positions
            if scores[position] > NEGATIVE_INFINITY / 2
        ]
        if not config.temperature:
            captions = _remove_repeats(captions)
        if config.num_diverse > 1:
            captions = _select_diverse(captions, config.num_diverse)
        return replace(best, alternatives=tuple(captions[:num_alternatives]))

    def _build_hypothesis(
        self, image: ImageSource, outputs: Any, position: tuple[int, int]
    ) -> Caption:
        bundle, hypotheses, encoded = self.bundle, outputs["all"], outputs.get("encoder_outputs")
        tokens = bundle.vocabulary.decode(hypotheses.token_ids[position])
        caption = Caption(
            bundle.tokenizer.detokenize(tokens),
            tuple(bundle.tokenizer.get_words(tokens)),
            float(hypotheses.scores[position]),
            bool(hypotheses.finished[position]),
            image,
            confidence=float(outputs["confidence"][position]) if "confidence" in outputs else None,
        )
        if encoded is None:
            return caption
        fields = {
            name: x[position][: len(tokens)]
            for name, x in hypotheses.attention.items()
            if name in DRAWN_ATTENTION
        }
        if "mask" in encoded and "attention" in fields:
            fields["attention"] = fields["attention"][:, encoded["mask"]]
        explanation = Explanation(
            **fields | bundle.encoder.explain_outputs(encoded, self._decode_words),
            hard=getattr(bundle.decoder, "uses_hard_attention", False),
            channel_weights=encoded.get("channel_weights"),
        )
        keywords = (
            self._decode_words(encoded["keywords"][position[0]]) if "keywords" in encoded else ()
        )
        return replace(caption, keywords=keywords, explanation=explanation)

    def _decode_words(self, token_ids: np.ndarray) -> tuple[str, ...]:
        """Return single words as they stand inside a sentence."""
        return tuple(self.bundle.token_index.get_text(int(x)) for x in token_ids if x >= RESERVED)


def _remove_repeats(captions: Iterable[Caption]) -> list[Caption]:
    distinct: dict[str, Caption] = {}
    for caption in captions:
        distinct.setdefault(caption.text.casefold(), caption)
    return list(distinct.values())


def _select_diverse(captions: list[Caption], count: int) -> list[Caption]:
    """Keep the first caption, and greedily add those with the largest fraction of new bigrams."""
    if len(captions) <= count:
        return captions
    selected, remaining = captions[:1], captions[1:]
    while len(selected) < count:
        seen = {bigram for caption in selected for bigram in pairwise(caption.words)}
        novelty = [np.mean([x not in seen for x in pairwise(("", *c.words))]) for c in remaining]
        selected.append(remaining.pop(int(np.argmax(novelty))))
    return selected
