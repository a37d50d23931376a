"""Generate docs/api.md from the docstrings of the public names. Run it with `make docs`."""

import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path

MODULES = (
    *("tfcaption", "tfcaption.layers", "tfcaption.papers", "tfcaption.studies"),
    *("tfcaption.plots", "tfcaption.data", "tfcaption.evaluation"),
)
OUTPUT_PATH = Path(__file__).with_name("api.md")
SIGNATURE_WIDTH = 80
MAX_DEFAULT_LENGTH = 50
# Keras documents these methods.
KERAS_METHODS = {"build", "compute_mask", "compute_output_shape", "from_config", "get_config"}
LIST_SECTIONS = {"Args", "Attributes", "Call arguments", "Raises"}
SECTION_PATTERN = re.compile(r"^([A-Z][a-z]+(?: [a-z]+)?):\n((?:(?: {4}.*)?(?:\n|\Z))+)", re.M)
ITEM_PATTERN = re.compile(r"^([\w*., ]+):\s", re.M)
DOCTEST_PATTERN = re.compile(r"^>>> .*(?:\n.+)*", re.M)


def format_docstring(docstring: str | None) -> str:
    """Convert a Google-style docstring to Markdown."""

    def format_section(match: re.Match[str]) -> str:
        title, body = match[1], textwrap.dedent(match[2]).strip()
        if title in LIST_SECTIONS:
            body = ITEM_PATTERN.sub(r"- `\1`: ", body).replace("\n    ", "\n  ")
        return f"**{title}**\n\n{body}\n\n"

    text = SECTION_PATTERN.sub(format_section, inspect.cleandoc(docstring or ""))
    return DOCTEST_PATTERN.sub(r"```pycon\n\g<0>\n```", text).strip()


def format_signature(name: str, function: object) -> str:
    """Return a code block with the signature of a function or a constructor."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        x.replace(default=...) if len(repr(x.default)) > MAX_DEFAULT_LENGTH else x
        for x in signature.parameters.values()
        if x.name not in ("self", "cls")
    ]
    signature = signature.replace(parameters=parameters)
    if name[0].isupper():
        signature = signature.replace(return_annotation=signature.empty)
    text = signature.format(max_width=SIGNATURE_WIDTH - len(name), quote_annotation_strings=False)
    return f"```text\n{name}{text.replace('Ellipsis', '...')}\n```"


def describe_class(name: str, cls: type) -> Iterator[str]:
    """Yield the paragraphs of a class, and of the documented members that it defines."""
    if inspect.isfunction(cls.__init__):
        yield format_signature(name, cls.__init__)
    yield format_docstring(cls.__doc__)
    for member_name, member in vars(cls).items():
        is_property = isinstance(member, property | cached_property)
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        is_public = not member_name.startswith("_") and member_name not in KERAS_METHODS
        if is_public and (is_property or is_method) and member.__doc__:
            yield f"#### `{name}.{member_name}`"
            if is_method:
                yield format_signature(member_name, getattr(cls, member_name))
            yield format_docstring(member.__doc__)


def generate_reference() -> str:
    """Return the content of docs/api.md. A name is described where it is first exported."""
    paragraphs = [
        "# API reference",
        "Generated from the docstrings by `make docs`.",
        " · ".join(f"[`{name}`](#{name.replace('.', '')})" for name in MODULES),
    ]
    described = set()
    for module in map(import_module, MODULES):
        paragraphs += [f"## `{module.__name__}`", format_docstring(module.__doc__)]
        other_names = []
        for name in module.__all__:
            value = getattr(module, name)
            has_docstring = inspect.isclass(value) or inspect.isroutine(value)
            if not has_docstring or value in described:
                other_names.append(f"`{name}`")
                continue
            described.add(value)
            paragraphs.append(f"### `{module.__name__}.{name}`")
            if inspect.isclass(value):
                paragraphs += describe_class(name, value)
            else:
                paragraphs += [format_signature(name, value), format_docstring(value.__doc__)]
        if other_names:
            paragraphs += [f"### Other names in `{module.__name__}`", ", ".join(other_names)]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference(), encoding="utf-8")
