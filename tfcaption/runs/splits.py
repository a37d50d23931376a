"""The splits of a dataset as they apply to a run: for resuming it, and for scoring it."""

from tfcaption.data import Dataset, load_dataset
from tfcaption.errors import InputError
from tfcaption.runs.directory import RunDirectory
from tfcaption.runs.metadata import RunMetadata

WHOLE = "all"


def restore_splits(run: RunDirectory, data: Dataset) -> Dataset:
    """Return `data` in the run's recorded splits if it is the run's own data, else unchanged.

    Loading the same source can give other splits after images were re-saved or added.
    """
    metadata = run.read_metadata()
    is_unchanged = all(metadata.has_split(data, split) for split in ("train", "val"))
    if is_unchanged or not data.source or not metadata.data["fingerprints"]:
        return data
    restored = run.load_dataset(**data.source)
    if restored.splits == data.splits or not _is_own_data(metadata, restored):
        return data
    # `dataclasses.replace` keeps `source`, and reloading would discard the caller's edits.
    return restored if load_dataset(**data.source, strict=False).splits == data.splits else data


def select_evaluation_data(
    run: RunDirectory, data: Dataset | None, split: str | None
) -> tuple[Dataset, str]:
    """Return the data and the name of the split to score.

    The run's own data is scored in the run's splits, and data with its own splits in those. Any
    other data is scored whole: the name is then `WHOLE`, and all its images are in "test".
    """
    if split not in (None, "val", "test"):
        raise InputError(f"`split` must be val or test. Received: {split!r}", parameter="split")
    data = run.load_dataset() if data is None else restore_splits(run, data)
    if data.has_own_splits or _is_own_data(run.read_metadata(), data):
        return data, split or "val"
    if limit := data.source.get("limit"):  # It counts the whole, not each discarded split.
        options = {name: value for name, value in data.source.items() if name != "limit"}
        data = load_dataset(**options, strict=False)
    return data.merge_splits("test").limit(limit), WHOLE


def _is_own_data(metadata: RunMetadata, data: Dataset) -> bool:
    """Return whether `data` is at the location of the run's data, or is a moved copy of it."""
    source = metadata.data["source"].get("source")
    has_same_source = source is not None and source == data.source.get("source")
    return has_same_source or any(metadata.has_split(data, split) for split in ("train", "val"))
