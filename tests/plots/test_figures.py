import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

from tfcaption import plots
from tfcaption.errors import InputError, OutputExistsError
from tfcaption.inference.caption import Caption
from tfcaption.plots.explanation import Explanation, Neighbour

IMAGE = np.full((60, 90, 3), 200, np.uint8)
INVALID_MATHTEXT = r"$\oops{$"  # mathtext raises on this
WORDS = ("a", INVALID_MATHTEXT)
CELLS = np.eye(6)[[2, 3]]  # on a grid of 2 × 3: top right, then bottom left
BOXES = np.array([[0.5, 0.0, 1.0, 0.25]])
BETA = np.array([0.9, 0.25])
ATTRIBUTES = {"attributes": ("dog", INVALID_MATHTEXT), "attention": np.eye(2)}
NEIGHBOURS = (
    Neighbour("one.jpg", 0.9, ("dog", INVALID_MATHTEXT)),
    Neighbour(INVALID_MATHTEXT, 0.8, ()),
)


def create_caption(**explanation):
    return Caption(
        " ".join(WORDS), WORDS, -1.234, True, IMAGE, explanation=Explanation(**explanation)
    )


def get_texts(figure):
    """Draw the figure, and return its text strings."""
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return {text.get_text().strip() for text in figure.findobj(Text)}


def find_brightest_point(axes):
    """Return the centre of a panel's brightest area, as (y, x) fractions."""
    brightness = np.asarray(axes.images[0].get_array()).sum(axis=-1, dtype=float)
    return (
        np.argwhere(brightness >= 0.99 * brightness.max()).mean(axis=0) + 0.5
    ) / brightness.shape


@pytest.mark.parametrize(
    ("explanation", "expected"),
    [
        ({}, f"a {INVALID_MATHTEXT}"),
        ({"attention": CELLS}, f"a {INVALID_MATHTEXT}"),
        ({"attention": CELLS, "grid": (2, 3), "sentinel": BETA}, "β 0.25"),
        ({"attention": CELLS, "grid": (2, 3), "hard": True}, INVALID_MATHTEXT),
        ({"attention": np.eye(2), "boxes": BOXES, "sentinel": BETA}, "β 0.90"),
        ({"attention": np.ones((2, 1)), "boxes": np.zeros((0, 4))}, "whole image 1.00"),
        (ATTRIBUTES, "Output attention β"),
        (ATTRIBUTES | {"input_attention": np.eye(2)}, "Input attention α"),
    ],
)
def test_plot_selects_figure_and_draws_literal_text(explanation, expected):
    assert expected in get_texts(create_caption(**explanation).plot())


def test_empty_caption_draws_only_image():
    explanation = Explanation(np.zeros((0, 6)), (2, 3))
    assert len(Caption("", (), 0, True, IMAGE, explanation=explanation).plot().axes) == 1


@pytest.mark.parametrize("hard", [False, True])
def test_cells_are_row_major(hard):
    _, first, second = create_caption(attention=CELLS, grid=(2, 3), hard=hard).plot().axes[:3]
    assert find_brightest_point(first) == pytest.approx((1 / 4, 5 / 6), abs=0.13)
    assert find_brightest_point(second) == pytest.approx((3 / 4, 1 / 6), abs=0.13)


def test_box_coordinate_order():
    _, whole, box = plots.region_boxes(IMAGE, WORDS, np.eye(2), BOXES).axes
    assert find_brightest_point(whole) == pytest.approx((0.5, 0.5))
    assert find_brightest_point(box) == pytest.approx((0.75, 0.125), abs=0.01)


@pytest.mark.parametrize("shape", [(1500, 500), (300, 1200)])
def test_thumbnail_keeps_aspect_ratio(shape):
    panel = plots.heat_maps(np.zeros(shape, np.uint8), WORDS, CELLS, (2, 3)).axes[1]
    assert max(panel.images[0].get_array().shape) == 400
    assert panel.bbox.height / panel.bbox.width == pytest.approx(shape[0] / shape[1], rel=0.01)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.heat_maps(IMAGE, WORDS, CELLS, (7, 7)), r"\(2, 49\). Received: \(2, 6\)"),
        (lambda: plots.channel_weights([0.5, np.nan]), "NaN"),
        (lambda: plots.captioned_photo("gone.jpg", "a dog"), "gone.jpg: no such file"),
        (lambda: plots.training_curves([]), "at least one finished epoch"),
        (lambda: plots.nearest_words("dogz", ["dog", "cat"], np.eye(2)), "Did you mean dog"),
        (lambda: plots.word_map(["dog", "cat"], np.eye(2)), "at least 3"),
        (lambda: plots.retrieved_neighbours(IMAGE, [], {}), "no neighbours"),
    ],
)
def test_invalid_input_raises(draw, message):
    with pytest.raises(InputError, match=message):
        draw()


def test_save_plots_writes_applicable_figures(tmp_path):
    caption = create_caption(channel_weights=np.full(8, 0.5), neighbours=NEIGHBOURS)
    paths = caption.save_plots(tmp_path / "new", "v1.2", {"one.jpg": IMAGE})
    assert [path.name for path in paths] == ["v1.2.png", "v1.2-channels.png", "v1.2-neighbours.png"]
    for path in paths:
        with Image.open(path) as image:
            assert image.format == "PNG"
    with pytest.raises(InputError, match="Cannot write"):
        create_caption().save_plots(paths[0], "inside-a-file")


def test_caption_repr_and_equality():
    caption = Caption("a dog", ("a", "dog"), -1.234, False, IMAGE)
    assert (str(caption), repr(caption)) == (
        "a dog",
        "Caption('a dog', score=-1.23, finished=False)",
    )
    assert caption == Caption("a dog", ("a", "dog"), -1.234, False, IMAGE.copy())


NOTEBOOK_SCRIPT = """
import sys
import numpy as np
from tfcaption.inference.caption import Caption
assert not {"matplotlib", "tensorflow"} & set(sys.modules)
from IPython.core.formatters import DisplayFormatter
caption = Caption("a dog", ("a", "dog"), 0, True, np.zeros((9, 9)))
for value in caption, caption.plot():
    print(sorted(DisplayFormatter().format(value)[0]))
assert "matplotlib.pyplot" not in sys.modules
"""


def test_notebook_display_does_not_import_pyplot():
    pytest.importorskip("IPython")
    output = subprocess.check_output([sys.executable, "-c", NOTEBOOK_SCRIPT], text=True)
    assert output.splitlines() == ["['image/png', 'text/plain']"] * 2


def test_curves_have_loss_axis_per_stage():
    history = [
        {"epoch": 1, "stage": "train", "loss": 40.0, "CIDEr": 0.4, "Bleu_4": None},
        {"epoch": 2, "stage": "train", "loss": 30.0, "CIDEr": 0.6},
        {"epoch": 1, "stage": "self_critical", "loss": -0.1, "CIDEr": 0.5},
    ]
    curves = {
        axes.get_title("left"): axes.lines[0].get_xydata().tolist()
        for axes in plots.training_curves(history).axes
    }
    assert curves["Training loss"] == [[1, 40], [2, 30]]
    assert curves["Self-critical loss"] == [[3, -0.1]]
    assert curves["Validation CIDEr-D: best 60.0, at epoch 2"] == [[1, 40], [2, 60], [3, 50]]


def test_nearest_words_rank_by_cosine():
    words, vectors = (
        [INVALID_MATHTEXT, "long", "near", "zero"],
        [[1, 0], [50, 50], [1, 0.1], [0, 0]],
    )
    figure = plots.nearest_words(INVALID_MATHTEXT, words, vectors, count=2)
    assert {"1.00", "0.71"} <= get_texts(figure)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["near", "long"]


def test_word_map_labels_first_words():
    words = [INVALID_MATHTEXT, *"bcdefg"]
    figure = plots.word_map(words, np.random.default_rng(0).normal(size=(7, 4)), count=5)
    assert get_texts(figure) & set(words) == set(words[:5])


def test_save_figure_replaces_only_own_output(tmp_path):
    figure, path = plots.captioned_photo(IMAGE, "a dog"), tmp_path / "figure.png"
    for _ in range(2):
        plots.save_figure(figure, path)
    Image.fromarray(IMAGE).save(path)
    content = path.read_bytes()
    with pytest.raises(OutputExistsError, match="`plot`"):
        plots.save_figure(figure, path, "plot")
    with pytest.raises(InputError, match=r"must end in \.png"):
        plots.save_figure(figure, tmp_path / "figure.pdf")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content, [path])


@pytest.mark.parametrize(("words", "is_mirrored"), [(("كلب", "."), True), (("dog", "."), False)])
def test_words_follow_reading_direction(words, is_mirrored):
    _, first, second = plots.chosen_cells(IMAGE, words, CELLS, (2, 3)).axes
    assert (first.bbox.x0 > second.bbox.x0) == is_mirrored
    matrix = plots.attribute_weights(IMAGE, words, ["a", "b"], np.eye(2)).axes[1]
    assert matrix.xaxis_inverted() == is_mirrored
