"""`graphcast-lite prepare`"""

from typing import Annotated

from typer import Option

from graphcast_lite.cli import options


def prepare(
    inputs: options.Inputs,
    output: options.Output,
    start: Annotated[str | None, Option(metavar="TIME", help="The first time, in UTC.")] = None,
    end: options.End = None,
    every: options.Every = None,
    variables: options.Variables = None,
    levels: options.Levels = None,
    region: options.Region = None,
    resolution: Annotated[
        float | None, Option(metavar="DEGREES", help="Regrid to this spacing, such as 1.5.")
    ] = None,
    model: Annotated[
        str | None,
        Option("--model", metavar="MODEL", help="Take the grid, fields and time step of a model."),
    ] = None,
    stats: options.Stats = None,
    allow_coarse: options.AllowCoarse = False,
    assume: options.Assume = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Subset and regrid weather into a local Zarr store.

    Prints the size first. After an interruption, the same command resumes.
    """
    import graphcast_lite as gl
    from graphcast_lite.weather.prepare import prepare

    prepare(
        inputs,
        output,
        start=start,
        end=end,
        every=every,
        variables=variables,
        levels=levels,
        region=region,
        resolution=resolution,
        model=gl.load_model(model, stats=stats) if model else None,
        allow_coarse=allow_coarse,
        assume=assume,
        overwrite=overwrite,
    )
    print(f"Wrote {output}")
