"""Fold batch normalization into the preceding convolution."""

from collections import Counter
from typing import Any

import keras
import numpy as np

from tfcaption.features.backbones.splitting import GraphNode, trace_graph


def fold_batch_norms(model: keras.Model) -> keras.Model:
    """Return a model with the inference outputs of `model` and fewer passes over memory.

    Layers that are not folded are shared with `model`. Fine-tuning the result leaves the batch
    statistics frozen, as small batches require.
    """
    if not any(isinstance(layer, keras.layers.BatchNormalization) for layer in model.layers):
        return model
    _, nodes = trace_graph(model)
    reader_counts = Counter(id(tensor) for node in nodes for tensor in node.inputs)
    call_counts = Counter(node.operation.name for node in nodes)
    nodes = [node for node in nodes if call_counts[node.operation.name] == 1]
    producers = {id(node.outputs[0]): node for node in nodes if _is_linear_convolution(node)}
    replacements = {}
    folded_names = set()
    for node in filter(_is_channel_normalization, nodes):
        input_id = id(node.inputs[0])
        if input_id in producers and reader_counts[input_id] == 1:
            producer = producers[input_id]
            replacements[producer.operation.name] = _fold_convolution(producer, node.operation)
            folded_names.add(node.operation.name)

    def call_layer(layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        if layer.name in folded_names:
            return args[0]
        return replacements.get(layer.name, layer)(*args, **kwargs)

    return keras.models.clone_model(model, clone_function=lambda x: x, call_function=call_layer)


def _is_linear_convolution(node: GraphNode) -> bool:
    layer = node.operation
    return type(layer) is keras.layers.Conv2D and layer.activation is keras.activations.linear


def _is_channel_normalization(node: GraphNode) -> bool:
    return type(node.operation) is keras.layers.BatchNormalization and node.operation.axis in (
        -1,
        3,
    )


def _fold_convolution(node: GraphNode, norm: keras.layers.BatchNormalization) -> keras.Layer:
    def get_value(weight: keras.Variable | None, default: float) -> Any:
        return default if weight is None else weight.numpy()

    convolution = node.operation
    scale = get_value(norm.gamma, 1) / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    centered_bias = get_value(convolution.bias, 0) - norm.moving_mean.numpy()
    bias = get_value(norm.beta, 0) + centered_bias * scale
    config = convolution.get_config() | {"use_bias": True, "kernel_initializer": "zeros"}
    layer = keras.layers.Conv2D.from_config(config)
    layer.build(node.inputs[0].shape)
    layer.set_weights([convolution.kernel.numpy() * scale, bias])
    return layer
