"""What a decoder class asks for, and a checksum of its code."""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from enum import Enum
from functools import partial
from pathlib import Path
from types import CodeType, EllipsisType, FunctionType, ModuleType, NoneType

CONSTANT_TYPES = (int, float, complex, str, bytes, slice, range, Enum, NoneType, EllipsisType)
LIBRARY_PACKAGES = {"tfcaption", "keras", "keras_hub", "tensorflow", *sys.stdlib_module_names}


def list_constructor_arguments(cls: type) -> set[str]:
    """Return the named arguments of `cls`, with those that `**kwargs` passes to its bases."""
    names: set[str] = set()
    for base in cls.__mro__:
        if base.__module__.partition(".")[0] == "keras":
            break
        if "__init__" in vars(base):
            spec = inspect.getfullargspec(vars(base)["__init__"])
            names.update(spec.args[1:], spec.kwonlyargs)
            if spec.varkw is None:
                break
    return names


def hash_class_source(cls: type) -> str:
    """Return a checksum that changes when the code of `cls` does.

    It covers the class, its bases, and the functions, classes and immutable constants that they
    refer to, other than those of other installed libraries. It reads bytecode, so it works for a
    class defined in a notebook, and ignores comments, docstrings and line numbers.
    """
    description = "\n".join(_CodeDescriber(cls).describe_value(cls))
    return hashlib.sha256(description.encode()).hexdigest()[:16]


class _CodeDescriber:
    def __init__(self, root: type) -> None:
        self.root_package = root.__module__.partition(".")[0]
        self.visited: set[int] = set()

    def describe_value(self, value: object) -> Iterator[str]:
        if isinstance(value, staticmethod | classmethod):
            value = value.__func__
        elif isinstance(value, property):
            value = value.fget
        elif isinstance(value, partial):
            value = (value.func, value.args, tuple(value.keywords.items()))
        if callable(value):  # Look through decorators, such as `tf.function`.
            value = inspect.unwrap(value)
        if isinstance(value, CONSTANT_TYPES):
            yield repr(value)
        elif isinstance(value, tuple):
            yield f"tuple of {len(value)}"
            for item in value:
                yield from self.describe_value(item)
        elif isinstance(value, frozenset):
            yield from sorted("".join(self.describe_value(item)) for item in value)
        elif isinstance(value, type | FunctionType) and id(value) not in self.visited:
            self.visited.add(id(value))
            if self.is_library(value.__module__ or ""):
                yield value.__qualname__
            elif isinstance(value, type):
                yield from self.describe_class(value)
            else:
                yield from self.describe_function(value)

    def describe_class(self, cls: type) -> Iterator[str]:
        yield from self.describe_value(cls.__bases__)
        for name, member in vars(cls).items():
            if not name.startswith("__") or name in ("__init__", "__call__"):
                yield from self.describe_value((name, member))

    def describe_function(self, function: FunctionType) -> Iterator[str]:
        closure = inspect.getclosurevars(function).nonlocals
        named_values = tuple((closure | (function.__kwdefaults__ or {})).items())  # type: ignore[operator]
        yield from self.describe_value((function.__defaults__, named_values))
        yield from self.describe_code(function.__code__, function.__globals__)

    def describe_code(self, code: CodeType, namespace: dict) -> Iterator[str]:
        for instruction in dis.get_instructions(code):
            yield instruction.opname
            yield from self.describe_value(instruction.argval)
            if isinstance(instruction.argval, CodeType):
                yield from self.describe_code(instruction.argval, namespace)
            elif instruction.opname == "LOAD_GLOBAL":
                value = namespace.get(instruction.argval)
                if isinstance(value, ModuleType) and not self.is_library(value.__name__):
                    value = tuple(map(vars(value).get, code.co_names))
                yield from self.describe_value(value)

    def is_library(self, module_name: str) -> bool:
        package = module_name.partition(".")[0]
        path = Path(getattr(sys.modules.get(module_name), "__file__", None) or "")
        is_installed = "site-packages" in path.parts and package != self.root_package
        return package in LIBRARY_PACKAGES or is_installed
