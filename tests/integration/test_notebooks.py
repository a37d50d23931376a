"""Every notebook runs from top to bottom, with tiny parameters."""

from pathlib import Path

import nbformat
import pytest
import tiny
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
# XLA's compilation would be most of the time, and has its own tests. Determinism turns it off.
DISABLE_XLA = "import tensorflow\ntensorflow.config.experimental.enable_op_determinism()"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path, backbone, tmp_path):
    notebook = nbformat.read(path, 4)
    [parameters] = [
        cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())
    ]
    settings = tiny.SETTINGS | {"backbone": backbone, "epochs": 1}
    parameters.source += f"\nDATA = DATA and 'shapes:train=32,val=8,test=4'\nSETTINGS = {settings}"
    parameters.source += f"\n{DISABLE_XLA}"
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].outputs
