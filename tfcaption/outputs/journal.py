"""The journal of a captioning job: an append-only file from which the job resumes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import filelock

from tfcaption.errors import InputError
from tfcaption.outputs.records import Record
from tfcaption.utils.hashing import hash_values


class Journal:
    """One line of JSON for each finished image, in the job's order.

    A line holds the image's records and a key: a hash of the job, and of the image's path, size and
    modification time. So a line is never reused for another model, other options or a changed
    image.

    Args:
        file: The journal, open for reading and appending.
        job_hash: A hash of everything but the images that determines the records.
    """

    def __init__(self, file: BinaryIO, job_hash: str) -> None:
        self.file = file
        self.job_hash = job_hash

    def restore_progress(self, paths: Sequence[Path]) -> int:
        """Truncate the journal at its first invalid line, and return the count of valid lines."""
        self.file.seek(0)
        valid_count = valid_bytes = 0
        for path, line in zip(paths, self.file, strict=False):
            if _parse_key(line) != self._compute_key(path):
                break
            valid_count += 1
            valid_bytes += len(line)
        self.file.truncate(valid_bytes)
        return valid_count

    def append_records(self, path: Path, records: Sequence[Record]) -> None:
        """Store the records of the next image. They survive if the process is killed."""
        entry = {"key": self._compute_key(path), "records": records}
        self.file.write(json.dumps(entry).encode() + b"\n")
        self.file.flush()

    def read_records(self) -> Iterator[list[Record]]:
        """Yield the records of each image."""
        self.file.seek(0)
        return (json.loads(line)["records"] for line in self.file)

    def _compute_key(self, path: Path) -> str:
        try:
            status = path.stat()
        except OSError:
            return hash_values(self.job_hash, str(path))
        return hash_values(self.job_hash, str(path), status.st_size, status.st_mtime_ns)


@contextmanager
def open_journal(path: Path, job_hash: str) -> Iterator[Journal]:
    """Open or create the journal at `path`, under a lock. It is deleted if the job completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = path.with_name(f"{path.name}.lock")
    lock = filelock.FileLock(lock_path, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another process is writing these captions (lock: {lock_path})."
        ) from None
    try:
        with path.open("a+b") as file:
            yield Journal(file, job_hash)
        path.unlink()
    finally:
        if path.exists() and not path.stat().st_size:
            path.unlink()
        lock.release()
        lock_path.unlink(missing_ok=True)


def _parse_key(line: bytes) -> str | None:
    """Return the key of a line, or `None` if the line was only partly written."""
    try:
        return json.loads(line)["key"] if line.endswith(b"\n") else None
    except ValueError:
        return None
