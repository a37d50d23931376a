"""The one loop that decodes batches, from images or from cached features."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfcaption.data import ImageError, ImageSource
from tfcaption.decoding.constraints import DecodingConstraints, build_constraints
from tfcaption.errors import InputError
from tfcaption.features.extraction import BATCH_SIZE, Features
from tfcaption.inference.caption import Caption
from tfcaption.inference.generation import (
    DecodingConfig,
    compute_features,
    create_adapters,
    generate,
    list_backbones,
)
from tfcaption.inference.postprocessing import CaptionBuilder
from tfcaption.inference.request import MAX_KEYWORDS, CaptionRequest
from tfcaption.models.bundle import ModelBundle
from tfcaption.runtime.compilation import create_function, supports_xla
from tfcaption.utils.arrays import Arrays, pad_sequences
from tfcaption.utils.progress import track_progress

MAX_HYPOTHESES = 320  # In one batch of cached features.
MAX_BATCH_SIZE = 64
MIN_IMAGES_TO_COMPILE = 200


@dataclass
class Sample:
    """One caption to produce. `inputs` is a nest of the arrays of one image, if it was read."""

    image: Any
    inputs: Any = None
    result: Caption | InputError | None = None


class Predictor:
    """Captions with a model or an ensemble, and keeps a traced graph for each way of decoding."""

    def __init__(self, bundles: Sequence[ModelBundle]) -> None:
        self.bundles = bundles
        self._builder = CaptionBuilder(bundles[0])
        self._get_constraints = functools.lru_cache(8)(self._build_constraints)
        self._get_image_graph = functools.lru_cache(8)(self._trace_image_graph)
        self._get_feature_function = functools.lru_cache(8)(self._create_feature_function)

    def predict(
        self, images: Iterable[ImageSource], request: CaptionRequest, start: int = 0
    ) -> Iterator[tuple[ImageSource, Caption | InputError]]:
        """Return an iterator of each image with its caption, or with the reason that it has none.

        Args:
            start: The number of images to skip. Batches and seeds stay those of a full call.
        """
        if start < 0:
            raise InputError(f"`start` must be 0 or more. Received: {start}", parameter="start")
        config, arguments = request.config, request.constraint_arguments
        self._get_constraints(arguments).check_max_words(config.max_words)

        def generate_results() -> Iterator[tuple[ImageSource, Any]]:
            batches = itertools.batched(enumerate(images), BATCH_SIZE, strict=False)
            for batch in itertools.islice(batches, start // BATCH_SIZE, None):
                samples = [
                    (i, x) for i, image in batch for x in self._read_samples(i, image, request)
                ]
                seed = tf.constant([request.seed % 2**31, batch[0][0]], tf.int64)

                def run_graph(inputs: Arrays, seed: tf.Tensor = seed) -> Any:
                    specs = tuple((k, x.shape[1:], x.dtype.name) for k, x in inputs.items())
                    return self._get_image_graph(specs, config, arguments)(inputs, seed)

                self._decode_samples(
                    [x for _, x in samples], run_graph, config, request.num_alternatives
                )
                yield from ((x.image, x.result) for index, x in samples if index >= start)

        return generate_results()

    def predict_features(
        self,
        features: Sequence[Features],
        config: DecodingConfig,
        inputs: Arrays | None = None,
        require: tuple[str, ...] = (),
        explain: bool = False,
        candidates: bool = False,
    ) -> Iterator[Caption]:
        """Yield a caption for each image, given each model's cached features. `image` is its index.

        Args:
            inputs: Arrays with a row for each image, which replace the encoders' own predictions.
            require: Words that every caption must have.
            explain: Whether to fill in `keywords` and `explanation`.
            candidates: Whether to put each variant's caption in `alternatives`.
        """
        count = len(features[0])
        num_variants = max(bundle.encoder.num_variants for bundle in self.bundles)
        limit = np.clip(MAX_HYPOTHESES // (config.beam * num_variants), 1, MAX_BATCH_SIZE)
        batch_size = math.ceil(count / math.ceil(count / limit))
        decode = self._get_feature_function(config, explain, count >= MIN_IMAGES_TO_COMPILE)
        required_ids = self._get_constraints((require,)).required_ids
        tables = tf.nest.flatten(self._embed_vocabulary())

        def run_graph(batch: Any) -> Any:
            """The last batch is padded, so that one program serves all."""
            if (size := len(tf.nest.flatten(batch)[0])) < batch_size:
                indices = np.minimum(np.arange(batch_size), size - 1)
                batch = tf.nest.map_structure(lambda x: x[indices], batch)
            return decode(batch, tables, required_ids)

        with track_progress("Captioning", count) as advance:
            for indices in itertools.batched(range(count), batch_size, strict=False):
                samples = []
                for index in indices:
                    extra = {name: array[index] for name, array in (inputs or {}).items()}
                    samples.append(Sample(index, [x.read(index) | extra for x in features]))
                self._decode_samples(samples, run_graph, config, None if candidates else 1)
                yield from (sample.result for sample in samples)  # type: ignore[misc]
                advance(len(samples))

    def _decode_samples(
        self,
        samples: Sequence[Sample],
        run_graph: Callable[[Any], Any],
        config: DecodingConfig,
        num_alternatives: int | None,
    ) -> None:
        """Set the samples' results. Those with and without keywords form separate batches."""
        groups: dict[int, list[Sample]] = {}
        for sample in samples:
            if sample.result is None:
                groups.setdefault(len(sample.inputs), []).append(sample)
        for group in groups.values():
            batch = tf.nest.map_structure(lambda *xs: np.stack(xs), *(x.inputs for x in group))
            outputs = run_graph(batch)
            arrays = [x.numpy() for x in tf.nest.flatten(outputs)]
            for index, sample in enumerate(group):
                own = tf.nest.pack_sequence_as(outputs, [array[index] for array in arrays])
                sample.result = self._builder.build_caption(
                    sample.image, own, config, num_alternatives
                )

    def _read_samples(
        self, index: int, image: ImageSource, request: CaptionRequest
    ) -> list[Sample]:
        """Return a sample for each of the image's keyword rows."""
        inputs = {}
        try:
            for key, backbone in list_backbones(self.bundles).items():
                arrays = backbone.read_input(image)
                inputs[key] = arrays["pixels"]
            if request.box_encoder is not None:
                boxes = request.find_boxes(index, image)
                inputs |= request.box_encoder.encode_boxes(boxes, arrays["size"])
        except InputError as error:
            if not isinstance(error, ImageError) and error.parameter != "boxes":
                raise  # It is not specific to this image.
            return [Sample(image, result=error)]
        samples = []
        for ids in request.find_keywords(image):
            if isinstance(ids, InputError):
                samples.append(Sample(image, result=ids))
            else:
                keywords = {"keywords": pad_sequences([ids], MAX_KEYWORDS)} if ids else {}
                samples.append(Sample(image, inputs | keywords))
        return samples

    def _build_constraints(self, arguments: tuple) -> DecodingConstraints:
        return build_constraints(self.bundles[0].vocabulary, self.bundles[0].tokenizer, *arguments)

    def _embed_vocabulary(self) -> list[Any]:
        return [adapter.embed_vocabulary() for adapter in create_adapters(self.bundles)]

    def _trace_image_graph(
        self, specs: tuple, config: DecodingConfig, arguments: tuple
    ) -> Callable:
        constraints = self._get_constraints(arguments)

        def decode_images(inputs: Arrays, seed: tf.Tensor) -> Any:
            features = compute_features(self.bundles, inputs)
            outputs = generate(self.bundles, features, config, constraints, seed)
            return {name: x for name, x in outputs.items() if name != "best"}

        signature = {name: tf.TensorSpec((None, *shape), dtype) for name, shape, dtype in specs}
        function = create_function(decode_images)
        return function.get_concrete_function(signature, tf.TensorSpec((2,), tf.int64))

    def _create_feature_function(
        self, config: DecodingConfig, explain: bool, jit_compile: bool
    ) -> Callable:
        """Required words are an argument, so that one graph serves all sets of one size."""
        structure, default_constraints = self._embed_vocabulary(), self._get_constraints(((),))

        def decode_features(
            features: list[Arrays], tables: list[tf.Tensor], required_ids: tf.Tensor
        ) -> Any:
            constraints = default_constraints
            if required_ids.shape[0]:
                constraints = constraints._replace(required_ids=required_ids)
            nested_tables = tf.nest.pack_sequence_as(structure, tables)
            outputs = generate(self.bundles, features, config, constraints, tables=nested_tables)
            if explain:
                return {name: x for name, x in outputs.items() if name != "best"}
            kept = {name: outputs[name] for name in ("variant", "confidence") if name in outputs}
            return kept | {"all": outputs["all"]._replace(attention={})}

        layers = [layer for bundle in self.bundles for layer in (bundle.encoder, bundle.decoder)]
        return create_function(decode_features, jit_compile=jit_compile and supports_xla(*layers))
