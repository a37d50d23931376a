"""Print scores as a plain-text table."""

from typing import Any

from tfcaption.evaluation.metrics import METRIC_LABELS

MIN_COLUMN_WIDTH = 7


def print_scores(scores: dict[str, Any], title: str = "") -> None:
    """Print the result of `Scores.as_dict`: each metric ×100, then the signature and notes."""
    columns = {
        label.rjust(MIN_COLUMN_WIDTH): "-" if scores[name] is None else f"{100 * scores[name]:.1f}"
        for name, label in METRIC_LABELS.items()
        if name in scores
    }
    lines = [title] if title else []
    lines.append("  ".join(columns))
    lines.append("  ".join(value.rjust(len(label)) for label, value in columns.items()))
    if "distinct" in scores:
        lines.append(f"Images: {scores['images']:,}. Distinct captions: {scores['distinct']:.1%}.")
    if "copied" in scores:
        lines[-1] += f" Copied from training: {scores['copied']:.1%}."
    if nearest := scores.get("nearest_neighbour"):
        parts = (f"{METRIC_LABELS[x]} {100 * nearest[x]:.1f}" for x in ("Bleu_4", "CIDEr"))
        lines.append(f"Baseline, the nearest training image's caption: {', '.join(parts)}")
    if accuracies := scores.get("naming"):
        parts = (f"{accuracy:.1%} of {kind}" for kind, accuracy in accuracies.items())
        lines.append(f"Named correctly: {', '.join(parts)}")
    lines.append(f"Signature: {scores['signature']}")
    lines += [f"Note: {note}" for note in scores.get("notes", ())]
    print("\n".join(lines))
