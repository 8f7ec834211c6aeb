"""Figures that need no screen and leave matplotlib's global state as they found it."""

import io
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.writing.paths import output_file

DPI = 200
FORMATS = (".png", ".pdf", ".svg", ".jpg")

# Okabe and Ito's colours, which stay apart for colour-blind readers.
LINES: dict[str, dict] = {
    "forecast": {"color": "#0072b2", "linewidth": 1.8, "zorder": 3},
    "baseline": {"color": "#009e73", "linewidth": 1.5, "linestyle": "-."},
    "persistence": {"color": "#d55e00", "linewidth": 1.3, "linestyle": "--"},
    "climatology": {"color": "#666666", "linewidth": 1.3, "linestyle": ":"},
    "truth": {"color": "black", "linewidth": 1.3, "zorder": 4},
}
BASELINE_COLOURS = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


class Picture(Figure):
    """A matplotlib Figure that shows itself in a notebook without pyplot."""

    def __init__(
        self, width: float, height: float, layout: Literal["constrained"] | None = "constrained"
    ) -> None:
        super().__init__(figsize=(width, height), layout=layout)
        FigureCanvasAgg(self)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


@contextmanager
def house_style() -> Iterator[None]:
    """Type and line sizes for a page-wide figure. Use it as a decorator."""
    with matplotlib.rc_context(
        {
            "font.size": 9,
            "axes.titlesize": 9.5,
            "axes.titlelocation": "left",
            "axes.titley": 1.0,  # a fixed place saves measuring every label around it
            "axes.linewidth": 0.6,
            "axes.formatter.useoffset": False,
            "grid.color": "#e2e2e2",
            "grid.linewidth": 0.6,
            "legend.frameon": False,
            "xtick.labelsize": 8,
            "ytick.labelsize": 8,
        }
    ):
        yield


def plain(text: object) -> str:
    """Text that matplotlib will not read as a formula."""
    return str(text).replace("$", r"\$")


def credit(figure: Figure, attrs: Mapping[Hashable, object]) -> None:
    """Write the `license` among some data's attributes, if any, along the bottom edge."""
    if text := " ".join(str(attrs.get("license", "")).split()):
        size = min(5, 130 * figure.get_figwidth() / len(text))
        figure.text(0.995, 0.002, plain(text), size=size, color="#666666", ha="right", va="bottom")


@house_style()
def save(figure: Figure, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a figure at print resolution, in the format that its suffix names.

    Args:
        figure: From any of the functions in `graphcast_lite.plots`.
        path: A .png, .pdf, .svg or .jpg.
        overwrite: Replace the file if it exists.
    """
    if Path(path).suffix.lower() not in FORMATS:
        raise GraphCastError(f"Cannot draw this picture as {path}. Use {', '.join(FORMATS)}.")
    with output_file(path, overwrite) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=DPI)
