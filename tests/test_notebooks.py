from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import standins

nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def publish(folder):
    """What the notebook on the official weights downloads: four days of ERA5, and today's IFS."""
    times = pd.date_range("2021-12-31T18", "2022-01-04T00", freq="6h")
    repeated = standins.parity_weather().isel(time=np.arange(len(times)) % 6)
    standins.publish_weights(folder)
    standins.publish_era5(folder, repeated.assign_coords(time=times))
    standins.publish_ifs(folder, standins.parity_weather(standins.latest_run()))


@every_notebook
def test_a_notebook_is_stored_with_small_figures(path):
    """By `notebooks/render.py`. The one on the official weights needs the network, and has none."""
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    figures = [output for output in outputs if "image/png" in output.get("data", {})]
    assert bool(figures) == ("official" not in path.stem)
    assert path.stat().st_size < 500_000
    assert not [output for output in outputs if output.output_type == "error"]


@pytest.mark.slow
@every_notebook
def test_a_notebook_runs_and_draws(path, tmp_path, monkeypatch):
    served, home = tmp_path / "served", tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("TMPDIR", str(home))
    if "official" in path.stem:  # For the others, every download fails.
        publish(served)
        monkeypatch.setenv("GRAPHCAST_LITE_CACHE", str(tmp_path / "cache"))

    notebook = nbformat.read(path, as_version=4)
    with standins.stand_in(served) as server:
        nbclient.execute(notebook, cwd=home, timeout=600)
    nbformat.write(notebook, tmp_path / path.name)  # to look at

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]
    assert bool(server.log) == ("official" in path.stem)
