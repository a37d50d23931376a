import os
import subprocess
import sys

import pytest

from tfcaption.models.source import hash_class_source, list_constructor_arguments

SOURCE = """
import functools

RATE = 0.25
SIZES = ((1, 2), 3)

def scale_values(x, factor=2):
    return x * factor * RATE

@functools.cache
def count_units():
    return 64

shift_values = functools.partial(max, 10)

class Base:
    def prepare(self, x):
        return x + 1

class Custom(Base):
    units = 8

    def step(self, x, name):
        if name in {"first", "second", "third"}:
            return [value[:3] for value in super().prepare(x)]
        return scale_values(x) + count_units() + shift_values(SIZES)
"""


def hash_source(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return hash_class_source(namespace["Custom"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(x) + count", "(x) - count"),
        ("x * factor", "x / factor"),
        ("factor=2", "factor=3"),
        ("0.25", "0.5"),
        ("((1, 2), 3)", "(1, (2, 3))"),
        ("return 64", "return 32"),
        ("max, 10", "max, 20"),
        ("x + 1", "x + 2"),
        ("units = 8", "units = 9"),
        ("[:3]", "[:4]"),
        ('"third"', '"fourth"'),
    ],
)
def test_edited_code_changes_hash(old, new):
    assert hash_source(SOURCE.replace(old, new)) != hash_source(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("class Custom", "# A comment.\n\n\nclass Custom"),
        ("    units = 8", '    """A docstring."""\n    units = 8'),
        ("        if name", '        """A docstring."""\n        # A comment.\n        if name'),
        ("RATE = 0.25", "RATE = 0.25\nUNUSED = 1"),
    ],
)
def test_comments_docstrings_and_unused_code_do_not_change_hash(old, new):
    assert old in SOURCE
    assert hash_source(SOURCE.replace(old, new)) == hash_source(SOURCE)


def test_hash_is_equal_in_new_process_without_tensorflow():
    script = SOURCE + (
        "\nimport sys\nfrom tfcaption.models.source import hash_class_source\n"
        "print(hash_class_source(Custom), 'tensorflow' in sys.modules)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "123"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == [hash_source(SOURCE), "False"]


def test_using_keras_layer_does_not_change_hash():
    import keras

    class Custom(keras.Layer):
        def call(self, x):
            return x + 1

    checksum = hash_class_source(Custom)
    Custom()(keras.ops.ones(2))
    assert hash_class_source(Custom) == checksum


def test_constructor_arguments_follow_kwargs_to_bases():
    class Base:
        def __init__(self, units): ...

    class Forwarding(Base):
        def __init__(self, depth, *, heads, **kwargs): ...

    class Closed(Forwarding):
        def __init__(self, width): ...

    assert list_constructor_arguments(Forwarding) == {"depth", "heads", "units"}
    assert list_constructor_arguments(Closed) == {"width"}
