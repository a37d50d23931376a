"""Exceptions for invalid input, as opposed to defects in tfcaption."""


class InputError(ValueError):
    """Invalid input that the caller can correct.

    Messages write a parameter in backticks, as `encoding` or `encoding=gb18030`. The command line
    replaces it with the corresponding flag, prints the message and exits with status 2.

    Args:
        message: The cause, with the expected and the received value.
        parameter: The name of the parameter whose value is invalid, if there is one.
    """

    def __init__(self, message: str, *, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter


class OutputExistsError(InputError):
    """An output path holds a file that tfcaption did not write."""


class MissingBoxesError(InputError):
    """A run that has no detector was given an image without boxes."""

    def __init__(self) -> None:
        super().__init__(
            "This run was trained on your own detector's boxes, so it needs that detector's boxes "
            "for every image. Pass them as COCO results JSON in `boxes`.",
            parameter="boxes",
        )
