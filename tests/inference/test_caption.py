import numpy as np
import pytest
from PIL import Image
from run_checks import read_files

from tfcaption.errors import OutputExistsError
from tfcaption.inference.caption import Caption
from tfcaption.plots.explanation import Explanation


def create_caption(image, **explanation):
    return Caption("A dog", ("A", "dog"), -1.0, True, image, explanation=Explanation(**explanation))


@pytest.fixture
def image_path(tmp_path):
    Image.new("RGB", (16, 16), "red").save(tmp_path / "image.png")
    return tmp_path / "image.png"


def test_save_plots_replaces_own_figures_but_not_captioned_image(image_path, tmp_path):
    [figure_path] = create_caption(image_path).save_plots(tmp_path, "figure")
    assert create_caption(image_path).save_plots(tmp_path, "figure") == [figure_path]
    files = read_files(tmp_path)
    for path in image_path, figure_path:
        with pytest.raises(OutputExistsError, match=path.name):
            create_caption(path).save_plots(tmp_path, path.stem)
    assert read_files(tmp_path) == files


def test_save_plots_writes_nothing_if_one_path_is_taken(image_path, tmp_path):
    (tmp_path / "figure-channels.png").write_bytes(image_path.read_bytes())
    files = read_files(tmp_path)
    with pytest.raises(OutputExistsError, match="figure-channels"):
        create_caption(image_path, channel_weights=np.full(8, 0.5)).save_plots(tmp_path, "figure")
    assert read_files(tmp_path) == files
