"""A resumable job that captions many images into a table, sidecars, or both."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path

from tfcaption.errors import InputError
from tfcaption.outputs.journal import Journal, open_journal
from tfcaption.outputs.records import Record
from tfcaption.outputs.sidecars import SidecarWriter
from tfcaption.outputs.tables import check_table_path, format_image_path, write_table
from tfcaption.utils.files import get_cache_directory
from tfcaption.utils.hashing import hash_values
from tfcaption.utils.progress import track_progress

logger = logging.getLogger(__name__)

# Given the index of the first image to caption, yields one or more records for each image from it.
type RecordGenerator = Callable[[int], Iterable[tuple[Path, Record]]]


class CaptionJob:
    """Checks its outputs when it is created, and writes them in `write_outputs`.

    Records go to a journal as they arrive, and the table appears only when it is complete.

    Args:
        paths: The images. A repeated path is captioned once.
        out: A `.csv`, `.jsonl` or `.xlsx` file.
        sidecar: Whether to write a `.txt` file beside each image.
        overwrite: Whether an existing table and existing sidecars are replaced.

    Attributes:
        paths: The images to caption. Without `out`, those whose sidecar is kept are omitted.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        *,
        out: str | Path | None = None,
        sidecar: bool = False,
        overwrite: bool = False,
    ) -> None:
        self.paths = list(dict.fromkeys(paths))
        self.out = None if out is None else Path(out)
        self.overwrite = overwrite
        self.sidecars = SidecarWriter(overwrite) if sidecar else None
        if self.out is None:
            name = hash_values(*(str(path.absolute()) for path in self.paths))
            self.journal_path = get_cache_directory() / "journals" / name
        else:
            check_table_path(self.out, len(self.paths), overwrite)
            self.journal_path = self.out.with_name(f".{self.out.name}.journal")
        if self.sidecars and (kept := set(filter(self.sidecars.is_kept, self.paths))):
            logger.info(f"Existing sidecars kept: {len(kept):,}. `overwrite=True` replaces them.")
            if self.out is None:
                self.paths = [path for path in self.paths if path not in kept]

    def write_outputs(self, generate_records: RecordGenerator, job_hash: str) -> int:
        """Caption the images that the journal lacks, and return the count of failed images.

        Args:
            generate_records: It is not called if no image is left to caption.
            job_hash: A hash of the model and the options. A journal with another is discarded.
        """
        if self.sidecars:  # A journalled image's sidecar is taken to be written.
            job_hash = hash_values(job_hash, self.overwrite)
        with open_journal(self.journal_path, job_hash) as journal:
            start = journal.restore_progress(self.paths)
            if start:
                logger.info(f"Resuming after {start:,} of {len(self.paths):,} images.")
            if start < len(self.paths):
                self._store_records(generate_records(start), journal, len(self.paths) - start)
            keys: set[str] = set()
            failed_count = 0
            for records in journal.read_records():
                keys.update(*records)
                failed_count += any("error" in record for record in records)
            if self.out is not None:
                self._write_table(self.out, journal, keys)
        return failed_count

    def _store_records(
        self, results: Iterable[tuple[Path, Record]], journal: Journal, image_count: int
    ) -> None:
        with track_progress("Captioning", image_count) as advance:
            for path, group in itertools.groupby(results, itemgetter(0)):
                records = [record for _, record in group]
                if self.sidecars:
                    self.sidecars.write_captions(path, records)
                journal.append_records(path, records)
                advance(1)

    def _write_table(self, out: Path, journal: Journal, keys: set[str]) -> None:
        def generate_rows(directory: Path) -> Iterator[Record]:
            for path, records in zip(self.paths, journal.read_records(), strict=True):
                yield from ({"image": format_image_path(path, directory)} | x for x in records)

        # The file may have been created while the job ran.
        check_table_path(out, sum(map(len, journal.read_records())), self.overwrite)
        try:
            write_table(out, generate_rows(out.parent.resolve()), keys)
        except OSError as error:
            raise InputError(
                f"Cannot write {out}: {error.strerror}. The captions are saved, and the same "
                "command writes the table from them.",
                parameter="out",
            ) from error
