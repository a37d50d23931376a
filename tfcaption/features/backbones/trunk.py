"""Reduce an arbitrary Keras image model to a flat graph that ends at its last feature map."""

import math
from typing import Any

import keras

from tfcaption.errors import InputError
from tfcaption.features.backbones.folding import fold_batch_norms
from tfcaption.features.backbones.splitting import trace_graph

DEFAULT_SIZE = 224  # For a model that accepts any input size.


def get_input_size(model: keras.Model, name: str) -> int:
    """Return the side of the square RGB input of `model`, the backbone called `name`."""
    if inputs := getattr(model, "inputs", None):
        shapes = [tuple(x.shape) for x in inputs]
    else:
        shapes = [tuple((model.get_build_config() or {}).get("input_shape", (None, None, None, 3)))]
    match shapes:
        case [(_, height, width, 3)] if height == width:
            return height or DEFAULT_SIZE
    raise InputError(
        f"The backbone {name!r} must have one square RGB input, of shape (batch_size, size, size, "
        f"3). For another shape, start it with a Resizing layer. Received: {shapes}",
        parameter="backbone",
    )


def extract_trunk(model: keras.Model, name: str, size: int) -> keras.Model:
    """Return the layers of `model` up to its last feature map, with batch normalization folded.

    Nested models are inlined, so that fine-tuning can start at any of their blocks. `model` must
    not be used afterwards: its layers may be renamed.

    Args:
        model: A built model with one image input.
        name: The backbone's name, for error messages.
        size: The side of the result's input, in pixels.
    """
    pixels = keras.Input((size, size, 3))
    flat_model = keras.Model(pixels, model(pixels))
    if len(flat_model.outputs) != 1:
        raise InputError(
            f"The backbone {name!r} must have one output. Received: {len(flat_model.outputs)}",
            parameter="backbone",
        )
    while any(map(_is_graph_model, flat_model.layers)):
        flat_model = _inline_models(flat_model)
    flat_model, nodes = trace_graph(flat_model)
    feature_maps = [x for node in nodes for x in node.outputs if _is_feature_map(x)]
    if not feature_maps:
        raise InputError(
            f"The backbone {name!r} must compute a feature map (batch_size, rows, columns, "
            "channels) or tokens (batch_size, count, channels), of a static shape. "
            f"Received an output of shape {flat_model.outputs[0].shape}",
            parameter="backbone",
        )
    trunk = keras.Model(flat_model.input, feature_maps[-1])
    return fold_batch_norms(trunk)


def _is_feature_map(tensor: keras.KerasTensor) -> bool:
    shape = tensor.shape[1:]
    return len(shape) in (2, 3) and None not in shape and math.prod(shape[:-1]) > 1


def _is_graph_model(layer: keras.Operation) -> bool:
    return isinstance(layer, keras.Model) and bool(getattr(layer, "outputs", None))


def _inline_models(model: keras.Model) -> keras.Model:
    """Replace each directly nested functional or sequential model by its operations."""
    operations = {operation.name: operation for operation in model.operations}

    def call_inline(operation: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        if not _is_graph_model(operation):
            return operation(*args, **kwargs)
        outputs = (
            operation.outputs[0] if isinstance(operation, keras.Sequential) else operation.output
        )
        function = keras.Function(operation.inputs, outputs)
        for member in function.operations:
            while operations.setdefault(member.name, member) is not member:
                member.name += "_nested"
        return function.call(keras.tree.flatten(args[0]))

    return keras.models.clone_model(model, clone_function=lambda x: x, call_function=call_inline)
