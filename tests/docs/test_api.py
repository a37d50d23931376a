import runpy
from pathlib import Path

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate_api.py"))


def test_api_reference_is_current():
    is_current = GENERATOR["OUTPUT_PATH"].read_text("utf-8") == GENERATOR["generate_reference"]()
    assert is_current, "docs/api.md is out of date. Run `make docs`."


def test_docstring_sections_become_markdown():
    docstring = """Add.

    Args:
        first: One value: a number,
            on two lines.
        second: Another.

    Returns:
        The sum.

    >>> add(1, 2)
    3
    """
    assert GENERATOR["format_docstring"](docstring) == (
        "Add.\n\n**Args**\n\n- `first`: One value: a number,\n  on two lines.\n"
        "- `second`: Another.\n\n**Returns**\n\nThe sum.\n\n```pycon\n>>> add(1, 2)\n3\n```"
    )
