"""A LiteRT model from pixels to token ids, in builtin ops, with its vocabulary and a client."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError

from tfcaption.decoding.constraints import build_constraints
from tfcaption.errors import InputError
from tfcaption.export.detokenization import list_spellings
from tfcaption.export.writing import save_signatures, write_next_version
from tfcaption.features.extraction import Tensors
from tfcaption.inference.generation import (
    DecodingConfig,
    compute_features,
    generate,
    list_backbones,
)
from tfcaption.models.bundle import ModelBundle
from tfcaption.utils.files import write_json

CLIENT_PATH = Path(__file__).with_name("litert_client.py")


def export_litert(
    bundles: Sequence[ModelBundle],
    directory: Path,
    config: DecodingConfig,
    ban: Sequence[str],
    quantize: bool = False,
) -> Path:
    """Write the next free version under `directory`, atomically, and return its path.

    Args:
        bundles: The model, or the members of the ensemble.
        directory: The output directory.
        config: The decoding that is built into the model.
        ban: Words that no caption may contain.
        quantize: Whether to store the weights as 8-bit integers.

    Raises:
        InputError: If the model needs boxes as an input, or an op that LiteRT does not have.
    """
    if find_spec("ai_edge_litert") is None:
        raise InputError(
            "`format=litert` needs the package ai-edge-litert. Install tfcaption with the extra "
            "[litert].",
            parameter="format",
        )
    if any(bundle.encoder.required_inputs for bundle in bundles):
        raise InputError(
            "A LiteRT export reads only pixels, but this run was trained on given boxes and needs "
            "them for every image. Use `format=savedmodel`, or train with a detector.",
            parameter="format",
        )
    vocabulary, tokenizer = bundles[0].vocabulary, bundles[0].tokenizer
    constraints = build_constraints(vocabulary, tokenizer, ban=ban)
    backbones = list_backbones(bundles)
    keys = {f"pixels_{index}" if index else "pixels": key for index, key in enumerate(backbones)}
    inputs = {
        name: {"size": backbones[key].size, "method": backbones[key].resize_method}
        for name, key in keys.items()
    }

    @tf.function(autograph=False)
    def generate_ids(**pixels: tf.Tensor) -> Tensors:
        features = compute_features(bundles, {keys[name]: x for name, x in pixels.items()})
        best = generate(bundles, features, config, constraints)["best"]
        return {"token_ids": best.token_ids, "score": best.scores, "finished": best.finished}

    def write_files(path: Path) -> None:
        specs = {
            name: tf.TensorSpec((1, backbones[key].size, backbones[key].size, 3), tf.uint8, name)
            for name, key in keys.items()
        }
        model = _convert_function(generate_ids.get_concrete_function(**specs), quantize)
        (path / "model.tflite").write_bytes(model)
        spellings = list_spellings(vocabulary, tokenizer)
        write_json(path / "vocabulary.json", [spelling._asdict() for spelling in spellings])
        write_json(path / "inputs.json", inputs)
        shutil.copyfile(CLIENT_PATH, path / "caption.py")
        _check_export(path)

    return write_next_version(directory, write_files)


def _convert_function(function: tf.types.experimental.ConcreteFunction, quantize: bool) -> bytes:
    """Return `function` as a LiteRT flatbuffer. By default, only builtin ops are allowed."""
    with tempfile.TemporaryDirectory() as saved_model_path:
        save_signatures({"serving_default": function}, Path(saved_model_path))
        converter = tf.lite.TFLiteConverter.from_saved_model(saved_model_path)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
        try:
            return converter.convert()
        except ConverterError as error:
            ops = sorted(set(re.findall(r"'tf\.(\w+)' op", str(error))))
            reason = f"it has no builtin op for {', '.join(ops)}" if ops else str(error)
            raise _create_unsupported_error(reason) from error


def _check_export(path: Path) -> None:
    """Caption one image: the converter accepts some shapes and dtypes that the runtime rejects."""
    from tfcaption.export.litert_client import LiteRTCaptioner

    try:
        LiteRTCaptioner(path).caption_image(np.zeros((1, 1, 3), np.uint8))
    except (RuntimeError, ValueError) as error:
        raise _create_unsupported_error(str(error)) from error


def _create_unsupported_error(reason: str) -> InputError:
    return InputError(
        f"LiteRT cannot run this model: {reason.rstrip('. ')}. Use `format=savedmodel`.",
        parameter="format",
    )
