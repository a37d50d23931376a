"""Split a functional model into a frozen part and a part to fine-tune."""

from dataclasses import dataclass
from typing import Any

import keras

from tfcaption.errors import InputError
from tfcaption.runtime.traversal import list_layers


@dataclass(frozen=True)
class GraphNode:
    """One symbolic call of a layer or of another Keras operation."""

    operation: keras.Operation
    inputs: list[keras.KerasTensor]
    outputs: list[keras.KerasTensor]


def trace_graph(model: keras.Model) -> tuple[keras.Model, list[GraphNode]]:
    """Return a model that shares the layers of `model`, and its nodes in execution order.

    `layer.input` cannot serve instead: it belongs to the first model that called the layer.
    """
    nodes = []

    def record_call(operation: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        outputs = operation(*args, **kwargs)
        nodes.append(GraphNode(operation, _list_tensors((args, kwargs)), _list_tensors(outputs)))
        return outputs

    traced = keras.models.clone_model(model, clone_function=lambda x: x, call_function=record_call)
    return traced, nodes


def split_model(model: keras.Model, block: str, name: str) -> tuple[keras.Model, keras.Model]:
    """Return the part of `model` below `block`, which shares its layers, and a copy of the rest.

    The split is the last single-tensor boundary that has both the first layer of `block` and a
    trainable weight above it.

    Args:
        model: A functional model with one input and one output.
        block: The prefix of a layer's name, or "last" for the last numbered block.
        name: The backbone's name, for error messages.
    """
    model, nodes = trace_graph(model)
    weighted_indices = [i for i, x in enumerate(nodes) if getattr(x.operation, "weights", None)]
    if not weighted_indices:
        raise InputError(
            f"Cannot fine-tune the backbone {name!r}: it has no weights.",
            parameter="finetune_epochs",
        )
    first_index = min(_find_block(nodes, block, name), weighted_indices[-1])
    boundaries = _find_boundaries(nodes)
    index = max(index for index in boundaries if index <= first_index)
    upper = keras.Model(boundaries[index], model.output)
    trainable_copy = keras.models.clone_model(upper)
    trainable_copy.set_weights(upper.get_weights())
    for layer in list_layers(trainable_copy):
        layer.trainable = True
    lower_output = boundaries[index] if index else keras.layers.Identity()(model.input)
    # The name is part of a cache key, and generated layer names vary between processes.
    return keras.Model(model.input, lower_output, name=f"below_node_{index}"), trainable_copy


def _find_block(nodes: list[GraphNode], block: str, backbone_name: str) -> int:
    """Return the index of the first layer whose name starts with `block`."""
    names = {
        i: x.operation.name for i, x in enumerate(nodes) if isinstance(x.operation, keras.Layer)
    }
    blocks = list(dict.fromkeys(name.split("_")[0] for name in names.values()))
    if block == "last":
        numbered_blocks = [name for name in blocks if name[-1:].isdigit()]
        if not numbered_blocks:
            return len(nodes) - 1
        block = numbered_blocks[-1]
    indices = [index for index, name in names.items() if name.startswith(block)]
    if not indices:
        raise InputError(
            f"`finetune_from` must be last or a block of {backbone_name!r}: {', '.join(blocks)}. "
            f"Received: {block!r}",
            parameter="finetune_from",
        )
    return next((index for index in indices if index > 0), 0)


def _find_boundaries(nodes: list[GraphNode]) -> dict[int, keras.KerasTensor]:
    """Map each index at which `nodes[index:]` read only one earlier tensor to that tensor."""
    boundaries = {}
    live_tensors: dict[int, keras.KerasTensor] = {}
    for index, node in reversed(list(enumerate(nodes))):
        for tensor in node.outputs:
            live_tensors.pop(id(tensor), None)
        live_tensors |= {id(tensor): tensor for tensor in node.inputs}
        if len(live_tensors) == 1:
            [boundaries[index]] = live_tensors.values()
    return boundaries


def _list_tensors(structure: Any) -> list[keras.KerasTensor]:
    return [x for x in keras.tree.flatten(structure) if isinstance(x, keras.KerasTensor)]
