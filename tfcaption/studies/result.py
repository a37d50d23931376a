"""The result of a study, and its JSON file."""

import json
import logging
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfcaption.errors import InputError
from tfcaption.evaluation import intervals
from tfcaption.evaluation.metrics import METRIC_LABELS
from tfcaption.runs.comparison import HEADLINE_METRICS
from tfcaption.studies import tables
from tfcaption.studies.score_cache import Measurement
from tfcaption.studies.study import Check, check_choice
from tfcaption.utils.files import OUTPUT_MARKER, check_output_path, write_output

logger = logging.getLogger(__name__)

SIGNIFICANT_DIGITS = 5


@dataclass(frozen=True, repr=False)
class StudyResult:
    """What `StudyRunner.run` returns. A notebook displays it as the Markdown report.

    Attributes:
        study: The study's name.
        title: The study's title.
        data: The dataset's name.
        language: The dataset's language.
        split: The split that was scored.
        images: The number of images in each split.
        backbone: The systems' backbones.
        changes: The settings and options that differ from the study as declared.
        notes: The study's and the dataset's notes.
        systems: For each system or baseline and each protocol: its `name`, `protocol` and `runs`;
            the means over seeds of its `figures` and of their `intervals`; and their standard
            deviations as `spread`. Scores are on pycocoevalcap's scale.
        claims: For each claim: its `method` and `baseline`, the `differences` between their means,
            the difference `by_seed`, and the `verdict`.
        published: The fields of each `PublishedResult`.
        timed_out: Whether `minutes` ended the study before all its runs were trained.
    """

    study: str
    title: str
    data: str
    language: str
    split: str
    images: dict[str, int]
    backbone: str
    changes: dict[str, Any]
    notes: list[str]
    systems: list[dict[str, Any]]
    claims: list[dict[str, Any]]
    published: list[dict[str, Any]]
    timed_out: bool = False

    def __repr__(self) -> str:
        verdicts = (f"{x['method']} > {x['baseline']}: {x['verdict']}" for x in self.claims)
        return f"<StudyResult: {'; '.join(verdicts)}>"

    def _repr_markdown_(self) -> str:
        return self.format_report()

    def format_systems(
        self, format: str = "markdown", *, protocol: str = "own", intervals: bool = False
    ) -> str:
        """Return a table of each system's scores ×100, as mean ± standard deviation over seeds.

        Args:
            format: "markdown", "latex" (for the `booktabs` package) or "csv".
            protocol: The references: "own" or "similar".
            intervals: Whether to add the 95% intervals of BLEU-4 and CIDEr-D.
        """
        check_choice("protocol", protocol, sorted({x["protocol"] for x in self.systems}))
        systems = [system for system in self.systems if system["protocol"] == protocol]
        return tables.format_systems(systems, METRIC_LABELS, format, intervals)

    def format_claims(self, format: str = "markdown") -> str:
        """Return a table of each claim's differences ×100, their 95% intervals and its verdict.

        Args:
            format: "markdown", "latex" (for the `booktabs` package) or "csv".
        """
        return tables.format_claims(self.claims, format)

    def format_report(self) -> str:
        """Return a Markdown section with the claims, scores, checks and published results."""
        return tables.format_report(self)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a results file that `save` wrote."""
        try:
            fields = dict(json.loads(Path(path).read_bytes()))
            fields.pop(OUTPUT_MARKER, None)
            result = cls(**fields)
            result.format_report()  # Validates the nested entries.
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"Cannot read the study results in {path}: {error}") from error
        return result

    def save(self, path: str | Path) -> bool:
        """Write the result as JSON, and return whether it was written.

        A file that tfcaption did not write is refused. A result that timed out does not replace
        a file that has more seeds for any claim, or more runs for any system.
        """
        path = Path(path)
        check_output_path(path, "path")
        if self.timed_out and path.exists() and self._has_fewer_runs(self.load(path)):
            logger.warning(f"Kept {path}, which covers runs that are missing from this result.")
            return False
        content = json.loads(
            json.dumps({OUTPUT_MARKER: True} | asdict(self), default=str),
            parse_float=lambda text: float(f"{float(text):.{SIGNIFICANT_DIGITS}g}"),
        )
        with write_output(path, "path") as temporary_path:
            text = json.dumps(content, ensure_ascii=False, indent=1)
            temporary_path.write_text(f"{text}\n", encoding="utf-8")
        logger.info(f"Wrote {path}")
        return True

    def _has_fewer_runs(self, other: Self) -> bool:
        counts = self._count_runs()
        return any(counts.get(key, 0) < count for key, count in other._count_runs().items())

    def _count_runs(self) -> dict[tuple[str, ...], int]:
        return {(x["name"], x["protocol"]): len(x["runs"]) for x in self.systems} | {
            (x["method"], x["baseline"], x["protocol"], x["metric"]): len(x["by_seed"])
            for x in self.claims
        }


def summarize_measurements(
    name: str,
    protocol: str,
    measurements: Sequence[Measurement],
    oracle: bool = False,
    checks: Sequence[Check] = (),
) -> dict[str, Any]:
    """Return a system's entry in `StudyResult.systems`, from one measurement for each seed."""
    by_seed: list[dict[str, Any]] = [{**x.scores.values, **x.statistics} for x in measurements]
    values = {figure: [seed[figure] for seed in by_seed] for figure in by_seed[0]}
    means = {figure: None if None in x else statistics.mean(x) for figure, x in values.items()}
    bounds = [intervals(measurement.scores) for measurement in measurements]
    return {
        "name": name,
        "protocol": protocol,
        "runs": [run.name for measurement in measurements for run in measurement.runs],
        "signature": measurements[0].scores.signature,
        "notes": measurements[0].scores.notes,
        "figures": means,
        "intervals": {
            metric: np.mean([seed[metric] for seed in bounds], axis=0).tolist()
            for metric in HEADLINE_METRICS
        },
        "spread": {
            metric: statistics.stdev(values[metric])
            for metric in METRIC_LABELS
            if len(measurements) > 1 and means.get(metric) is not None
        },
        "oracle": oracle,
        "checks": [
            asdict(check) | {"passed": (value < check.bound) == check.below}
            for check in checks
            if (value := means[check.figure]) is not None
        ],
    }
