from dataclasses import dataclass
from pathlib import Path

import pytest

from tfcaption.errors import InputError
from tfcaption.recipes import RECIPES, get_base_paper, recipe


def test_strings_and_paths_are_parsed():
    changed = recipe("ECA", epochs="3", dropout="0.5", eca="False", dictionary=Path("words.txt"))
    assert (changed.epochs, changed.dropout, changed.eca) == (3, 0.5, False)
    assert changed.dictionary == "words.txt"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("epochs", "3.5", "an integer. Received: '3.5'"),
        ("epochs", True, "an integer"),
        ("dropout", "nan", "from 0 to 0.95"),
        ("schedule", "linear", "one of cosine, constant, halved"),
        ("beam", 65, "from 1 to 64"),
        ("epoch", 1, "Did you mean 'epochs'"),
    ],
)
def test_invalid_setting_is_refused(name, value, message):
    with pytest.raises(InputError, match=message) as error:
        recipe("best", **{name: value})
    assert error.value.parameter == name


def test_subclass_keeps_its_base_paper():
    @dataclass(frozen=True)
    class VariantRecipe(type(RECIPES["eca"])):
        paper: str = "variant"

    assert get_base_paper(VariantRecipe()) == "eca"
