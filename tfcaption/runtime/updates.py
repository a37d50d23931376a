"""The variable updates that a `keras.StatelessScope` has recorded."""

from collections.abc import Iterable

import keras

from tfcaption.errors import InputError


def check_updates_are_tracked(
    scope: keras.StatelessScope, variables: Iterable[keras.Variable]
) -> None:
    """Raise `InputError` if `scope` holds an update that no one would apply."""
    if scope.state_mapping.keys() - set(map(id, variables)):
        raise InputError(
            "The decoder updates a variable that it does not own, and training would discard the "
            "update. If it calls `keras.random`, create a `keras.random.SeedGenerator` in its "
            "`__init__`, and pass that as the seed.",
            parameter="decoder",
        )
