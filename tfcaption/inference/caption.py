"""One caption of one image."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfcaption import plots
from tfcaption.data import ImageSource
from tfcaption.errors import OutputExistsError
from tfcaption.plots.explanation import Explanation
from tfcaption.utils.files import check_output_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Caption:
    """A caption, with the attention weights behind it.

    Attributes:
        text: The sentence.
        words: Its tokens as displayed, one for each row of the explanation's weights.
        score: The search's score; higher is better.
        finished: False if `max_words` truncated it.
        image: The image, as it was given.
        keywords: The keywords that conditioned it.
        explanation: The attention behind each word.
        alternatives: The captions that `n_best`, `diverse` or `candidates` asked for.
        confidence: From 0 to 1, for a model that can estimate it.
    """

    text: str
    words: tuple[str, ...]
    score: float
    finished: bool
    image: ImageSource = field(compare=False)
    keywords: tuple[str, ...] = ()
    explanation: Explanation = field(default=Explanation(), compare=False)
    alternatives: tuple[Caption, ...] = ()
    confidence: float | None = None

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        unfinished = "" if self.finished else ", finished=False"
        return f"Caption({self.text!r}, score={self.score:.2f}{unfinished})"

    def plot(self) -> Figure:
        """Draw the attention behind each word or, for a model with none, the captioned image."""
        image, words, x = self.image, self.words, self.explanation
        match x.attention_type:
            case "attributes":
                return plots.attribute_weights(
                    image, words, x.attributes, x.attention, x.input_attention
                )
            case "boxes":
                return plots.region_boxes(image, words, x.attention, x.boxes, x.sentinel)
            case "grid" if x.hard:
                return plots.chosen_cells(image, words, x.attention, x.grid)
            case "grid":
                return plots.heat_maps(image, words, x.attention, x.grid, x.sentinel)
        return plots.captioned_photo(image, self.text)

    def save_plots(
        self, folder: str | Path, stem: str, images: Mapping[str, ImageSource] | None = None
    ) -> list[Path]:
        """Write every figure that applies, and return the paths. Other files are never replaced.

        Args:
            folder: The output directory.
            stem: The files are `STEM.png`, `STEM-channels.png` and `STEM-neighbours.png`.
            images: The neighbours' images by name. Without them, their names are shown.
        """
        explanation, figures = self.explanation, {stem: self.plot()}
        if explanation.channel_weights is not None:
            figures[f"{stem}-channels"] = plots.channel_weights(explanation.channel_weights)
        if explanation.neighbours:
            figures[f"{stem}-neighbours"] = plots.retrieved_neighbours(
                self.image, explanation.neighbours, images or {}
            )
        paths = [Path(folder, f"{name}.png") for name in figures]
        image_path = Path(self.image).resolve() if isinstance(self.image, str | Path) else None
        for path in paths:
            check_output_path(path, "plot")
            if path.resolve() == image_path:  # It may itself be a figure that tfcaption wrote.
                raise OutputExistsError(
                    f"{path} is the captioned image, so it is not replaced. Change `plot`.",
                    parameter="plot",
                )
        for path, figure in zip(paths, figures.values(), strict=True):
            plots.save_figure(figure, path, "plot")
        return paths

    def _repr_png_(self) -> Any:
        return self.plot()._repr_png_()  # type: ignore[attr-defined]
