"""`graphcast-lite inspect`"""

from typing import Annotated

from typer import Argument, Option

from graphcast_lite.cli.options import AllowCoarse, Assume, Start, Stats


def inspect(
    paths: Annotated[
        list[str],
        Argument(metavar="PATH...", help="Weather, as for forecast, or a model or its name."),
    ],
    model: Annotated[
        str | None,
        Option("--model", metavar="MODEL", help="List what the weather lacks to start this model."),
    ] = None,
    stats: Stats = None,
    start: Start = None,
    assume: Assume = None,
    allow_coarse: AllowCoarse = False,
) -> None:
    """Show what files or a model hold, and what is missing for a forecast."""
    from graphcast_lite.weather.reading.files import is_surely_weather
    from graphcast_lite.weather.summary import describe_weather

    parts, weather, needs = [], paths, None
    if model or not all(map(is_surely_weather, paths)):  # else we need not wait for JAX
        from graphcast_lite.model import is_model, load_model

        # `demo` names both a model and its weather.
        models = [path for path in paths if is_model(path) and not (model and path == "demo")]
        weather = [path for path in paths if path not in models or path == "demo"]
        parts = [load_model(path, stats=stats).describe() for path in models]
        needs = load_model(model, stats=stats).needs if model and weather else None
    if weather:
        parts.append(describe_weather(weather, needs, start, assume, allow_coarse))
    print("\n\n".join(parts))
