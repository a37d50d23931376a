"""List the papers and their recipes."""

import argparse
import json
import textwrap

from tfcaption.recipes import RECIPES, TITLES, Recipe, recipe

NAME_WIDTH = 9
SETTINGS_WIDTH = 90


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paper", nargs="?", metavar="NAME", help="show every setting of this paper")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def execute_command(args: argparse.Namespace) -> None:
    recipes = [recipe(args.paper)] if args.paper else list(RECIPES.values())
    if args.json:
        print(json.dumps({paper_recipe.paper: vars(paper_recipe) for paper_recipe in recipes}))
        return
    defaults = {} if args.paper else vars(Recipe(backbone=""))
    for paper_recipe in recipes:
        settings = " ".join(
            f"{name}={value}"
            for name, value in vars(paper_recipe).items()
            if name != "paper" and (name, value) not in defaults.items()
        )
        wrapped = textwrap.fill(settings, SETTINGS_WIDTH, break_on_hyphens=False)
        print(f"{paper_recipe.paper:{NAME_WIDTH - 1}} {TITLES[paper_recipe.paper]}")
        print(textwrap.indent(wrapped, " " * NAME_WIDTH))
    print("\nChange a setting with --set KEY=VALUE. `tfcaption papers NAME` lists them all.")
    print("min_count, max_words, epochs and patience are derived from the data when they are 0.")
