"""Training curves from a run's history."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfcaption.errors import InputError
from tfcaption.evaluation.metrics import METRIC_LABELS
from tfcaption.plots.layout import (
    BLUE,
    GREEN,
    MUTED_COLOUR,
    ORANGE,
    PINK,
    SKY_BLUE,
    TEXT_COLOUR,
    PageFigure,
    style_axes,
)

METRIC_COLOURS = {
    "Bleu_1": SKY_BLUE,
    "Bleu_2": GREEN,
    "Bleu_3": PINK,
    "Bleu_4": BLUE,
    "ROUGE_L": MUTED_COLOUR,
}
STAGE_LABELS = {"train": "Training", "finetune": "Fine-tuning", "self_critical": "Self-critical"}


def training_curves(history: Sequence[Mapping[str, Any]]) -> Figure:
    """Draw the loss, throughput and validation scores (×100) by epoch.

    Each stage has its own loss axis, because the stages minimize different objectives.

    Args:
        history: One record for each epoch: the parsed lines of `history.jsonl`.
    """
    if not history:
        raise InputError("Expected at least one finished epoch in `history`. Received none.")

    def get_column(key: str) -> np.ndarray:
        return np.array([record.get(key) for record in history], dtype=float)  # None becomes NaN.

    epochs = get_column("epoch")
    if not (np.diff(epochs) > 0).all():  # The stages number their epochs separately.
        epochs = np.arange(1.0, len(history) + 1)
    by_stage = groupby(range(len(history)), lambda index: history[index].get("stage", "train"))
    stages = [(STAGE_LABELS.get(stage, stage), list(indices)) for stage, indices in by_stage]

    figure = PageFigure(8.4, 4.8, layout="constrained")
    rows = figure.add_gridspec(2, 1)
    cider_axes, metric_axes = figure.add_subfigure(rows[0]).subplots(1, 2)
    *loss_axes, speed_axes = figure.add_subfigure(rows[1]).subplots(1, len(stages) + 1)
    for axes, (stage, indices) in zip(loss_axes, stages, strict=True):
        _draw_curve(axes, epochs[indices], get_column("loss")[indices], TEXT_COLOUR)
        style_axes(axes, f"{stage} loss", "epoch")

    _draw_curve(speed_axes, epochs, get_column("captions_per_second"), MUTED_COLOUR)
    speed_axes.set_ylim(0, speed_axes.get_ylim()[1] * 1.08)
    style_axes(speed_axes, "Captions per second", "epoch")

    cider = 100 * get_column("CIDEr")
    _draw_curve(cider_axes, epochs, cider, ORANGE)
    title = "Validation CIDEr-D"
    if np.isfinite(cider).any():
        best = np.nanargmax(cider)
        cider_axes.plot(epochs[best], cider[best], "o", color=ORANGE, ms=8, fillstyle="none")
        title += f": best {cider[best]:.1f}, at epoch {epochs[best]:.0f}"
    style_axes(cider_axes, title, "epoch")

    for key, colour in METRIC_COLOURS.items():
        _draw_curve(metric_axes, epochs, 100 * get_column(key), colour, METRIC_LABELS[key])
    metric_axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=7.5)
    style_axes(metric_axes, "Validation BLEU and ROUGE-L", "epoch")

    for stage, indices in stages[1:]:
        start = epochs[indices[0]] - 0.5
        for axes in cider_axes, metric_axes, speed_axes:
            axes.axvline(start, color=MUTED_COLOUR, linewidth=0.6, linestyle=":")
        cider_axes.annotate(
            stage.lower(),
            (start, 0.03),
            (3, 0),
            xycoords=cider_axes.get_xaxis_transform(),
            textcoords="offset points",
            rotation=90,
            va="bottom",
            fontsize=7,
            color=MUTED_COLOUR,
        )
    return figure


def _draw_curve(
    axes: Axes, epochs: np.ndarray, values: np.ndarray, colour: str, label: str = ""
) -> None:
    is_finite = np.isfinite(values)
    axes.plot(epochs[is_finite], values[is_finite], ".-", color=colour, lw=1.2, ms=4, label=label)
    axes.set_xlim(epochs[0] - 0.5, epochs[-1] + 0.5)
    axes.margins(y=0.08)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
