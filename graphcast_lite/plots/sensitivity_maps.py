"""The map of a sensitivity."""

from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from graphcast_lite.errors import GraphCastError
from graphcast_lite.plots import layers
from graphcast_lite.plots.canvas import credit, house_style
from graphcast_lite.plots.fields import choose, clock, line_about
from graphcast_lite.plots.maps import heading, lower_first
from graphcast_lite.plots.styles import Style, power_of_ten, symmetric_steps, title_of, typeset
from graphcast_lite.products.request import Names, Numbers
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.times import parse_time


@house_style()
def sensitivity_map(
    result: xr.Dataset | str | Path,
    *,
    variables: Names | None = None,
    levels: Numbers | None = None,
    region: Numbers | None = None,
) -> Figure:
    """Where a change to the start matters.

    Args:
        result: What `sensitivity` returned or wrote.
        variables, levels: The input to show. Default: the target's own variable and level.
        region: South, north, west and east. Default: around the target's box.

    Returns:
        A map of the gradient, summed over the input frames, for each unit of area.
    """
    if not isinstance(result, xr.Dataset):
        try:
            result = xr.load_dataset(result, engine="netcdf4")
        except OSError as error:
            raise GraphCastError(f"Cannot read {result}: {error.strerror}.") from None
    about = result.attrs
    if "target_region" not in about:
        raise GraphCastError("This is no sensitivity. Make one with `graphcast-lite sensitivity`.")
    if variables is None and about["target_variable"] in result:
        variables, levels = about["target_variable"], levels or about.get("target_level")
    south, north, west, east = about["target_region"]
    east = west + ((east - west) % 360 if east - west < 360 else 360)
    if region is None and east - west < 150:
        region = max(south - 20, -90), min(north + 20, 90), (west - 55) % 360, (east + 35) % 360
    if variables is not None:  # Only an input has a gradient, so nothing is derived from these.
        variables = list(map(str, Selection.parse(variables).apply(result)))
    # A change that lasts through all the input frames has the sum of their gradients.
    gradient = choose(result.sum("time", keep_attrs=True), variables, levels, region)[0]
    area = choose(result.cell_area.reset_coords(drop=True).to_dataset(), None, None, region)[0]
    field = layers.centred(gradient / area.values * 1e12)
    limit = float(np.nanmax(np.abs(field)))
    factor, scale = power_of_ten(limit)

    figure, (axes,) = layers.map_row(field)
    style = Style("", colours="RdBu_r", centre=0)
    shading = layers.shade(axes, field / factor, style, symmetric_steps(0.6 * limit / factor))
    layers.draw_coasts(axes)
    for turn in (-360, 0, 360):
        box = Rectangle((west + turn, south), east - west, north - south, fill=False, zorder=4)
        axes.add_artist(box).set(edgecolor="#007a4d", linewidth=1.6)
    level = {"level": about["target_level"]} if "target_level" in about else {}
    target = title_of(xr.DataArray(0, level, name=about["target_variable"]), stored=True)
    heading(
        axes,
        f"{target} in the box after {about['lead']}: sensitivity to the start",
        line_about(gradient, f"Start {clock(parse_time(about['start']))}"),
    )
    units = f"{scale}{typeset(gradient.attrs['units'])}, per million km²"
    layers.colour_bar(
        [axes], shading, f"Sensitivity to {lower_first(title_of(gradient, stored=True))} ({units})"
    )
    credit(figure, about)
    return figure
