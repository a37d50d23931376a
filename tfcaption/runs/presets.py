"""The trained models that ship with the package."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tfcaption.errors import OutputExistsError

if TYPE_CHECKING:
    from tfcaption.runs.directory import RunDirectory

PRESET_NAMES = ("flickr8k-en", "flickr8k-zh")
DEFAULT_PRESET = PRESET_NAMES[0]
PRESETS_DIRECTORY = Path(__file__).parents[1] / "presets"


def write_preset(run: RunDirectory, directory: Path) -> None:
    """Write `run` to `directory` with float16 weights, and without the location of its data.

    With no split fingerprints, no data counts as a preset's own, so `evaluate` never writes to it.
    """
    preset, metadata = type(run)(directory), run.read_metadata()
    if preset.holds_run() and preset.read_metadata().data["fingerprints"]:
        raise OutputExistsError(f"{directory} holds a run, which a preset must not replace.")
    preset.write_metadata(
        replace(metadata, data={**metadata.data, "source": {}, "fingerprints": {}})
    )
    arrays = run.read_weights().items()
    preset.write_weights({k: x.astype("float16") if x.dtype == "float32" else x for k, x in arrays})
    if isinstance(backbone := run.get_backbone_source(metadata.recipe), Path):
        shutil.copy(backbone, directory)
    if (hashes := run.read_training_hashes()) is not None:
        preset.write_training_hashes(hashes)
