"""Stable names for the sublayers and variables of a Keras layer.

`Variable.path` contains counters that depend on what else the process has created, so it cannot be
a storage key. Like Keras's own saving, these functions name an object by its attribute path.
"""

from collections.abc import Iterator

import keras


def list_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Return `layer` and all of its nested layers, each once."""
    layers: dict[int, keras.Layer] = {}

    def collect_layers(value: object) -> None:
        if isinstance(value, list | tuple | dict):
            for member in value.values() if isinstance(value, dict) else value:
                collect_layers(member)
        elif isinstance(value, keras.Layer) and id(value) not in layers:
            layers[id(value)] = value
            collect_layers(vars(value))  # Private attributes too, as in `MultiHeadAttention`.

    collect_layers(layer)
    return list(layers.values())


def get_named_weights(layer: keras.Layer, prefix: str) -> dict[str, keras.Variable]:
    """Return `layer.weights`, keyed by `prefix/attribute/.../attribute`."""
    names = {id(member): path for path, member in _walk_attributes(layer, prefix, set())}
    return {names[id(weight)]: weight for weight in layer.weights}


def _walk_attributes(value: object, path: str, visited: set[int]) -> Iterator[tuple[str, object]]:
    if isinstance(value, list | tuple | dict):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk_attributes(member, f"{path}/{key}", visited)
    elif isinstance(value, keras.Layer | keras.Variable) and id(value) not in visited:
        visited.add(id(value))
        yield path, value
        if isinstance(value, keras.Layer):
            for name, member in _list_members(value):
                yield from _walk_attributes(member, f"{path}/{name}", visited)


def _list_members(layer: keras.Layer) -> Iterator[tuple[str, object]]:
    """Yield attributes first, and then Keras's lists, which cover whatever has no attribute."""
    for name, member in vars(layer).items():
        # `Dense` keeps its kernel in a private attribute, and `MultiHeadAttention` its layers.
        is_sublayer = isinstance(member, keras.Layer) and not isinstance(layer, keras.Sequential)
        if not name.startswith("_") or is_sublayer or isinstance(member, keras.Variable):
            yield name.lstrip("_"), member
    if isinstance(layer, keras.Model):
        yield "layers", layer.layers
    yield "weights", layer.weights
