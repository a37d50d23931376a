import keras

from tfcaption.runtime.traversal import get_named_weights, list_layers


class NestedLayer(keras.Layer):
    def __init__(self):
        super().__init__()
        self.stack = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, use_bias=False)])
        self.heads = [{"first": keras.layers.Dense(2, use_bias=False)}]
        self.heads[0]["first"].build((2,))
        self.attention = keras.layers.MultiHeadAttention(1, 2, use_bias=False)
        self.attention.build((1, 1, 2), (1, 1, 2))


def test_list_layers_equals_keras_traversal():
    layer = NestedLayer()
    ids = [id(x) for x in list_layers(layer)]
    assert len(ids) == len(set(ids))
    assert set(ids) >= {id(x) for x in layer._flatten_layers()}


def test_weights_are_named_by_attribute_path():
    """Run directories store these names."""
    assert set(get_named_weights(NestedLayer(), "decoder")) == {
        "decoder/stack/layers/0/kernel",
        "decoder/heads/0/first/kernel",
        *(f"decoder/attention/{x}_dense/kernel" for x in ("query", "key", "value", "output")),
    }
