"""What a map is made of: a frame with coastlines, shading, contour lines and a colour bar."""

from functools import cache
from importlib.resources import files
from typing import cast

import contourpy
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.contour import QuadContourSet
from matplotlib.lines import Line2D

from graphcast_lite.errors import GraphCastError
from graphcast_lite.plots.canvas import Picture
from graphcast_lite.plots.styles import Style

Shading = QuadContourSet | QuadMesh

MARGINS = {"left": 0.55, "right": 0.2, "top": 0.5, "bottom": 0.95, "gap": 0.15}  # inches


@cache
def coastlines() -> np.ndarray:
    """Longitudes and latitudes along the coasts, with NaN between one line and the next."""
    with (files(__package__) / "coastlines.npz").open("rb") as file, np.load(file) as stored:
        return np.insert(stored["hundredths"] / 100, stored["ends"], np.nan, axis=0)


def centred(field: xr.DataArray) -> xr.DataArray:
    """A field in one piece. One that circles the globe is cut at the date line, and closed."""
    longitude = field.longitude.values
    if min(field.sizes["latitude"], len(longitude)) < 2:
        raise GraphCastError("A map needs at least 2 by 2 grid points. Choose a larger region.")
    gaps = np.diff(longitude, append=longitude[0] + 360)
    circles = gaps.max() < 1.5 * gaps.min()
    if not circles and gaps.argmax() == len(gaps) - 1:
        return field
    if not circles:  # a box across Greenwich, stored as its two ends of 0 to 360
        field = field.roll(longitude=-1 - gaps.argmax(), roll_coords=True)
        return field.assign_coords(longitude=np.unwrap(field.longitude, period=360) - 360)
    longitude = (longitude + 180) % 360 - 180
    order = np.argsort(longitude)
    order = np.concatenate([order[-1:], order, order[:1]])
    closed = longitude[order]
    closed[[0, -1]] += [-360, 360]
    return field.isel(longitude=order).assign_coords(longitude=closed)


def extent(field: xr.DataArray) -> tuple[float, float, float, float]:
    """West, east, south and north of a `centred` field."""
    west, east = field.longitude.values[[0, -1]]
    south, north = field.latitude.values[[0, -1]]
    return (-180, 180, south, north) if east - west >= 360 else (west, east, south, north)


def map_row(field: xr.DataArray, panels: int = 1, width: float = 8) -> tuple[Picture, list[Axes]]:
    """Empty maps side by side, shaped so that distances are true at their middle latitude."""
    west, east, south, north = extent(field)
    shape = (north - south) / (east - west) / np.cos(np.deg2rad((south + north) / 2))
    left, right, top, bottom, gap = MARGINS.values()
    across = (width - left - right - gap * (panels - 1)) / panels
    tall = across * np.clip(shape, 0.15, 1.1)
    height = top + tall + bottom
    figure = Picture(width, height, layout=None)
    row = []
    for panel in range(panels):
        x = left + panel * (across + gap)
        axes = figure.add_axes((x / width, bottom / height, across / width, tall / height))
        axes.set(xlim=(west, east), ylim=(south, north))
        axes.set_xticks(*_ticks(west, east, 4 if panels > 1 else 8, "W", "E"))
        axes.set_yticks(*(([],) if panel else _ticks(south, north, 6, "S", "N")))
        row.append(axes)
    return figure, row


def draw_coasts(axes: Axes, mask: xr.DataArray | None = None, width: float = 0.5) -> Line2D:
    """The edge of the data's own land-sea mask if it has one, else the bundled outline."""
    points = coastlines()
    if mask is not None:
        mask = centred(mask)
        contours = contourpy.contour_generator(
            mask.longitude, mask.latitude, mask.values, line_type="ChunkCombinedNan"
        )
        edge = contours.lines(0.5)[0][0]
        points = np.empty((0, 2)) if edge is None else edge
    elif axes.get_xlim()[1] > 180:
        points = np.concatenate([points, points + np.array([360, 0])])
    return axes.plot(*points.T, color="#6e6454", linewidth=width, zorder=1.5)[0]


def shade(axes: Axes, field: xr.DataArray, style: Style, steps: np.ndarray) -> Shading:
    """Filled contours, or cells for directions. `field` is in the units shown."""
    if style.circular:
        norm = BoundaryNorm(steps, style.colormap.N)
        return axes.pcolormesh(*_grid(field), cmap=style.colormap, norm=norm, rasterized=True)
    if style.centre is None:
        positions = np.linspace(0, 1, len(steps) + 1)
    else:
        middles = np.concatenate([steps[:1], (steps[1:] + steps[:-1]) / 2, steps[-1:]])
        middles[[0, -1]] += (steps[1] - steps[0]) * np.array([-0.5, 0.5])
        middles -= style.centre
        positions = 0.5 + middles / np.abs(middles).max() / 2
    colours = style.colormap(positions)
    colormap = ListedColormap(colours[1:-1]).with_extremes(under=colours[0], over=colours[-1])
    return axes.contourf(
        *_grid(field),
        steps,
        cmap=colormap,
        norm=BoundaryNorm(steps, colormap.N),
        extend="both",
        algorithm="serial",
    )


def outline(
    axes: Axes, field: xr.DataArray, steps: np.ndarray, width: float = 0.5
) -> QuadContourSet:
    """Contour lines. `field` is in the units shown."""
    return axes.contour(*_grid(field), steps, colors="black", linewidths=width, algorithm="serial")


def label_lines(contours: QuadContourSet) -> None:
    """Write the value on every second line."""
    contours.clabel(np.asarray(contours.levels)[::2], fontsize=6.5, fmt="%g", inline_spacing=2)


def colour_bar(row: list[Axes], shading: Shading, label: str) -> None:
    """One bar, centred under the maps in `row`."""
    figure = row[0].get_figure(root=True)
    assert figure is not None
    width, height = figure.get_size_inches()
    left, right = row[0].get_position().x0, row[-1].get_position().x1
    length = min(right - left, 5 / width)
    axes = figure.add_axes(((left + right - length) / 2, 0.52 / height, length, 0.11 / height))
    steps = np.asarray(cast(BoundaryNorm, shading.norm).boundaries)
    every = -(-len(steps) // 10)
    if steps[0] == -steps[-1]:  # label both signs alike
        above = steps[steps > 0][every - 1 :: every]
        marked = np.concatenate([-above, above])
    else:
        marked = steps[::every]
    bar = figure.colorbar(shading, cax=axes, orientation="horizontal", ticks=np.sort(marked))
    bar.set_ticklabels([f"{step:g}".replace("-", "\N{MINUS SIGN}") for step in np.sort(marked)])
    bar.set_label(label, labelpad=2)


def degrees(value: float, negative: str, positive: str) -> str:
    """Such as `30°W`."""
    value = (value + 180) % 360 - 180
    side = "" if value in (0, -180) else negative if value < 0 else positive
    return f"{round(abs(value), 2):g}°{side}"


def _ticks(low: float, high: float, count: int, *sides: str) -> tuple[np.ndarray, list[str]]:
    step = next(
        step for step in (0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 90) if high - low <= count * step
    )
    ticks = step * np.arange(low // step, high // step + 1)
    # Labels at the very ends would collide with the next map's.
    inset = (high - low) * (0.04 if sides[0] == "W" else 0)
    ticks = ticks[(ticks >= low + inset) & (ticks <= high - inset)]
    return ticks, [degrees(tick, *sides) for tick in ticks]


def _grid(field: xr.DataArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return field.longitude.values, field.latitude.values, np.ma.masked_invalid(field.values)
