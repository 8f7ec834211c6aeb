"""An animated map, as a GIF."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from graphcast_lite.errors import GraphCastError
from graphcast_lite.plots import layers
from graphcast_lite.plots.canvas import credit, house_style
from graphcast_lite.plots.fields import loaded, one_member, open_any, over_time, thinned
from graphcast_lite.plots.maps import Chart, land_mask
from graphcast_lite.plots.summaries import fields_to_draw
from graphcast_lite.products.request import Names, Numbers, Request
from graphcast_lite.progress import progress
from graphcast_lite.weather import Assume
from graphcast_lite.weather.reading import Inputs
from graphcast_lite.weather.times import DurationLike, TimeLike
from graphcast_lite.weather.writing.paths import check_output, output_file

MOST_FRAMES = 2000  # a GIF is put together in memory, at half a megabyte a frame
MILLISECONDS = 250


@house_style()
def animate(
    data: Inputs,
    output: str | Path,
    *,
    variables: Names | None = None,
    levels: Numbers | None = None,
    region: Numbers | None = None,
    start: TimeLike | None = None,
    lead: DurationLike | None = None,
    member: int | None = None,
    daily: bool = False,
    timezone: str | None = None,
    quantiles: Numbers | None = None,
    threshold: Names | None = None,
    assume: Assume = None,
    overwrite: bool = False,
) -> None:
    """Write `weather_map` for every step up to `lead`, with the same colours throughout.

    Args:
        data: Files or a Dataset.
        output: The .gif to write.
        start: Which start of a forecast, or the first time of the weather.
        lead: How far to go. Default: to the end.
        variables, levels, region, member, daily, timezone, quantiles, threshold, assume: As for
            `weather_map`.
        overwrite: Replace `output` if it exists.
    """
    if Path(output).suffix.lower() != ".gif":
        raise GraphCastError(f"An animation is a GIF. Give {output} the suffix .gif.")
    check_output(output, overwrite, [data])
    request = Request.parse(
        variables, levels, region, None, daily, timezone, False, quantiles, threshold
    )
    data = open_any(data, assume)
    fields = [
        thinned(over_time(f, start, lead)) for f in fields_to_draw(data, request, start, lead)
    ]
    count = fields[0].sizes["step"]
    if count > MOST_FRAMES:
        raise GraphCastError(
            f"An animation holds {MOST_FRAMES} frames at most, not {count}. "
            "Shorten it with --start and --lead."
        )
    few = np.unique(np.linspace(0, count - 1, 4).astype(int))
    samples = [loaded(one_member(field.isel(step=few), member)) for field in fields]
    chart = Chart(samples, land_mask(data, region))
    credit(chart.figure, data.attrs)
    frames = _frames(chart, fields, member)
    timing = {"duration": MILLISECONDS, "loop": 0}
    with output_file(output, overwrite) as gif:
        next(frames).save(gif, "GIF", save_all=True, append_images=frames, optimize=False, **timing)


def _frames(chart: Chart, fields: list[xr.DataArray], member: int | None) -> Iterator[Image.Image]:
    canvas = cast(FigureCanvasAgg, chart.figure.canvas)
    chart.figure.set_dpi(110)
    background = palette = None
    for step in progress(range(fields[0].sizes["step"]), desc="Drawing", unit=" frames"):
        drawn = chart.draw([one_member(field.isel(step=step), member) for field in fields])
        if background is None:
            # The text and axes take longer to draw than the weather, so they are drawn once.
            layers.colour_bar([chart.axes], drawn[0], chart.label)
            for changing in (*drawn, chart.caption, chart.coasts):
                changing.set_animated(True)
            canvas.draw()
            background = canvas.copy_from_bbox(chart.figure.bbox)
        canvas.restore_region(background)
        for artist in (
            drawn[0],
            chart.coasts,
            *drawn[1:],
            chart.caption,
            *chart.axes.spines.values(),
        ):
            chart.axes.draw_artist(artist)
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        # The colour bar puts every colour in the first frame, and one palette cannot flicker.
        palette = palette or image.quantize(255, Image.Quantize.MAXCOVERAGE)
        yield image.quantize(palette=palette, dither=Image.Dither.NONE)
        for artist in drawn:
            artist.remove()
