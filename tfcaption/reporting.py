"""Collect what a run's HTML report shows."""

from pathlib import Path

from tfcaption.captioner import Captioner
from tfcaption.data import Dataset
from tfcaption.errors import InputError
from tfcaption.evaluation import Scores, intervals
from tfcaption.plots.report import Sample, choose_samples, render_report
from tfcaption.recipes import TITLES
from tfcaption.runs.comparison import rescore_predictions
from tfcaption.runs.directory import REPORT, RunDirectory
from tfcaption.runs.splits import select_evaluation_data
from tfcaption.utils.files import check_output_path, write_atomically, write_output


def report(
    captioner: Captioner, data: Dataset | None = None, out: str | Path | None = None
) -> Path:
    """Write one self-contained HTML page about a run, and return its path.

    Args:
        captioner: A run's captioner, not an ensemble's or a preset's.
        data: The run's data, if it has moved.
        out: The output file; `report.html` in the run directory by default.
    """
    run, recipe = captioner.run, captioner.recipe
    if run is None or not run.read_metadata().data["fingerprints"]:
        raise InputError("A report needs one run directory, not an ensemble or a preset.")
    if out:
        check_output_path(Path(out))
    data, _ = select_evaluation_data(run, data, "val")
    if "val" not in run.read_metrics():
        captioner.evaluate(data)
    metrics = run.read_metrics()
    scores = {split: rescore_predictions(run, data, split) for split in {"val", *metrics}}
    page = render_report(
        title=run.path.resolve().name,
        recipe=vars(recipe),
        facts={
            "Paper": TITLES.get(recipe.paper, recipe.paper),
            "Data": f"{data.name} (synthetic)" if data.synthetic else data.name,
            "Images": ", ".join(f"{len(x):,} {name}" for name, x in data.splits.items()),
            "Vocabulary": f"{len(captioner.vocabulary.words):,} words",
        }
        | ({} if run.is_finished() else {"Training": "unfinished"}),
        scores=metrics,
        intervals={split: intervals(x) for split, x in scores.items()},
        history=run.read_history(),
        samples=_collect_samples(captioner, run, data, scores["val"]),
        language=captioner.language,
    )
    path = Path(out) if out else run.path / REPORT
    with write_output(path) if out else write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    return path


def _collect_samples(
    captioner: Captioner, run: RunDirectory, data: Dataset, scores: Scores
) -> list[Sample]:
    """Caption the chosen validation images again, for their attention."""
    cider, examples = scores.per_image_cider, {x.id: x for x in data.splits["val"]}
    chosen = [(group, examples[id_]) for group, ids in choose_samples(cider).items() for id_ in ids]
    needs_boxes = "boxes" in captioner.bundles[0].encoder.required_inputs
    boxes = [example.boxes or () for _, example in chosen] if needs_boxes else None
    captions = captioner.caption([example.image for _, example in chosen], boxes=boxes)
    predictions, samples = run.read_predictions("val"), []
    for (group, example), caption in zip(chosen, captions, strict=True):
        text = predictions[example.id]
        # Attention is shown only for the caption that was scored.
        words, explanation = (
            (caption.words, [caption.explanation]) if caption.text == text else ((text,), [])
        )
        identity = group, example.image.name, example.image
        samples.append(
            Sample(*identity, text, words, example.captions, cider[example.id], *explanation)
        )
    return samples
