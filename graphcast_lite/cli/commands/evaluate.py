from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from graphcast_lite.cli import options, product_options


def evaluate(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="FORECAST TRUTH...",
            help="A forecast, ours or another model's, and then files, folders, globs, URLs or a "
            "source. With --model, the truth alone.",
        ),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="SCORES.csv", help="Write every score.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="REPORT.html", help="Write curves, scorecards and maps.")
    ] = None,
    climatology: Annotated[
        str | None, Option(metavar="DATA", help="By default, the truth before the first start.")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        Option(
            metavar="NAME|FORECAST",
            help="What the scorecard compares with: persistence (the default), climatology or "
            "another forecast. Repeatable.",
        ),
    ] = None,
    variables: product_options.Variables = None,
    levels: options.Levels = None,
    region: Annotated[
        list[str] | None,
        Option(
            metavar="NAME|S,N,W,E",
            help="global, tropics, northern-extratropics, southern-extratropics or a box. "
            "Repeatable.",
        ),
    ] = None,
    threshold: Annotated[
        list[str] | None,
        Option(metavar="EVENT", help='Score an event such as "t2m>30degC". Repeatable.'),
    ] = None,
    sites: Annotated[
        Path | None, Option(metavar="OBSERVATIONS.csv", help="Score against these stations.")
    ] = None,
    daily: product_options.Daily = False,
    timezone: product_options.Timezone = None,
    per_start: Annotated[
        bool, Option("--per-start", help="Add the scores of each start to the CSV.")
    ] = False,
    regrid: Annotated[
        str,
        Option(
            metavar="points|conservative",
            help="Bring finer data to the coarsest grid as training does, or by area means.",
        ),
    ] = "points",
    assume: options.Assume = None,
    overwrite: options.Overwrite = False,
    model: Annotated[
        str | None,
        Option(
            "--model",
            metavar="MODEL",
            help="Start this model from the truth, and score it without storing a field. "
            "The options below go with it.",
        ),
    ] = None,
    start: options.Start = None,
    end: options.End = None,
    every: options.Every = None,
    lead: Annotated[
        str | None, Option(metavar="DURATION", help="How far ahead; 5d by default.")
    ] = None,
    members: Annotated[
        int | None, Option(metavar="N", help="Score an ensemble, from a model with noise.")
    ] = None,
    perturb: Annotated[
        float | None, Option(metavar="SIZE", help="As an experiment, perturb the members' starts.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Fixes the members.")] = None,
    forcing: Annotated[
        list[str] | None, Option(metavar="INPUT", help="The model's given forcings. Repeatable.")
    ] = None,
    stats: options.Stats = None,
    precision: Annotated[
        str | None, Option(metavar="bfloat16|float32", help="As for forecast.")
    ] = None,
    memory: options.Memory = None,
    allow_coarse: options.AllowCoarse = False,
) -> None:
    """Score a forecast or a model against the truth, beside persistence and climatology."""
    from rich.console import Console

    from graphcast_lite import verification
    from graphcast_lite.errors import GraphCastError
    from graphcast_lite.verification.tables import summary

    if per_start and output is None:
        raise GraphCastError("--per-start adds rows to the CSV. Give -o SCORES.csv too.")
    rollout: dict[str, Any] = {"start": start, "end": end, "every": every, "lead": lead}
    rollout |= {"members": members, "perturb": perturb, "seed": seed, "forcing": forcing or None}
    rollout |= {"stats": stats, "precision": precision, "memory": memory}
    rollout |= {"allow_coarse": allow_coarse or None}
    forecast, truth = (inputs[0], inputs[1:]) if model is None else (None, inputs)
    scores = verification.evaluate(
        forecast,
        truth or None,
        model=model,
        climatology=climatology,
        baseline=baseline,
        variables=variables,
        levels=levels,
        region=region or None,
        threshold=threshold,
        sites=sites,
        daily=daily,
        timezone=timezone,
        per_start=per_start,
        regrid=regrid,
        assume=assume,
        output=output,
        report=report,
        overwrite=overwrite,
        **{name: value for name, value in rollout.items() if value is not None},
    )
    for table in summary(scores):
        Console(width=120).print("", table)
    for path in filter(None, (output, report)):
        print(f"Wrote {path}")
