"""The object that users hold, and the functions that return one."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfcaption.data import Dataset, ImageSource, load_dataset
from tfcaption.errors import InputError
from tfcaption.export import export_model
from tfcaption.features.backbones import Backbone
from tfcaption.inference.baselines import compute_baselines
from tfcaption.inference.caption import Caption
from tfcaption.inference.evaluator import evaluate_split
from tfcaption.inference.generation import DecodingConfig
from tfcaption.inference.loading import load_bundle
from tfcaption.inference.predictor import Predictor
from tfcaption.inference.request import CaptionRequest, Words, as_tuple, get_image_name
from tfcaption.models.bundle import ModelBundle
from tfcaption.recipes import Recipe
from tfcaption.runs.directory import RunDirectory
from tfcaption.runs.presets import DEFAULT_PRESET
from tfcaption.runs.splits import WHOLE, select_evaluation_data
from tfcaption.runtime.devices import enable_memory_growth
from tfcaption.runtime.traversal import list_layers
from tfcaption.training.distribution import Cluster
from tfcaption.training.pipeline import train_model
from tfcaption.training.settings import select_recipe

logger = logging.getLogger(__name__)


class Captioner:
    """A trained model or an ensemble. `tfcaption.train` and `tfcaption.load` return one.

    Attributes:
        recipe: The settings that it was trained with.
        vocabulary: Its tokens.
        tokenizer: Converts between text and tokens.
        language: The BCP 47 code of the language that it writes.
        run: Its run directory; None for an ensemble.
    """

    def __init__(self, bundles: Sequence[ModelBundle], runs: Sequence[RunDirectory] = ()) -> None:
        self.bundles = bundles
        self.run = runs[0] if len(runs) == 1 else None
        self.recipe = bundles[0].recipe
        self.vocabulary = bundles[0].vocabulary
        self.tokenizer = bundles[0].tokenizer
        self.language = self.tokenizer.language
        self._runs = runs
        self._predictor = Predictor(bundles)

    def __repr__(self) -> str:
        papers = " + ".join(bundle.recipe.paper for bundle in self.bundles)
        return f"<Captioner: {papers}, {self.language}, {len(self.vocabulary.words):,} words>"

    @property
    def model(self) -> keras.Model:
        """The decoder as a `keras.Model`, from a dict of features and `token_ids` to logits.

        It shares its weights with the captioner. For an ensemble, it is the first member's.
        """
        return self.bundles[0].model

    @property
    def history(self) -> list[dict[str, Any]]:
        """A record for each epoch, as `plots.training_curves` takes them."""
        return self.run.read_history() if self.run else []

    @property
    def word_vectors(self) -> np.ndarray:
        """A vector for each of `vocabulary.words`: `keyword`'s CBOW vector, else its embedding."""
        bundle = self.bundles[0]
        if "vectors" in bundle.encoder.state:
            return bundle.encoder.state["vectors"].astype(np.float32)
        size = len(self.vocabulary)
        for layer in list_layers(bundle.decoder):
            if isinstance(layer, keras.layers.Embedding) and layer.input_dim == size:
                return layer.embeddings.numpy()[-len(self.vocabulary.words) :]
        raise InputError(f"{type(bundle.decoder).__name__} has no Embedding of the vocabulary.")

    def caption(self, images: ImageSource | Iterable[ImageSource], **options: Any) -> list[Caption]:
        """Return a caption for each image. It takes the options of `stream`.

        Args:
            images: One or more of: a path, encoded bytes, a PIL image or an array.

        Raises:
            InputError: If an image cannot be read (`ImageError`), or its keywords are invalid.
        """
        captions = []
        for index, (image, result) in enumerate(self.stream(images, **options)):
            if isinstance(result, InputError):
                result.args = (f"{get_image_name(image) or f'Image {index}'}: {result}",)
                raise result
            captions.append(result)
        return captions

    def stream(
        self, images: ImageSource | Iterable[ImageSource], *, start: int = 0, **options: Any
    ) -> Iterator[tuple[ImageSource, Caption | InputError]]:
        """Yield each image with its caption, or with the reason that it has none, in batches.

        Args:
            images: One or more of: a path, encoded bytes, a PIL image or an array.
            start: The number of images to skip, when a job is resumed.
            beam, length_penalty, no_repeat, max_words: As in the recipe, which gives the defaults.
            temperature, top_k, top_p, seed: Any of the first three samples instead of searching.
            n_best: Above 1, put that many of the best captions in `alternatives`.
            diverse: Above 1, put that many captions that differ in `alternatives`.
            require: Words that every caption must have.
            ban: Words or phrases that no caption may have.
            prefix: The text that every caption starts with.
            min_words: The least number of words, without punctuation.
            keywords: For a keyword model: words, or words by image name. An image with a list of
                word lists gets a caption for each.
            candidates: For a keyword model: put each retrieved set's caption in `alternatives`.
            boxes: For a model of detected regions: a COCO results file, or each image's `Box`es.
        """
        is_single = not isinstance(images, Iterable) or isinstance(images, str | bytes)
        is_single |= isinstance(images, np.ndarray) and images.ndim < 4
        request = CaptionRequest(self.bundles, **options)
        return self._predictor.predict([images] if is_single else images, request, start)  # type: ignore[arg-type, list-item]

    def evaluate(
        self,
        data: Dataset | None = None,
        split: str | None = None,
        *,
        unit: str = "word",
        oracle: bool = False,
        protocol: str = "own",
        meteor: bool = True,
        spice: bool = False,
        objects: str | Path | None = None,
        clipscore: bool = False,
        per_image: bool = False,
        **decoding: Any,
    ) -> dict[str, Any]:
        """Decode a split and score it, leaving out the images that the model was trained on.

        The run stores the result if it is of the run's own data, weights and decoding. On the
        run's own data, the result also has `copied` and the `nearest_neighbour` baseline's scores.

        Args:
            data: The run's own by default. Other data with no splits of its own is scored whole.
            split: "val", the default, or "test".
            unit: "word", or "char" to score by character.
            oracle: Give the model words from each image's references: an upper bound, labelled so.
            protocol: "own" references, or "similar": five from the 20 nearest training images.
            meteor: Whether to add METEOR, which needs Java.
            spice: Whether to add SPICE, which needs Java and Stanford CoreNLP.
            objects: A COCO instances file, which adds CHAIR.
            clipscore: Whether to add CLIPScore, which needs SigLIP 2.
            per_image: Whether to add a record for each image, under "per_image".
            decoding: `beam`, `length_penalty`, `no_repeat` and `max_words`, as in the recipe.
        """
        config = DecodingConfig.from_recipe(self.recipe, **decoding)
        if config.temperature:
            raise InputError(
                f"`evaluate()` requires `temperature=0`. Received: {config.temperature}.",
                parameter="temperature",
            )
        if not self._runs:
            raise InputError("Only the chief worker's captioner can evaluate.")
        data, name = select_evaluation_data(self._runs[0], data, split)
        metrics = ["Bleu", "ROUGE_L", "CIDEr"]
        metrics += [metric for metric, is_on in {"METEOR": meteor, "SPICE": spice}.items() if is_on]
        hashes = {run: run.read_training_hashes() for run in self._runs}
        known_hashes = [rows for rows in hashes.values() if rows is not None]
        predictions, scores, result = evaluate_split(
            self.bundles,
            data,
            "test" if name == WHOLE else name,
            config,
            training_hashes=np.concatenate(known_hashes) if known_hashes else None,
            metrics=metrics,
            unit=unit,
            oracle=oracle,
            protocol=protocol,
            objects=objects,
            clipscore=clipscore,
        )
        result["split"] = name
        is_own = all(run.read_metadata().has_split(data, "train") for run in self._runs)
        if is_own and protocol == "own" and name != WHOLE:
            baselines, notes = compute_baselines(self.bundles[0], data, name, predictions, unit)
            result |= baselines | {"notes": result["notes"] + notes}
        is_plain = (unit, protocol) == ("word", "own") and not (oracle or objects or clipscore)
        if is_plain and name != WHOLE and config == DecodingConfig.from_recipe(self.recipe):
            self._store_scores(data, name, predictions, result)
        for run in self._runs:  # Not stored: the run may finish with these weights.
            if not run.is_finished():
                result["notes"].append(f"{run.path} is unfinished: these are its weights so far.")
            if known_hashes and hashes[run] is None:
                result["notes"].append(f"The training images of {run.path} are unknown.")
        return result | {"per_image": scores.list_per_image_rows()} if per_image else result

    def _store_scores(
        self, data: Dataset, split: str, predictions: dict[Any, str], result: dict[str, Any]
    ) -> None:
        run = self.run
        if run is None or not (metadata := run.read_metadata()).has_split(data, split):
            return
        # A fingerprint covers no pixels, so a copy of the data may have other images.
        is_copy = data.source != metadata.data["source"]
        if is_copy and split in run.read_metrics() and run.read_predictions(split) != predictions:
            logger.warning(f"The scores were not stored: {run.path} has those of its own images.")
            return
        # The weights may have changed on disk, by further training, or in memory, by `model.fit`.
        stored = run.read_weights()
        weights = self.bundles[0].get_weight_arrays().items()
        if not all(np.array_equal(array, stored.get(name, ())) for name, array in weights):
            logger.warning(f"The scores were not stored: {run.path} has other weights now.")
            return
        try:
            run.write_scores(split, predictions, result)
        except InputError as error:
            logger.warning(f"The scores were not stored. {error}")

    def export(
        self,
        folder: str | Path,
        *,
        beam: int | None = None,
        ban: Words = (),
        format: str = "savedmodel",
        **options: Any,
    ) -> Path:
        """Write the model to `folder/1`, or to the next free version, and return that path.

        Args:
            folder: The output directory.
            beam: The recipe's by default.
            ban: Words or phrases that no caption may have.
            format: See `docs/export.md`, which also gives each format's `options`.
        """
        config = DecodingConfig.from_recipe(self.recipe, beam=beam)
        return export_model(self.bundles, Path(folder), config, as_tuple(ban), format, **options)


def train(
    paper: str | Recipe | None = None,
    data: Dataset | str | Path = "shapes",
    out: str | Path | None = None,
    *,
    init: str | Path | None = None,
    decoder: type[keras.Layer] | None = None,
    strategy: tf.distribute.Strategy | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    **settings: Any,
) -> Captioner:
    """Train a model, score it on the validation split, and return it. The same call resumes.

    Args:
        paper: A paper's name, or a recipe. With `init` it may be left out.
        data: A `Dataset`, or a source for `load_dataset`.
        out: The run directory; `runs/PAPER` by default.
        init: A run or preset to start from. The data's new words are added to its vocabulary.
        decoder: A Keras layer class to use instead of the paper's decoder.
        strategy: By default chosen from `TF_CONFIG` and the GPUs.
        callbacks: Keras callbacks. Their logs have `loss`, `val_CIDEr`, `val_Bleu_4` and so on.
        settings: Any fields of the recipe, such as `epochs=3`. `backbone` may be a `keras.Model`.
    """
    enable_memory_growth()
    cluster = Cluster(strategy)
    has_backbone = "backbone" in settings
    is_model = isinstance(settings.get("backbone"), keras.Model)
    backbone_model = settings.pop("backbone") if is_model else None
    parent = RunDirectory.open(init) if init else None
    recipe = select_recipe(paper, parent).change(**settings)
    if recipe.features and has_backbone:
        raise InputError(
            "`features` replaces the backbone, so `backbone` must be left out.",
            parameter="backbone",
        )
    data = data if isinstance(data, Dataset) else load_dataset(data)
    run = RunDirectory(out or Path("runs", recipe.paper))
    bundle = train_model(
        recipe,
        data,
        run,
        decoder=decoder,
        init=parent,
        backbone_model=backbone_model,
        cluster=cluster,
        callbacks=callbacks or (),
    )
    if not cluster.is_chief:
        return Captioner([bundle])
    captioner = Captioner([bundle], [run])
    if "val" not in run.read_metrics():
        captioner.evaluate(data)
    return captioner


def load(
    run: str | Path = DEFAULT_PRESET,
    *more: str | Path,
    decoder: type[keras.Layer] | None = None,
    features: str | Path | None = None,
) -> Captioner:
    """Load a run or a preset. Several that share a vocabulary make an ensemble.

    Args:
        run: A run directory, or a preset's name.
        more: The other members of an ensemble.
        decoder: The class that a run was trained with, if it was your own.
        features: For a run trained on precomputed features, the directory of the images' features.
    """
    enable_memory_growth()
    runs = [RunDirectory.open(name) for name in (run, *more)]
    metadata = [member.read_metadata() for member in runs]
    if len({(x.vocabulary, x.tokenizer) for x in metadata}) > 1:
        raise InputError(
            "The runs of an ensemble must share a vocabulary: train them on the same captions, "
            "with the same `min_count` and `tokenizer`."
        )
    if features and not any(x.recipe.features for x in metadata):
        raise InputError(f"{run} was not trained on precomputed `features`.", parameter="features")
    directories = {x.recipe.features for x in metadata if x.recipe.features}
    if len(directories) > 1 and not features:
        raise InputError(
            "The runs of an ensemble must read one directory of precomputed features. Pass it as "
            f"`features`. Received runs of: {', '.join(sorted(directories))}",
            parameter="features",
        )
    if decoder and not any(x.decoder for x in metadata):
        raise InputError(
            f"{run} was not trained with a `decoder` of your own.", parameter="decoder"
        )
    backbones: dict[str, Backbone] = {}
    return Captioner([load_bundle(x, decoder, features, backbones) for x in runs], runs)
