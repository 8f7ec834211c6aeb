from typing import Annotated

from typer import Option, echo

from graphcast_lite.cli import options


def forecast(
    inputs: options.Inputs,
    model: options.ModelName,
    output: options.Output,
    lead: options.Lead = "10d",
    start: options.Start = None,
    end: options.End = None,
    every: options.Every = None,
    stats: options.Stats = None,
    precision: options.Precision = "bfloat16",
    variables: options.Variables = None,
    levels: options.Levels = None,
    region: options.Region = None,
    members: Annotated[
        int | None, Option(metavar="N", help="Make an ensemble; member 0 is unperturbed.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Fixes the members' perturbations.")] = 0,
    memory: options.Memory = None,
    no_clip: Annotated[bool, Option("--no-clip", help="Keep negative precipitation.")] = False,
    allow_coarse: options.AllowCoarse = False,
    overwrite: options.Overwrite = False,
    coordinator: options.Coordinator = None,
    processes: options.Processes = None,
    process_id: options.ProcessId = None,
) -> None:
    """Forecast the weather into a .nc, .zarr or .grib2 file."""
    from graphcast_lite.weather.writing import check_output, check_writable

    check_writable(output, ())  # before anything slow is loaded or downloaded
    check_output(output, overwrite, inputs)

    from graphcast_lite.model import load_model
    from graphcast_lite.runtime.cluster import is_leader, join_cluster

    join_cluster(coordinator, processes, process_id)
    rollout = load_model(model, stats, precision).rollout(
        inputs,
        lead,
        start=start,
        end=end,
        every=every,
        variables=variables,
        levels=levels,
        region=region,
        members=members,
        seed=seed,
        memory=memory,
        clip=not no_clip,
        allow_coarse=allow_coarse,
    )
    echo(rollout, err=True)
    rollout.write(output, overwrite)
    if is_leader():
        echo(f"Wrote {output}")
