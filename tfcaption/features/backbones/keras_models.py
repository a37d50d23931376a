"""Backbones from a `keras.Model`, a `.keras` file or a `keras.applications` name."""

import contextlib
import json
import logging
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import keras

from tfcaption.errors import InputError
from tfcaption.features.backbones.applications import APPLICATIONS, identify_application
from tfcaption.features.backbones.backbone import Backbone
from tfcaption.features.backbones.hub import convert_loading_errors
from tfcaption.features.backbones.trunk import extract_trunk, get_input_size
from tfcaption.utils.files import write_atomically
from tfcaption.utils.hashing import hash_arrays, hash_values

logger = logging.getLogger(__name__)

# These entries of a saved configuration do not affect the model's outputs.
IGNORED_CONFIG_KEYS = {"shared_object_id", "compile_config", "trainable"}


class EmbeddedBackbone(Backbone):
    """A user's own Keras model, of which a run keeps a copy.

    Args:
        name: The name in messages.
        path: A `.keras` file. It is loaded in safe mode, so it can neither run nor import code.
    """

    is_embedded = True

    def __init__(self, name: str, path: Path) -> None:
        try:
            self._archive = path.read_bytes()
            with zipfile.ZipFile(path) as archive:
                config = json.loads(archive.read("config.json"))
            model = keras.saving.load_model(path, compile=False, safe_mode=True)
        except Exception as error:  # Deserialization raises many unrelated types.
            raise _create_serialization_error(name, error) from error
        if type(model).__module__.startswith("keras_hub."):
            raise InputError(
                f"The keras-hub model {name!r} does not include its preprocessing. Pass its preset "
                "handle or directory as `backbone`, or a model that first applies its converter.",
                parameter="backbone",
            )
        application = identify_application(model)
        preprocess = APPLICATIONS[application].preprocess_input if application else lambda x: x
        if application:
            logger.info(f"Applying the preprocess_input of {application} to the backbone's input.")
        architecture = _canonicalize_config(config, {})
        checksum = hash_values(hash_arrays(model.weights), architecture, application)
        trunk = extract_trunk(model, name, get_input_size(model, name))
        super().__init__(name, trunk, checksum, preprocess)

    def save(self, path: Path) -> None:
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(self._archive)


def load_embedded_backbone(source: Path | keras.Model) -> EmbeddedBackbone:
    """Load a `.keras` file, or a copy of a model.

    The copy goes through a file, so that a model which a run could not reopen is refused before
    training, and the caller's model is never modified.
    """
    if isinstance(source, Path):
        return EmbeddedBackbone(str(source), source)
    if not source.built:
        raise InputError(
            f"The backbone {source.name!r} is not built, so it has no weights. Start it with "
            "keras.Input((size, size, 3)).",
            parameter="backbone",
        )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "backbone.keras"
        try:
            source.save(path)
        except (NotImplementedError, TypeError, ValueError) as error:
            raise _create_serialization_error(source.name, error) from error
        return EmbeddedBackbone(source.name, path)


def load_application_backbone(name: str) -> Backbone:
    """Load `keras.applications.<name>` with ImageNet weights, at its classifier's input size."""
    create_model = getattr(keras.applications, name)
    # Keras prints download progress to stdout, which is reserved for results.
    with convert_loading_errors(name), contextlib.redirect_stdout(sys.stderr):
        size = get_input_size(create_model(weights=None), name)
        model = create_model(include_top=False, weights="imagenet", input_shape=(size, size, 3))
    checksum = hash_values(hash_arrays(model.weights), name, size)
    trunk = extract_trunk(model, name, size)
    return Backbone(name, trunk, checksum, APPLICATIONS[name].preprocess_input)


def _canonicalize_config(value: Any, name_indices: dict[str, int]) -> Any:
    """Replace layer names by indices: generated names depend on what else the process created."""
    if isinstance(value, list):
        return [
            name_indices.get(x, x) if isinstance(x, str) else _canonicalize_config(x, name_indices)
            for x in value
        ]
    if not isinstance(value, dict):
        return value
    config = {key: member for key, member in value.items() if key not in IGNORED_CONFIG_KEYS}
    # A configuration that holds only a name is a dtype policy.
    if isinstance(config.get("name"), str) and len(config) > 1:
        config["name"] = name_indices.setdefault(config["name"], len(name_indices))
    return {key: _canonicalize_config(member, name_indices) for key, member in config.items()}


def _create_serialization_error(name: str, error: Exception) -> InputError:
    while cause := error.__cause__ or error.__context__:
        error = cause  # type: ignore[assignment]
    reason = str(error).strip().split(". ")[0][:300]
    return InputError(
        f"Could not load the backbone {name!r}: {reason}.\n"
        "Expected a model that keras.saving.load_model() opens in safe mode. Replace each Lambda "
        "layer by keras.ops calls; register each custom layer with "
        "keras.saving.register_keras_serializable(), and import its module first.",
        parameter="backbone",
    )
