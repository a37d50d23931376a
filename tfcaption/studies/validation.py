"""Decodes a run's validation images from their cached features, for analyses of its captions."""

from collections.abc import Sequence
from typing import Any

from tfcaption.captioner import Captioner
from tfcaption.data import Dataset
from tfcaption.errors import InputError
from tfcaption.inference.caption import Caption
from tfcaption.inference.evaluator import exclude_training_images, exclude_unreadable_images
from tfcaption.inference.generation import DecodingConfig
from tfcaption.inference.predictor import Predictor


class ValidationDecoder:
    """Holds the features of the validation images that are readable and were not trained on.

    Args:
        captioner: One run, not an ensemble.
        data: The dataset, or `None` for the run's own.
        limit: The maximum number of validation images.

    Attributes:
        run: The run directory.
        data: The whole dataset.
        examples: The images that `decode_images` indexes.
    """

    def __init__(self, captioner: Captioner, data: Dataset | None, limit: int | None) -> None:
        if captioner.run is None:
            raise InputError("Expected one run. Received: an ensemble.")
        [bundle], self.run = captioner.bundles, captioner.run
        self.data = data or self.run.load_dataset()
        examples = self.data.limit(limit).splits["val"]
        if not examples:
            raise InputError(f"{self.data.name} has no val split.", parameter="data")
        if (hashes := self.run.read_training_hashes()) is not None:
            examples, _ = exclude_training_images(examples, hashes)
        self._features = bundle.encoder.extract_features(examples, bundle.recipe.precision)
        subset = Dataset({"val": examples}, language=self.data.language)
        self.examples = exclude_unreadable_images(subset, self._features).splits["val"]
        self._predictor = Predictor([bundle])
        self._config = DecodingConfig.from_recipe(bundle.recipe)

    def decode_images(self, indices: Sequence[int], **options: Any) -> list[Caption]:
        """Caption `examples[indices]`. `options` are those of `Predictor.predict_features`."""
        features = [self._features.select_images(indices)]
        return list(self._predictor.predict_features(features, self._config, **options))
