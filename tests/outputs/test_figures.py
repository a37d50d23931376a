from pathlib import Path
from unittest.mock import Mock

import pytest

from tfcaption.errors import OutputExistsError
from tfcaption.outputs.figures import FigureWriter


def test_figure_names_do_not_collide(tmp_path):
    paths = list(map(Path, ["x/a.jpg", "y/A.png", "a (2).jpg", "a-channels.jpg", "x/a.jpg"]))
    writer, caption = FigureWriter(paths, tmp_path), Mock()
    for path in paths:
        writer.save_figures(path, caption)
    stems = [call.args[1] for call in caption.save_plots.call_args_list]
    assert stems == ["a", "A (2)", "a (2) (2)", "a-channels (2)", "a [2]"]


def test_every_figure_path_is_checked_first(tmp_path):
    (tmp_path / "b-channels.png").write_text("mine")
    with pytest.raises(OutputExistsError, match="b-channels"):
        FigureWriter([Path("a.jpg"), Path("b.jpg")], tmp_path)
