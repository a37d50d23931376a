"""The tables of a `StudyResult`, and the Markdown report that combines them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfcaption.evaluation.metrics import BLEU, METRIC_LABELS, UNPENALISED
from tfcaption.runs.comparison import HEADLINE_METRICS
from tfcaption.studies.caption_statistics import STATISTIC_LABELS
from tfcaption.utils.tables import Bold, Cell, Estimate, escape_markdown, format_table

if TYPE_CHECKING:
    from tfcaption.studies.result import StudyResult

type Entry = Mapping[str, Any]

FIGURE_LABELS = {**METRIC_LABELS, **STATISTIC_LABELS, "minutes": "Minutes"}
REPORT_FIGURES = ("Bleu_1", "Bleu_4", "METEOR", "CIDEr", *STATISTIC_LABELS, "minutes")
PROTOCOL_CAPTIONS = {
    "own": "Against each image's own references:",
    "similar": "Against five captions of similar training images, which favours retrieval:",
}


def format_report(result: StudyResult) -> str:
    """Return the Markdown section of `result`."""
    title = f"{result.title}, on {result.data} ({result.split})"
    if kind := result.changes.get("kind"):
        title += f": {kind} claims"
    summary = (
        f"{result.images[result.split]:,} images, and {result.images['train']:,} for training, on "
        f"{result.backbone}. Scores are ×100, with 95% intervals over images; ± is the standard "
        "deviation over seeds."
    )
    if result.changes:
        changes = ", ".join(f"{name}={value}" for name, value in result.changes.items())
        summary += f" Changed from the study as declared: {changes}."
    if result.timed_out:
        summary += " The time limit ended this study before all its runs were trained."
    blocks = [f"### {escape_markdown(title)}", escape_markdown(summary)]
    blocks.append(format_claims(result.claims, "markdown"))
    for protocol, caption in PROTOCOL_CAPTIONS.items():
        if systems := [system for system in result.systems if system["protocol"] == protocol]:
            blocks += [caption, format_systems(systems, REPORT_FIGURES, "markdown", True)]
    if any(system.get("checks") for system in result.systems):
        blocks.append(_format_checks(result.systems))
    if result.published:
        blocks.append("Beside the published results. Compare only rows of the same data:")
        blocks.append(_format_published(result))
    notes = [*result.notes, *(note for system in result.systems for note in system["notes"])]
    items = [escape_markdown(note) for note in dict.fromkeys(notes)]
    items.append(f"Signature: `{result.systems[0]['signature']}`")
    return "\n\n".join([*blocks, "\n".join(f"- {item}" for item in items)])


def format_claims(claims: Sequence[Entry], format: str) -> str:
    """Return the table of `StudyResult.claims`."""
    metrics = dict.fromkeys([*HEADLINE_METRICS, *(claim["metric"] for claim in claims)])

    def create_cell(difference: Entry | None) -> Cell:
        if difference is None:
            return None
        return Estimate(difference["value"], (difference["low"], difference["high"]), signed=True)

    header = ["Claim", "Kind", "References", *(f"Δ {METRIC_LABELS[name]}" for name in metrics)]
    rows = [
        [
            f"{_label_oracle(claim['method'], claim)} > {claim['baseline']}",
            claim["kind"],
            claim["protocol"],
            *(create_cell(claim["differences"].get(name)) for name in metrics),
            len(claim["by_seed"]),
            METRIC_LABELS[claim["metric"]],
            Bold(claim["verdict"]),
        ]
        for claim in claims
    ]
    return format_table([*header, "Seeds", "Judged on", "Verdict"], rows, format)


def format_systems(
    systems: Sequence[Entry], figures: Iterable[str], format: str, show_intervals: bool
) -> str:
    """Return a table of `StudyResult.systems`, with those of `figures` that any system has."""
    figures = [name for name in figures if any(x["figures"].get(name) is not None for x in systems)]

    def create_cell(system: Entry, name: str) -> Cell:
        if (value := system["figures"].get(name)) is None:
            return None
        interval = system["intervals"].get(name) if show_intervals else None
        scale = 1 if name == "minutes" else 100
        return Estimate(value, interval, system["spread"].get(name), scale=scale)

    rows = [
        [
            _label_oracle(system["name"], system),
            *(create_cell(system, name) for name in figures),
            len(system["runs"]),
        ]
        for system in systems
    ]
    return format_table(["System", *(FIGURE_LABELS[x] for x in figures), "Runs"], rows, format)


def _label_oracle(name: str, entry: Entry) -> str:
    return f"{name} (oracle)" if entry.get("oracle") else name


def _format_checks(systems: Sequence[Entry]) -> str:
    rows: list[list[Cell]] = [
        [
            system["name"],
            STATISTIC_LABELS[check["figure"]],
            Estimate(system["figures"][check["figure"]]),
            f"{'under' if check['below'] else 'at least'} {100 * check['bound']:.1f}",
            "passes" if check["passed"] else Bold("fails"),
        ]
        for system in systems
        for check in system.get("checks", ())
    ]
    return format_table(["System", "Check", "Measured", "Expected", "Result"], rows)


def _format_published(result: StudyResult) -> str:
    """Return the published scores, followed by those of the corresponding systems."""

    def create_cells(values: Iterable[float | None], scale: float) -> list[Cell]:
        return [None if value is None else Estimate(value, scale=scale) for value in values]

    rows = [
        [
            x["model"],
            x["data"],
            x["source"],
            *create_cells([*x["bleu"], x["meteor"], x["cider"]], 1),
        ]
        for x in result.published
    ]
    names = {result.claims[0]["method"], *(entry["model"] for entry in result.published)}
    for system in result.systems:
        if system["name"] not in names or system["protocol"] != "own":
            continue
        figures = system["figures"]
        variants = {"with": BLEU, "without": UNPENALISED}
        if figures[BLEU[0]] == figures[UNPENALISED[0]]:
            variants = {"with or without": BLEU}
        for label, bleu_names in variants.items():
            source = f"ours, {label} the brevity penalty"
            cells = create_cells((figures[name] for name in (*bleu_names, "METEOR", "CIDEr")), 100)
            rows.append([system["name"], f"{result.data}, {result.split}", source, *cells])
    labels = (METRIC_LABELS[name] for name in (*BLEU, "METEOR", "CIDEr"))
    return format_table(["Model", "Data", "Source", *labels], rows)
