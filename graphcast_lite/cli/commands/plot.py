from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from graphcast_lite.cli.options import Assume, Levels, Output, Overwrite, Region
from graphcast_lite.cli.product_options import Daily, Timezone
from graphcast_lite.errors import GraphCastError

# The option that asks for each kind of picture, and the others that go with it.
SHARED = {"variables", "levels", "start", "lead", "daily", "timezone", "threshold", "assume"}
TAKES = {
    "mesh": set(),
    "sensitivity": {"variables", "levels", "region"},
    "point": {"INPUT", "truth", *SHARED},
    "INPUT": {"region", "member", "quantiles", *SHARED},
}


def plot(
    output: Output,
    inputs: Annotated[
        list[str] | None, Argument(metavar="[INPUT...]", help="A forecast, or weather.")
    ] = None,
    variables: Annotated[
        str | None, Option(metavar="NAMES", help="On a map, one to shade and one to contour.")
    ] = None,
    levels: Levels = None,
    region: Region = None,
    start: Annotated[
        str | None, Option(metavar="TIME", help="Which start, or which time of the weather.")
    ] = None,
    lead: Annotated[
        str | None, Option(metavar="DURATION", help="The lead to draw, or to draw up to.")
    ] = None,
    member: Annotated[
        int | None, Option(metavar="N", help="Map this member, not the ensemble's mean.")
    ] = None,
    daily: Daily = False,
    timezone: Timezone = None,
    quantiles: Annotated[
        str | None, Option(metavar="Q", help="Map this quantile of an ensemble, such as 0.9.")
    ] = None,
    threshold: Annotated[
        list[str] | None,
        Option(metavar="EVENT", help='Draw the probability of an event such as "t2m>30degC".'),
    ] = None,
    point: Annotated[
        str | None, Option(metavar="LAT,LON", help="Draw a meteogram for this place.")
    ] = None,
    truth: Annotated[
        list[str] | None, Option(metavar="DATA", help="Add what happened to a meteogram.")
    ] = None,
    mesh: Annotated[
        int | None, Option(metavar="LEVEL", help="Draw the multi-mesh up to this level.")
    ] = None,
    sensitivity: Annotated[
        str | None, Option(metavar="FILE", help="Map a gradient that `sensitivity` wrote.")
    ] = None,
    assume: Assume = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a map (.png, .pdf, .svg), an animation (.gif), a meteogram or the multi-mesh."""
    from graphcast_lite import plots
    from graphcast_lite.weather.writing import check_output

    check_output(output, overwrite, [*(inputs or ()), *(truth or ()), *filter(None, [sensitivity])])
    options: dict[str, Any] = {
        "INPUT": inputs or None,
        "variables": variables,
        "levels": levels,
        "region": region,
        "start": start,
        "lead": lead,
        "member": member,
        "daily": daily or None,
        "timezone": timezone,
        "quantiles": quantiles,
        "threshold": threshold or None,
        "assume": assume or None,
        "point": point,
        "truth": truth or None,
        "mesh": mesh,
        "sensitivity": sensitivity,
    }
    given = {name: value for name, value in options.items() if value is not None}
    kind = next((kind for kind in TAKES if kind in given), None)
    if kind is None:
        raise GraphCastError("Give a forecast or weather to draw, or --mesh LEVEL.")
    subject = given.pop(kind)
    if extra := [name if name.isupper() else f"--{name}" for name in given.keys() - TAKES[kind]]:
        picture = "A map" if kind == "INPUT" else f"--{kind}"
        raise GraphCastError(f"{picture} takes no {' or '.join(sorted(extra))}. Leave it out.")

    save = partial(plots.save, path=output, overwrite=overwrite)
    if kind == "mesh":
        save(plots.multi_mesh(subject))
    elif kind == "sensitivity":
        save(plots.sensitivity_map(subject, **given))
    elif kind == "point":
        save(plots.meteogram(given.pop("INPUT", []), subject, **given))
    elif output.suffix.lower() == ".gif":
        plots.animate(subject, output, overwrite=overwrite, **given)
    else:
        save(plots.weather_map(subject, **given))
    print(f"Wrote {output}")
