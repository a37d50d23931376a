"""One SavedModel from encoded images to caption strings, in core ops, for TensorFlow Serving."""

from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow as tf

from tfcaption.decoding.constraints import build_constraints
from tfcaption.export.detokenization import detokenize_ids, list_spellings, lookup_words
from tfcaption.export.image_decoding import decode_images
from tfcaption.export.padding import clear_padded_boxes, find_keyword_mask, find_repeated_ids
from tfcaption.export.warmup import create_warmup_image, write_warmup_requests
from tfcaption.export.writing import save_signatures, write_next_version
from tfcaption.features.extraction import Tensors
from tfcaption.inference.generation import (
    DecodingConfig,
    compute_features,
    generate,
    list_backbones,
)
from tfcaption.models.bundle import ModelBundle
from tfcaption.text import PAD, RESERVED

INPUT_SPECS = {
    "images": tf.TensorSpec((None,), tf.string, "images"),
    "keywords": tf.TensorSpec((None, None), tf.string, "keywords"),
    "boxes": tf.TensorSpec((None, None, 4), tf.float32, "boxes"),
}


def export_saved_model(
    bundles: Sequence[ModelBundle], directory: Path, config: DecodingConfig, ban: Sequence[str]
) -> Path:
    """Write the next free version under `directory`, atomically, and return its path."""
    model = CaptionSignatures(bundles, config, ban)
    return write_next_version(directory, lambda path: _save_model(model, path))


def _save_model(model: CaptionSignatures, path: Path) -> None:
    signatures, warmup_requests = {}, {}
    warmup_inputs = {
        "images": tf.constant([create_warmup_image()]),
        "keywords": tf.constant([[max(model.texts, key=str.isalpha)]]),
        "boxes": tf.constant([[[0.0, 0.0, 32.0, 32.0]]]),
    }
    for name, (function, input_names) in model.list_signatures().items():
        specs = [INPUT_SPECS[input_name] for input_name in input_names]
        signatures[name] = tf.function(function, autograph=False).get_concrete_function(*specs)
        warmup_requests[name] = {
            input_name: warmup_inputs[input_name] for input_name in input_names
        }
    save_signatures(signatures, path)
    write_warmup_requests(path, warmup_requests)


class CaptionSignatures:
    """The exported functions. They run what `Captioner.caption` runs, with strings at both ends."""

    def __init__(
        self, bundles: Sequence[ModelBundle], config: DecodingConfig, ban: Sequence[str]
    ) -> None:
        self.bundles = bundles
        self.config = config
        self.vocabulary, self.tokenizer = bundles[0].vocabulary, bundles[0].tokenizer
        self.constraints = build_constraints(self.vocabulary, self.tokenizer, ban=ban)
        self.texts = [spelling.text for spelling in list_spellings(self.vocabulary, self.tokenizer)]
        encoders = [bundle.encoder for bundle in bundles]
        self.box_encoders = [encoder for encoder in encoders if "boxes" in encoder.accepted_inputs]

    def list_signatures(self) -> dict[str, tuple[Callable[..., Tensors], tuple[str, ...]]]:
        """Return the function and the input names of each signature that the model supports."""
        with_boxes = self.caption_with_boxes, ("images", "boxes")
        if any("boxes" in encoder.required_inputs for encoder in self.box_encoders):
            return {"serving_default": with_boxes, "with_boxes": with_boxes}
        signatures: dict = {"serving_default": (self.caption_images, ("images",))}
        if "keywords" in self.bundles[0].encoder.accepted_inputs:
            signatures["with_keywords"] = self.caption_with_keywords, ("images", "keywords")
        if self.box_encoders:
            signatures["with_boxes"] = with_boxes
        return signatures

    def caption_images(self, images: tf.Tensor) -> Tensors:
        inputs, _, is_valid = self._decode_images(images)
        return self._generate_outputs(inputs, is_valid)

    def caption_with_keywords(self, images: tf.Tensor, keywords: tf.Tensor) -> Tensors:
        """A row is `ok` only if it has a keyword, and the vocabulary has all of its keywords."""
        inputs, _, is_valid = self._decode_images(images)
        keywords = tf.where(find_keyword_mask(keywords), keywords, "")
        token_ids, is_known = lookup_words(keywords, self.vocabulary, self.tokenizer)
        token_ids = tf.where(find_repeated_ids(token_ids), PAD, token_ids)
        is_valid &= tf.reduce_all(is_known, -1) & tf.reduce_any(token_ids >= RESERVED, -1)
        outputs = self._generate_outputs(inputs | {"keywords": token_ids[:, None]}, is_valid)
        return outputs | {"known": is_known}

    def caption_with_boxes(self, images: tf.Tensor, boxes: tf.Tensor) -> Tensors:
        """`boxes` are (x, y, width, height) in pixels, the best first, padded with zeros."""
        inputs, sizes, is_valid = self._decode_images(images)
        inputs |= self.box_encoders[0].convert_coco_boxes(clear_padded_boxes(boxes), sizes)
        return self._generate_outputs(inputs, is_valid)

    def _decode_images(self, images: tf.Tensor) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        """Return each backbone's pixels, the image sizes, and which images could be decoded."""
        inputs = {}
        for key, backbone in list_backbones(self.bundles).items():
            inputs[key], sizes, is_valid = decode_images(images, backbone.resize)
        return inputs, sizes, is_valid

    def _generate_outputs(self, inputs: Tensors, is_valid: tf.Tensor) -> Tensors:
        features = compute_features(self.bundles, inputs)
        result = generate(self.bundles, features, self.config, self.constraints)
        best, encoder_outputs = result["best"], result["encoder_outputs"]
        token_ids = tf.where(is_valid[:, None], best.token_ids, PAD)
        captions, words = detokenize_ids(token_ids, self.vocabulary, self.tokenizer)
        outputs = {
            "caption": captions,
            "words": words,
            "score": tf.where(is_valid, best.scores, 0.0),
            "finished": best.finished & is_valid,
            "ok": is_valid,
        }
        if "confidence" in result:
            confidence = tf.gather(result["confidence"][..., 0], result["variant"], batch_dims=1)
            outputs["confidence"] = tf.where(is_valid, confidence, 0.0)
        if "attention" in best.attention:
            is_word = (token_ids >= RESERVED)[..., None]
            outputs["attention"] = tf.where(is_word, best.attention["attention"], 0.0)
        if "boxes" in encoder_outputs:
            outputs["regions"] = encoder_outputs["boxes"]
        if "attributes" in encoder_outputs:
            outputs["attributes"] = tf.gather(self.texts, encoder_outputs["attributes"])
        return outputs
