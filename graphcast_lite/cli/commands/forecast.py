"""`graphcast-lite forecast`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

from graphcast_lite.cli import options, product_options


def forecast(
    inputs: options.Inputs,
    model: options.ModelName,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            help="Where to write. A field such as {start:%Y%m%d%H} takes the start's date.",
        ),
    ],
    lead: options.Lead = "10d",
    start: options.Start = None,
    end: options.End = None,
    every: options.Every = None,
    max_age: Annotated[
        str | None, Option(metavar="DURATION", help="Fail if the start is older, such as 12h.")
    ] = None,
    forcing: Annotated[
        list[str] | None,
        Option(metavar="INPUT", help="The model's given forcings, through the lead. Repeatable."),
    ] = None,
    stats: options.Stats = None,
    precision: options.Precision = "bfloat16",
    members: Annotated[
        int | None, Option(metavar="N", help="Make an ensemble, from a model with noise.")
    ] = None,
    perturb: Annotated[
        float | None,
        Option(metavar="SIZE", help="As an experiment, perturb the members' starts; try 0.5."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Fixes the noise and the perturbations.")] = 0,
    variables: product_options.Variables = None,
    levels: options.Levels = None,
    region: options.Region = None,
    sites: product_options.Sites = None,
    daily: product_options.Daily = False,
    timezone: product_options.Timezone = None,
    summary: product_options.Summary = False,
    quantiles: product_options.Quantiles = None,
    threshold: product_options.Threshold = None,
    memory: options.Memory = None,
    no_clip: Annotated[bool, Option("--no-clip", help="Keep negative precipitation.")] = False,
    allow_coarse: options.AllowCoarse = False,
    assume: options.Assume = None,
    overwrite: options.Overwrite = False,
    resume: Annotated[
        bool, Option("--resume", help="Continue a forecast that was stopped, if there is one.")
    ] = False,
    coordinator: options.Coordinator = None,
    processes: options.Processes = None,
    process_id: options.ProcessId = None,
) -> None:
    """Forecast the weather into a .nc, .zarr or .grib2 file, or for sites into a .csv."""
    from graphcast_lite.products import Request
    from graphcast_lite.weather.writing import check_output
    from graphcast_lite.weather.writing.templates import is_template, output_names

    products: dict[str, Any] = {"variables": variables, "levels": levels, "region": region}
    products |= {"sites": sites, "daily": daily, "timezone": timezone, "summary": summary}
    products |= {"quantiles": quantiles, "threshold": threshold}
    request = Request.parse(**products)  # mistakes show before anything is loaded or downloaded
    products["sites"] = request.sites  # a pipe can be read only once
    if not is_template(output):
        request.check_output(output)
        check_output(output, overwrite, [inputs, forcing or ()])

    from graphcast_lite.model import load_model
    from graphcast_lite.runtime.cluster import is_leader, join_cluster

    join_cluster(coordinator, processes, process_id)
    rollout = load_model(model, stats, precision).rollout(
        inputs,
        lead,
        start=start,
        end=end,
        every=every,
        max_age=max_age,
        forcing=forcing or None,
        members=members,
        perturb=perturb,
        seed=seed,
        memory=memory,
        clip=not no_clip,
        allow_coarse=allow_coarse,
        assume=assume,
        **products,
    )
    for path in output_names(output, rollout.starts.times):
        request.check_output(path)
    written = rollout.write(output, overwrite, resume)
    if is_leader():
        if rollout.skipped:
            echo(rollout.describe_skipped(), err=True)
        for path in written:
            echo(f"Wrote {path}")
