"""Cyclone tracks on a map, coloured by their central pressure."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from graphcast_lite.plots.canvas import credit, house_style, plain
from graphcast_lite.plots.layers import draw_coasts, map_row
from graphcast_lite.plots.maps import heading
from graphcast_lite.products.cyclones.pressure_maps import PRESSURE
from graphcast_lite.products.request import Numbers
from graphcast_lite.weather.selection import Selection

MARGIN = 8  # degrees around the tracks
MOST_LABELS = 12


@house_style()
def track_map(tracks: pd.DataFrame, *, region: Numbers | None = None) -> Figure:
    """Draw the result of `graphcast_lite.tracks`. A dot marks where each track begins.

    Args:
        tracks: The table of tracks.
        region: South, north, west and east. By default the map is fitted to the tracks.

    Returns:
        A matplotlib Figure.
    """
    south, north, west, east = _box(tracks, Selection.parse(region=region).region)
    corners = {"latitude": [south, north], "longitude": [west, east]}
    figure, (axes,) = map_row(xr.DataArray(np.zeros((2, 2)), corners))
    draw_coasts(axes)

    keys = ["name", *(["number"] if "number" in tracks else [])]
    keys += ["time"] if tracks.lead_hours.any() else []  # analyses have no start
    track = tracks.groupby(keys, sort=False).ngroup().to_numpy()
    first = np.diff(track, prepend=-1) != 0
    longitude = (tracks.longitude.to_numpy() - west) % 360 + west
    points = np.c_[longitude, tracks.latitude]
    pressure = tracks[PRESSURE].to_numpy() / 100
    scale = Normalize(pressure.min(initial=1000), min(pressure.max(initial=1000) + 5, 1025))
    width = float(np.clip(8 / np.sqrt(first.sum() + 1), 0.5, 1.8))

    lines = _lines(points, pressure, first)
    lines.set(cmap="viridis", norm=scale, linewidth=width, capstyle="round", zorder=2)
    axes.add_collection(lines, autolim=False)
    dots = {"s": (1 + 2 * width) ** 2, "c": pressure[first], "linewidths": 0, "zorder": 3}
    axes.scatter(*points[first].T, cmap="viridis", norm=scale, **dots)
    _label(axes, tracks["name"].to_numpy(), points)

    height = figure.get_size_inches()[1]
    bar = figure.add_axes((0.25, 0.42 / height, 0.55, 0.11 / height))
    figure.colorbar(lines, bar, orientation="horizontal").set_label(
        "Central pressure (hPa)", labelpad=2
    )
    heading(axes, "Cyclone tracks", _about(tracks, int(first.sum())))
    credit(figure, tracks.attrs)
    return figure


def _box(tracks: pd.DataFrame, region: tuple[float, ...] | None) -> tuple[float, ...]:
    """South, north, west and east, with west from -180 to 180 and east beyond it."""
    if tracks.empty and region is None:
        return -90, 90, -180, 180
    if region is None:
        longitudes = np.unique(tracks.longitude % 360)
        gaps = np.diff(longitudes, append=longitudes[0] + 360)
        south, north = tracks.latitude.min() - MARGIN, tracks.latitude.max() + MARGIN
        landscape = 1.5 * (north - south) / np.cos(np.radians((south + north) / 2))
        margin = max(MARGIN, (landscape - (360 - gaps.max())) / 2)
        west = longitudes[(gaps.argmax() + 1) % len(gaps)] - margin
        width = 360 - gaps.max() + 2 * margin
        region = max(south, -90), min(north, 90), west, west + (360 if width > 300 else width)
    south, north, west, east = region
    if east - west >= 360:
        return south, north, -180, 180
    start = (west + 180) % 360 - 180
    return south, north, start, start + (east - west) % 360


def _lines(points: np.ndarray, pressure: np.ndarray, first: np.ndarray) -> LineCollection:
    """A line for each step. One that crosses the map's edge is drawn from both of its ends."""
    before, after = points[:-1][~first[1:]], points[1:][~first[1:]]
    step = after - before
    step[:, 0] = (step[:, 0] + 180) % 360 - 180
    crosses = np.abs(after - before)[:, 0] > 180
    segments = np.r_[
        np.stack([before, before + step], 1), np.stack([after - step, after], 1)[crosses]
    ]
    middle = ((pressure[:-1] + pressure[1:]) / 2)[~first[1:]]
    values = np.r_[middle, middle[crosses]]
    order = np.argsort(-values)  # the deepest on top
    return LineCollection(list(segments[order]), array=values[order])


def _label(axes: Axes, names: np.ndarray, points: np.ndarray) -> None:
    distinct, first = np.unique(names, return_index=True)
    if len(distinct) <= MOST_LABELS:
        for name, point in zip(distinct, points[first], strict=True):
            axes.annotate(plain(name), point, (4, -10), textcoords="offset points", fontsize=8)


def _about(tracks: pd.DataFrame, count: int) -> str:
    if not count:
        return "None was found"
    first, last = (f"{time:%Y-%m-%d %H:%M}" for time in tracks.valid_time.agg(["min", "max"]))
    members = f" of {tracks.number.nunique()} members" if "number" in tracks else ""
    period = f"{first} to {last} UTC"
    return f"{count:,} track{'s' * (count > 1)}{members}, {period}. A dot marks each beginning."
