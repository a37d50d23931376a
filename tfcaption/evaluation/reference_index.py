"""Matching of the image names in a results file to reference records."""

import re
from collections.abc import Collection, Iterable, Sequence

from tfcaption.data.image_files import is_image_name, strip_image_suffix
from tfcaption.data.image_index import PathIndex, list_name_variants, parse_coco_number
from tfcaption.data.records import Record
from tfcaption.errors import InputError
from tfcaption.evaluation.matching import format_ids

type Matches = Sequence[Record]

# What a number in a results file may denote.
ID, COCOID, IMGID, FILE_NUMBER = "id", "cocoid", "imgid", "the number in the file name"

_NUMBER = re.compile(r"(\d+)(?:[.,]0+)?")  # A spreadsheet may write 42 as 42.0.


class ReferenceMatcher:
    """Finds the record that each name in a results file refers to.

    A number could be an id, a `cocoid`, an `imgid` or the number in a file name. One of these
    schemes is selected for the whole file, so that no number is matched to a neighbouring image.

    Args:
        records: The references.
        names: All image names of the results file.
        split: The split whose records take precedence if a name matches several.

    Attributes:
        scheme: The selected scheme; `None` if no name is a number.

    Raises:
        InputError: If two schemes fit equally well and match different images.
    """

    def __init__(self, records: list[Record], names: Iterable[str], split: str | None) -> None:
        self._records = records
        self._indexes = [_RecordIndex(records)]
        if split:
            self._indexes.insert(0, _RecordIndex([r for r in records if r.split == split]))
        numbers = [name for name in dict.fromkeys(names) if _NUMBER.fullmatch(name)]
        self.scheme = self._select_scheme(numbers) if numbers else None

    def find_record(self, name: str) -> Record | None:
        """Return the one record for `name`, or `None`. Raise `InputError` if several match."""
        matches = self._find_matches(name, self.scheme)
        if len(matches) > 1:
            raise InputError(
                f"The prediction for {name!r} could be for any of "
                f"{format_ids([record.file_name for record in matches])}. "
                "Give the full path in the results, or set `split`."
            )
        return matches[0] if matches else None

    def _find_matches(self, name: str, scheme: str | None) -> Matches:
        for index in self._indexes:
            if scheme and _NUMBER.fullmatch(name):
                matches = index.find_number(name, scheme)
            else:
                matches = index.find_name(name)
            if matches:
                return matches
        return ()

    def _select_scheme(self, numbers: list[str]) -> str:
        """Prefer the most matches, then the references' own id, then matches within one split."""
        matched = {
            scheme: {n: found[0] for n in numbers if (found := self._find_matches(n, scheme))}
            for scheme in (ID, COCOID, IMGID, FILE_NUMBER)
        }
        ranks = {
            scheme: (len(records), scheme in (ID, COCOID), self._rank_split_fit(records.values()))
            for scheme, records in matched.items()
        }
        best, *rivals = (scheme for scheme in ranks if ranks[scheme] == max(ranks.values()))
        for rival in rivals:
            for number, record in matched[best].items():
                if (other := matched[rival].get(number, record)) is not record:
                    raise InputError(
                        f"The ids in the results are ambiguous: {number} is {record.file_name} by "
                        f"{best}, and {other.file_name} by {rival}. Use file names with their "
                        "suffix in the results."
                    )
        return best

    def _rank_split_fit(self, records: Collection[Record]) -> int:
        """Return 2 if `records` are exactly one split, 1 if they are within one, else 0."""
        splits = {record.split for record in records}
        if len(splits) != 1:
            return 0
        return 2 if len(records) == sum(record.split in splits for record in self._records) else 1


class _RecordIndex:
    def __init__(self, records: list[Record]) -> None:
        self._by_key: dict[tuple[str, str], list[Record]] = {}
        self._by_number: dict[tuple[str, str], list[Record]] = {}
        for record in records:
            stem = strip_image_suffix(record.file_name).rpartition("/")[2]
            keys = {
                ID: str(record.id) if record.id != record.file_name else None,
                FILE_NUMBER: stem,
                **record.other_ids,
            }
            for scheme, key in keys.items():
                if key:
                    self._by_key.setdefault((scheme, key), []).append(record)
                    if number := parse_coco_number(key):
                        self._by_number.setdefault((scheme, number), []).append(record)
        self._by_file_name: dict[str, list[Record]] = {}
        for record in records:
            self._by_file_name.setdefault(record.file_name, []).append(record)
        self._paths = PathIndex(
            (name, record) for record in records for name in list_name_variants(record.file_name)
        )

    def find_number(self, name: str, scheme: str) -> Matches:
        """Match a number as written, else by its value: 0042 and 42.0 are 42."""
        number = parse_coco_number(re.split("[.,]", name)[0]) or name
        return self._by_key.get((scheme, name)) or self._by_number.get((scheme, number), ())

    def find_name(self, name: str) -> Matches:
        """Match an id, a path with or without its suffix, or a COCO file name to a bare number."""
        matches = (
            self._by_key.get((ID, name))
            or self._by_file_name.get(name)
            or self._paths.find(name)
            or self._paths.find(strip_image_suffix(name))
        )
        if matches or not (number := parse_coco_number(name)):
            return matches
        matches = self._by_number.get((FILE_NUMBER, number), ())
        return matches if len(matches) == 1 and not is_image_name(matches[0].file_name) else ()
