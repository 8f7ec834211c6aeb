from typing import Annotated

from typer import Argument, Option, echo

from graphcast_lite.cli import options, product_options


def extract(
    forecast: Annotated[
        list[str], Argument(metavar="FORECAST...", help="A forecast, ours or another model's.")
    ],
    output: options.Output,
    variables: product_options.Variables = None,
    levels: options.Levels = None,
    region: options.Region = None,
    sites: product_options.Sites = None,
    daily: product_options.Daily = False,
    timezone: product_options.Timezone = None,
    summary: product_options.Summary = False,
    quantiles: product_options.Quantiles = None,
    threshold: product_options.Threshold = None,
    assume: options.Assume = None,
    resume: Annotated[bool, Option("--resume", help="Continue an unfinished output.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Take sites, derived variables, daily values or probabilities from a forecast."""
    from graphcast_lite import products

    products.extract(
        forecast,
        output,
        variables=variables,
        levels=levels,
        region=region,
        sites=sites,
        daily=daily,
        timezone=timezone,
        summary=summary,
        quantiles=quantiles,
        threshold=threshold,
        assume=assume,
        overwrite=overwrite,
        resume=resume,
    )
    echo(f"Wrote {output}")
