from pathlib import Path
from typing import Annotated

from typer import Option, echo

from graphcast_lite.cli import options
from graphcast_lite.errors import GraphCastError


def tracks(
    inputs: options.Inputs,
    output: options.Output,
    map_path: Annotated[
        Path | None, Option("--map", metavar="MAP.png", help="Draw the tracks too.")
    ] = None,
    storms: Annotated[
        Path | None,
        Option(metavar="STORMS.csv", help="Only these, from a table of name, latitude, longitude."),
    ] = None,
    start: options.Start = None,
    end: options.End = None,
    region: Annotated[
        str | None, Option(metavar="S,N,W,E", help="Only tracks that enter this box.")
    ] = None,
    min_depth: Annotated[
        float, Option(metavar="HPA", help="How far below its surroundings a low must get.")
    ] = 3,
    min_duration: Annotated[
        str, Option(metavar="DURATION", help="How long a track must last.")
    ] = "24h",
    min_distance: Annotated[
        float, Option(metavar="KM", help="How far a low must move, unless it gets twice as deep.")
    ] = 1000,
    assume: options.Assume = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Follow cyclones through a forecast, an ensemble or analyses, into a CSV table."""
    from graphcast_lite.products import cyclones
    from graphcast_lite.products.request import is_table
    from graphcast_lite.weather.writing import check_output

    if not is_table(output):
        raise GraphCastError(f"Tracks are a table. End {output} in .csv, and draw them with --map.")
    sources = [inputs, storms]
    check_output(output, overwrite, sources)
    if map_path:
        from graphcast_lite.plots import FORMATS, save
        from graphcast_lite.plots.tracks import track_map

        if map_path.suffix.lower() not in FORMATS:
            raise GraphCastError(f"Cannot draw a map as {map_path}. Use {', '.join(FORMATS)}.")
        check_output(map_path, overwrite, sources)

    table = cyclones.tracks(
        inputs,
        storms=storms,
        start=start,
        end=end,
        region=region,
        min_depth=min_depth,
        min_duration=min_duration,
        min_distance=min_distance,
        assume=assume,
    )
    cyclones.write_tracks(table, output, overwrite, sources)
    echo(f"Wrote {output}" + ", with no tracks" * table.empty)
    if map_path:
        save(track_map(table, region=region), map_path, overwrite=overwrite)
        echo(f"Wrote {map_path}")
