from pathlib import Path
from typing import Annotated

from typer import Option

from graphcast_lite.cli import options
from graphcast_lite.errors import GraphCastError


def sensitivity(
    inputs: options.Inputs,
    model: options.ModelName,
    variables: Annotated[str, Option(metavar="NAME", help="The forecast variable, such as msl.")],
    region: Annotated[
        str, Option(metavar="S,N,W,E", help="The box to average it over, such as 45,55,-10,5.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT.nc", help="Write the gradient.")
    ] = None,
    picture: Annotated[
        Path | None, Option("--map", metavar="MAP.png", help="Draw the gradient.")
    ] = None,
    levels: Annotated[
        str | None, Option(metavar="HPA", help="The level of an upper-air variable.")
    ] = None,
    lead: options.Lead = "24h",
    start: options.Start = None,
    forcing: Annotated[
        list[str] | None, Option(metavar="INPUT", help="The model's given forcings. Repeatable.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Fixes the noise of a model that has any.")] = 0,
    stats: options.Stats = None,
    precision: options.Precision = "float32",
    memory: options.Memory = None,
    allow_coarse: options.AllowCoarse = False,
    assume: options.Assume = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find where a change to the start would change the forecast for a box."""
    from graphcast_lite import load_model, plots, verification
    from graphcast_lite.weather.writing.paths import check_output, output_file

    if output is None and picture is None:
        raise GraphCastError("Give -o OUT.nc for the gradient, --map MAP.png for a map, or both.")
    loaded = load_model(model, stats, precision)
    for path, suffixes in ((output, (".nc",)), (picture, plots.FORMATS)):
        if path is not None:
            if path.suffix.lower() not in suffixes:
                raise GraphCastError(f"Cannot write {path}. Use {', '.join(suffixes)}.")
            check_output(path, overwrite, [inputs, forcing or (), loaded.files])

    result = verification.sensitivity(
        loaded,
        inputs,
        variables=variables,
        region=region,
        levels=levels,
        lead=lead,
        start=start,
        forcing=forcing or None,
        seed=seed,
        memory=memory,
        allow_coarse=allow_coarse,
        assume=assume,
    )
    print(
        f"The box's {result.target_variable} is {result.target_value:.6g} {result.target_units}, "
        f"{result.lead} after {result.start}."
    )
    if output is not None:
        with output_file(output, overwrite) as file:
            result.to_netcdf(file, engine="netcdf4")
        print(f"Wrote {output}")
    if picture is not None:
        plots.save(plots.sensitivity_map(result), picture, overwrite=overwrite)
        print(f"Wrote {picture}")
