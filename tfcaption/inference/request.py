"""The validated options of one captioning call, and the inputs that they give each image."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfcaption.data import Box, ImageIndex, ImageSource, read_boxes
from tfcaption.errors import InputError, MissingBoxesError
from tfcaption.inference.generation import DecodingConfig
from tfcaption.models.bundle import ModelBundle
from tfcaption.recipes import MAX_BEAM

MAX_KEYWORDS = 32
MAX_DIVERSE = 10

type Words = str | Sequence[str]
type Keywords = Words | Mapping[str, Words | Sequence[Sequence[str]]]
type Boxes = str | Path | Sequence[Sequence[Box]]


class CaptionRequest:
    """The options of `Captioner.stream`, which documents them. The constructor validates them.

    Attributes:
        constraint_arguments: The hashable arguments of `build_constraints`.
        num_alternatives: How many captions `alternatives` should have; None for all candidates.
    """

    def __init__(
        self,
        bundles: Sequence[ModelBundle],
        *,
        keywords: Keywords = (),
        candidates: bool = False,
        require: Words = (),
        ban: Words = (),
        prefix: str = "",
        min_words: int = 0,
        boxes: Boxes | None = None,
        n_best: int = 1,
        diverse: int = 1,
        seed: int = 0,
        **decoding: Any,
    ) -> None:
        bundle = bundles[0]
        config = DecodingConfig.from_recipe(bundle.recipe, **decoding)
        _check_count("n_best", n_best, MAX_BEAM)
        _check_count("diverse", diverse, MAX_DIVERSE)
        if candidates + (n_best > 1) + (diverse > 1) > 1:
            raise InputError(
                "Only one of `candidates`, `n_best` and `diverse` can be used at once."
            )
        if config.temperature and (require or diverse > 1):
            raise InputError("`require` and `diverse` need beam search, not the sampling options.")
        if seed and not config.temperature:
            raise InputError("`seed` applies to sampling. Set `temperature`.", parameter="seed")
        if (keywords or candidates) and "keywords" not in bundle.encoder.accepted_inputs:
            raise InputError(
                f"`keywords` and `candidates` need a keyword model, and this one is "
                f"{bundle.recipe.paper}. `require` puts words into any model's captions.",
                parameter="keywords",
            )
        self.config = replace(
            config, beam=max(config.beam, n_best), whole_beam=n_best > 1, num_diverse=diverse
        )
        self.constraint_arguments = as_tuple(require), as_tuple(ban), prefix, min_words
        self.num_alternatives = None if candidates else max(n_best, diverse)
        self.seed = seed
        self._set_keywords(bundle, keywords)
        self._set_boxes(bundles, boxes)

    def _set_keywords(self, bundle: ModelBundle, keywords: Keywords) -> None:
        self._token_index = bundle.token_index
        self._keyword_table, self._shared_keywords = None, []
        if isinstance(keywords, Mapping):
            self._keyword_table = ImageIndex({str(name): x for name, x in keywords.items()})
        else:
            self._shared_keywords = self._encode_keywords(keywords)

    def _set_boxes(self, bundles: Sequence[ModelBundle], boxes: Boxes | None) -> None:
        encoders = [x.encoder for x in bundles if "boxes" in x.encoder.accepted_inputs]
        if boxes is None and any(encoder.required_inputs for encoder in encoders):
            raise MissingBoxesError
        if boxes is not None and not encoders:
            raise InputError(
                f"`boxes` needs a model of detected regions. Received: {bundles[0].recipe.paper}.",
                parameter="boxes",
            )
        self.box_encoder = None if boxes is None else encoders[0]
        self._boxes: Any = ImageIndex(read_boxes(boxes)) if isinstance(boxes, str | Path) else boxes

    def _encode_keywords(self, words: Words) -> list[int]:
        ids = self._token_index.encode_words(as_tuple(words))
        if len(ids) > MAX_KEYWORDS:
            raise InputError(
                f"An image takes at most {MAX_KEYWORDS} keywords. Received: {len(ids)}.",
                parameter="keywords",
            )
        return ids

    def find_keywords(self, image: ImageSource) -> list[list[int] | InputError]:
        """Return the keyword ids of each of the image's rows, or why that row is invalid."""
        if self._keyword_table is None:
            return [self._shared_keywords]
        entry: Any = self._keyword_table.find(get_image_name(image))
        if entry is None:
            return [InputError("no row in `keywords`. Add one; if it is empty, they are predicted")]
        has_rows = not isinstance(entry, str) and entry and not isinstance(entry[0], str)
        results: list[list[int] | InputError] = []
        for words in entry if has_rows else [entry]:
            try:
                results.append(self._encode_keywords(words))
            except InputError as error:
                error.args = (f"keywords {' '.join(as_tuple(words))!r}: {error}",)
                results.append(error)
        return results

    def find_boxes(self, index: int, image: ImageSource) -> Sequence[Box]:
        """Return the boxes of the call's image number `index`, or raise `InputError`."""
        if isinstance(self._boxes, ImageIndex):
            boxes = self._boxes.find(get_image_name(image))
        else:
            boxes = self._boxes[index] if index < len(self._boxes) else None
        if boxes is None:
            raise InputError(
                "no entry in `boxes`. Its image_id must be its file name. For an image with "
                "nothing in it, give a box of size 0",
                parameter="boxes",
            )
        return boxes


def get_image_name(image: ImageSource) -> str:
    return str(image) if isinstance(image, str | Path) else ""


def as_tuple(words: Words) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)


def _check_count(name: str, value: int, maximum: int) -> None:
    if not 1 <= value <= maximum:
        raise InputError(f"`{name}` must be from 1 to {maximum}. Received: {value}", parameter=name)
