"""The images that a run trains and validates on, and their cached features."""

import logging

import numpy as np

from tfcaption.data import compute_image_hashes
from tfcaption.features.extraction import Features
from tfcaption.inference.evaluator import exclude_training_images, exclude_unreadable_images
from tfcaption.models.corpus import Corpus
from tfcaption.models.encoder import Encoder
from tfcaption.runs.directory import RunDirectory
from tfcaption.training.planning import TrainingPlan, check_splits

logger = logging.getLogger(__name__)


class TrainingData:
    """The readable images of a plan.

    Args:
        features: What `encoder` extracted from the plan's training and then validation images.

    Attributes:
        corpus: The training images and their captions.
        training_hashes: The hashes of the training images, and of those of any `init` run.
        validation_examples: The validation images that duplicate none of those.
    """

    def __init__(self, plan: TrainingPlan, encoder: Encoder, features: Features) -> None:
        data, metadata = exclude_unreadable_images(plan.data, features), plan.metadata
        check_splits(data)
        train, validation = data.splits["train"], data.splits["val"]
        num_images = len(plan.data.splits["train"])
        pairs = zip(plan.tokens[:num_images], plan.data.splits["train"], strict=True)
        tokens = [captions for captions, example in pairs if example.image not in features.errors]
        tokens += plan.tokens[num_images:]
        self.corpus = Corpus(train, tokens, metadata.tokenizer, metadata.vocabulary, plan.sentences)
        self.training_hashes = _add_inherited_hashes(
            compute_image_hashes([example.image for example in train]), plan.init
        )
        self.validation_examples, _ = exclude_training_images(validation, self.training_hashes)

        indices = {example.id: len(train) + index for index, example in enumerate(validation)}
        self._validation_indices = [indices[example.id] for example in self.validation_examples]
        self._examples, self._precision = [*train, *validation], metadata.recipe.precision
        self._encoder, self._features = encoder, {encoder.is_finetuned: features}

    def extract_features(self) -> tuple[Features, Features]:
        """Return the training and validation features. A fine-tuned encoder needs other ones."""
        is_finetuned = self._encoder.is_finetuned
        if is_finetuned not in self._features:
            extracted = self._encoder.extract_features(self._examples, self._precision)
            self._features[is_finetuned] = extracted
        features = self._features[is_finetuned]
        return (
            features.select_images(range(len(self.corpus.examples))),
            features.select_images(self._validation_indices),
        )


def _add_inherited_hashes(hashes: np.ndarray, init: RunDirectory | None) -> np.ndarray:
    inherited = init.read_training_hashes() if init else hashes[:0]
    if inherited is None:
        logger.warning(
            "The training images of `init` are not recorded and its data was not found, so "
            "validation cannot leave them out."
        )
        return hashes
    return np.unique(np.concatenate([hashes, inherited]), axis=0)
