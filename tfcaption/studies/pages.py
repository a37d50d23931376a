"""The reports of several studies, as one Markdown document or as the marked part of a page."""

from collections.abc import Iterable
from pathlib import Path

from tfcaption.errors import InputError
from tfcaption.recipes import RECIPES
from tfcaption.studies.result import StudyResult
from tfcaption.utils.files import write_atomically

BEGIN_MARKER = b"<!-- From here to the end mark, experiments.tables writes. -->"
END_MARKER = b"<!-- End. -->"


def format_results(results: Iterable[StudyResult]) -> str:
    """Return the reports in the order of the papers, with each paper's main claims first."""

    def get_sort_key(result: StudyResult) -> tuple[int, bool]:
        return [*RECIPES, result.study].index(result.study), result.claims[0]["kind"] != "paper"

    return "\n\n".join(result.format_report() for result in sorted(results, key=get_sort_key))


def update_page(path: str | Path, results: Iterable[StudyResult]) -> None:
    """Replace the text between a Markdown page's two markers, and keep every other byte.

    Args:
        path: A UTF-8 page that has `BEGIN_MARKER` and, after it, `END_MARKER`, once each.
        results: The results to report there.
    """
    path = Path(path).resolve()  # Write through a symbolic link, not over it.
    content = path.read_bytes()
    before, _, remainder = content.partition(BEGIN_MARKER)
    if content.count(BEGIN_MARKER) != 1 or remainder.count(END_MARKER) != 1:
        raise InputError(
            f"{path} must have the line {BEGIN_MARKER.decode()} and then the line "
            f"{END_MARKER.decode()}, once each. Only the text between them is replaced."
        )
    after = remainder.partition(END_MARKER)[2]
    newline = "\r\n" if remainder.startswith(b"\r\n") else "\n"
    reports = f"\n\n{format_results(results)}\n\n".replace("\n", newline).encode()
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(before + BEGIN_MARKER + reports + END_MARKER + after)
