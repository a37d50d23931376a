"""Backbones from keras-hub presets, including the timm and transformers models that it converts."""

import functools
from collections.abc import Iterator
from contextlib import suppress

import keras
import keras_hub

from tfcaption.errors import InputError
from tfcaption.features.backbones.backbone import Backbone
from tfcaption.features.backbones.folding import fold_batch_norms
from tfcaption.features.backbones.hub import (
    convert_loading_errors,
    download_files,
    is_hub_source,
    read_config,
)
from tfcaption.features.backbones.preprocessing import Preprocessing
from tfcaption.features.backbones.trunk import DEFAULT_SIZE, extract_trunk
from tfcaption.utils.hashing import hash_arrays

# Format 1 runs were trained with this whenever keras-hub had no image converter for the preset.
IMAGENET_PREPROCESSING = Preprocessing.from_statistics(
    224, mean=[0.485, 0.456, 0.406], deviation=[0.229, 0.224, 0.225]
)
TASK_FILES = ("task.json", "task.weights.h5")


def load_preset_backbone(source: str, checksum: str | None = None) -> Backbone:
    """Load a preset with the preprocessing that it declares.

    Args:
        source: A key of `NAMED_BACKBONES`, or a keras-hub preset name, handle or directory.
        checksum: A run's stored checksum. It covers the preprocessing, so it selects
            `IMAGENET_PREPROCESSING` for a run that was trained with that.
    """
    with convert_loading_errors(source):
        preset = _resolve_preset(source)
        load_model = functools.cache(lambda size: _load_model(source, preset, size))
        for preprocessing in _list_preprocessings(source, preset, checksum):
            model = load_model(preprocessing.size)
            actual_checksum = _compute_checksum(model, preprocessing)
            if checksum in (None, actual_checksum):
                break
        trunk = _unwrap_model(model)
        if trunk.input.shape[1:3] == (preprocessing.size, preprocessing.size):
            trunk = fold_batch_norms(trunk)
        else:
            trunk = extract_trunk(trunk, source, preprocessing.size)
    return Backbone(source, trunk, actual_checksum, preprocessing)


def load_classifier_head(source: str) -> keras.Model:
    """Load the layers that a classifier preset has above its backbone."""
    preset = _resolve_preset(source, include_task=True)
    return keras_hub.models.ImageClassifier.from_preset(preset, preprocessor=None).head


def _resolve_preset(source: str, include_task: bool = False) -> str:
    """Return the argument for keras-hub's `from_preset`: a local directory for a hub model.

    Given an `hf://` handle, keras-hub would request absent files even if the weights are cached.

    Args:
        source: As in `load_preset_backbone`.
        include_task: Whether the weights of the preset's classifier are needed too.
    """
    if not is_hub_source(source):
        return source
    file_names = ["model.safetensors"]
    if "registered_name" in read_config(source):
        file_names = ["model.weights.h5", *(TASK_FILES if include_task else ())]
        with suppress(FileNotFoundError):
            download_files(source, "image_converter.json")
    try:
        return str(download_files(source, *file_names))
    except FileNotFoundError:  # keras-hub downloads sharded weights itself.
        return source


def _list_preprocessings(source: str, preset: str, checksum: str | None) -> Iterator[Preprocessing]:
    if checksum is not None and _load_image_converter(preset) is None:
        yield IMAGENET_PREPROCESSING
    yield _read_preprocessing(source, preset)


def _load_image_converter(preset: str) -> keras.Layer | None:
    try:
        return keras_hub.layers.ImageConverter.from_preset(preset)
    except FileNotFoundError:
        return None


def _read_preprocessing(source: str, preset: str) -> Preprocessing:
    if (
        source == "dinov2-small"
    ):  # As its pinned revision declares, in a file that may not be cached.
        return IMAGENET_PREPROCESSING
    if (converter := _load_image_converter(preset)) is not None:
        scale = 1 if converter.scale is None else converter.scale
        offset = 0 if converter.offset is None else converter.offset
        size = converter.image_size[0] if converter.image_size else DEFAULT_SIZE
        return Preprocessing(size, scale, offset)
    try:
        return Preprocessing.from_transformers_config(
            read_config(source, "preprocessor_config.json")
        )
    except (FileNotFoundError, KeyError) as error:
        reason = f"preprocessor_config.json lacks {error}"
        if isinstance(error, FileNotFoundError):
            reason = "it has neither image_converter.json nor preprocessor_config.json"
        raise InputError(
            f"The backbone {source!r} does not declare its preprocessing: {reason}. Save its "
            "keras_hub.layers.ImageConverter to the preset's directory with save_to_preset(), or "
            "pass a Keras model that normalizes its own input as `backbone`.",
            parameter="backbone",
        ) from error


def _load_model(name: str, preset: str, size: int) -> keras.Model:
    try:
        model = keras_hub.models.Backbone.from_preset(preset, image_shape=(size, size, 3))
    except TypeError, ValueError:  # Some classes, such as EfficientNet's, have no such argument.
        model = keras_hub.models.Backbone.from_preset(preset)
    if len(model.inputs) != 1:
        raise InputError(
            f"The backbone {name!r} must take an image as its only input. "
            f"Received: {type(model).__name__}, with {len(model.inputs)} inputs.",
            parameter="backbone",
        )
    return model


def _compute_checksum(model: keras.Model, preprocessing: Preprocessing) -> str:
    # DINOv2 interpolates its position embeddings on loading, and the last bits vary by machine.
    stored_weights = [x for x in model.weights if not x.name.startswith("interpolated")]
    return hash_arrays([*stored_weights, *preprocessing.to_arrays()])


def _unwrap_model(model: keras.Model) -> keras.Model:
    """Return `model` as a plain model from one tensor to one tensor, with its blocks as layers."""
    if isinstance(model, keras_hub.models.DINOV2Backbone):
        pixels = keras.Input(model.image_shape)
        tokens = model.embeddings(pixels)
        for number, layer in enumerate(model.encoder.layers, 1):
            layer.name = f"block{number}"
            tokens = layer(tokens)
        return keras.Model(pixels, model.layernorm(tokens))
    last_layer = model.layers[-1]
    ends_in_pooling = isinstance(last_layer, keras.layers.MaxPooling2D)
    # Of a feature pyramid, take the level with the most channels, which is the last.
    output = max(model.outputs, key=lambda tensor: tensor.shape[-1])
    return keras.Model(model.inputs[0], last_layer.input if ends_in_pooling else output)
