"""The package's functions are named with a verb and a noun."""

import ast
from pathlib import Path

import tfcaption

KERAS_METHODS = {"build", "call", "fit"}
# The public API that the manual documents.
DOCUMENTED_NAMES = {
    *("train", "load", "report", "recipe", "change", "caption", "stream", "evaluate", "export"),
    *("score", "plot", "prepare", "start", "embed", "step", "logits", "lookup", "project"),
}


def test_under_a_tenth_of_function_names_are_one_word():
    names = [
        node.name
        for path in Path(tfcaption.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and not node.name.startswith("__")
        and node.name not in KERAS_METHODS | DOCUMENTED_NAMES
    ]
    single_words = [name for name in names if "_" not in name.strip("_")]
    assert len(single_words) < 0.1 * len(names), sorted(set(single_words))
