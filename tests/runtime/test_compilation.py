import keras
import pytest
import tensorflow as tf
from tensorflow.python.framework.config import disable_op_determinism

from tfcaption.runtime.compilation import is_compiling, supports_xla


def test_nested_layer_can_decline_xla():
    layer = keras.layers.Identity()
    assert supports_xla(keras.Sequential([layer]))
    layer.supports_jit = False
    assert not supports_xla(keras.Sequential([layer]))


def test_op_determinism_disables_xla():
    assert supports_xla()
    tf.config.experimental.enable_op_determinism()
    try:
        assert not supports_xla()
    finally:
        disable_op_determinism()


@pytest.mark.parametrize("xla", [False, True])
def test_is_compiling_only_under_xla(xla):
    assert not is_compiling()
    assert (
        tf.function(lambda: tf.constant(is_compiling()), jit_compile=xla, autograph=False)() == xla
    )
