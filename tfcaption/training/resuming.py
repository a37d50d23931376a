"""Whether a run directory holds the run that a call describes."""

from tfcaption.errors import InputError
from tfcaption.runs.directory import CHECKPOINT, WEIGHTS, RunDirectory
from tfcaption.runs.metadata import RunMetadata


class ResumeError(InputError):
    """The output directory holds another run."""

    def __init__(self, run: RunDirectory, reason: str) -> None:
        super().__init__(
            f"{run.path} holds a run that this call cannot resume: {reason}. Nothing was changed. "
            f"Change `out`, and add `init={run.path}` to start from its weights.",
            parameter="out",
        )


def read_started_run(run: RunDirectory) -> RunMetadata | None:
    """Return the metadata of the run in the directory, if it has any trained weights."""
    has_weights = run.holds_run() and (run.has_file(CHECKPOINT) or run.has_file(WEIGHTS))
    return run.read_metadata() if has_weights else None


def check_resumable(run: RunDirectory, stored: RunMetadata, expected: RunMetadata) -> None:
    """Raise `ResumeError` unless the stored run is the expected one."""
    old, new = vars(stored.recipe), vars(expected.recipe)
    changes = [f"{k} was {old.get(k)!r}, not {x!r}" for k, x in new.items() if old.get(k) != x]
    fingerprints = [
        [x.data["fingerprints"].get(k) for k in ("train", "val", "sentences")]
        for x in (stored, expected)
    ]
    if old["paper"] != new["paper"]:
        raise ResumeError(run, changes[0])
    if fingerprints[0] != fingerprints[1]:
        raise ResumeError(run, "its data was different")
    if changes:
        raise ResumeError(run, "; ".join(changes))
    if stored.tokenizer != expected.tokenizer:
        raise ResumeError(
            run, f"its `language`, {stored.tokenizer.language}, or its dictionary was different"
        )
    if (stored.decoder, stored.init) != (expected.decoder, expected.init):
        raise ResumeError(run, "it had another `decoder` or `init`")
    # Format 1 has no checksum. Its unfinished runs resume, but none is passed off as finished.
    if stored.decoder_checksum != expected.decoder_checksum:
        if stored.decoder_checksum:
            raise ResumeError(run, f"the code of {stored.decoder} has changed")
        if run.is_finished():
            raise ResumeError(
                run, f"it is finished, and did not record the code of {stored.decoder}"
            )
    if not run.has_file(CHECKPOINT) and run.read_history():
        raise ResumeError(run, f"its {CHECKPOINT} is missing")
