"""The options that all readers share."""

from dataclasses import dataclass, replace
from pathlib import Path

from tfcaption.data.dataset import UnusedOptionError
from tfcaption.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """How to read annotation files.

    Attributes:
        encoding: The encoding of text files that have no byte order mark. Defaults to UTF-8.
        image_column: The column, or dotted path in nested data, that names the image.
        caption_column: Likewise for the caption. Several are separated by commas.
        extract_images: Whether to write the images inside a shard to the cache.
    """

    encoding: str | None = None
    image_column: str | None = None
    caption_column: str | None = None
    extract_images: bool = True

    def reject_options(self, path: Path, format: str, *parameters: str) -> None:
        """Raise `UnusedOptionError` if one of `parameters`, which `format` cannot use, is set."""
        for parameter in parameters:
            if (value := getattr(self, parameter)) is not None:
                raise UnusedOptionError(
                    f"`{parameter}={value}` does not apply to the format of {path} ({format}). "
                    "Omit it.",
                    parameter=parameter,
                )

    def remove_path_prefix(self, key: str) -> ReadOptions:
        """Return the options for the value under `key`: `data.caption` becomes `caption`."""
        image_column, caption_column = (
            paths and ",".join(path.strip().removeprefix(f"{key}.") for path in paths.split(","))
            for paths in (self.image_column, self.caption_column)
        )
        return replace(self, image_column=image_column, caption_column=caption_column)

    def create_missing_field_error(self, path: Path, parameter: str, name: str) -> InputError:
        """Return the error for a JSON file of a fixed format that lacks the field `name`."""
        return UnusedOptionError(
            f"No entry of {path} has the field {name!r}. Correct or omit `{parameter}`.",
            parameter=parameter,
        )
