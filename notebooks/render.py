"""Run notebooks and store their outputs, small enough to keep in git.

python notebooks/render.py notebooks/01_first_forecast.ipynb ...
"""

import base64
import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbclient
import nbformat
from PIL import Image

WIDTH, COLOURS = 800, 64


def shrink(png: str) -> str:
    image = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    image.thumbnail((WIDTH, 2 * WIDTH))
    smaller = io.BytesIO()
    image.quantize(COLOURS, Image.Quantize.FASTOCTREE).save(smaller, "PNG", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


def render(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as folder:
        nbclient.execute(notebook, cwd=folder, timeout=None, record_timing=False)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for data in (output.data for output in cell.outputs if "data" in output):
            data.pop("text/html", None)  # xarray's is large, and its plain text says the same
            if "image/png" in data:
                data["image/png"] = shrink(data["image/png"])
    notebook.metadata["language_info"] = {"name": "python"}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        render(Path(name))
