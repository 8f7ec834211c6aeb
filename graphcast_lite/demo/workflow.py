"""Forecast, draw and score, with the same calls that any user would make."""

import itertools
import logging
import shutil
from pathlib import Path

import xarray as xr

from graphcast_lite import plots
from graphcast_lite.model import load_model
from graphcast_lite.verification import evaluate
from graphcast_lite.weather import open_weather
from graphcast_lite.weather.writing import check_output

log = logging.getLogger(__name__)

HERE = Path(__file__).parent
CLIMATOLOGY = HERE / "climatology.nc"
START = "2004-01-16T00"  # the first midnight that has a frame before it
FOLDER = "graphcast-demo"  # not `demo`, which names the weather and the model
FILES = {
    "forecast.nc": "every variable, every 6 hours",
    "map.png": "temperature and pressure on the third day",
    "animation.gif": "five days of precipitation and pressure",
    "report.html": "scores, and the forecast beside the truth",
    "climatology.nc": "the average weather, which a forecast must beat",
}


def run_demo(output: str | Path | None = None, overwrite: bool = False) -> tuple[Path, xr.Dataset]:
    """Write `FILES` into the folder `output`, or a new one. Returns the folder and the scores."""
    folder = _new_folder() if output is None else Path(output).expanduser()
    paths = [folder / name for name in FILES]
    for path in paths:
        check_output(path, overwrite, [HERE])
    forecast, picture, animation, report, climatology = paths

    model = load_model(HERE)  # by path, since a run folder of the user's may be called `demo` too
    weather = open_weather("demo")
    log.info("The demo's weather is simulated: it never happened, and the model never saw it.")
    rollout = model.rollout(weather, "5d", start=START)
    log.info("%s", rollout)
    rollout.write(forecast, overwrite)

    log.info("Drawing the forecast, and scoring it against the simulation")
    figure = plots.weather_map(forecast, variables="t,msl", levels=850, lead="3d")
    plots.save(figure, picture, overwrite=overwrite)
    plots.animate(forecast, animation, variables="total_precipitation_6hr,msl", overwrite=overwrite)
    shutil.copyfile(CLIMATOLOGY, climatology)
    scored = model.task.target_variables  # the climatology has no wind speed
    scores = evaluate(
        forecast,
        weather,
        climatology=CLIMATOLOGY,
        variables=scored,
        report=report,
        overwrite=overwrite,
    )
    return folder, scores


def _new_folder() -> Path:
    """`graphcast-demo`, or else `graphcast-demo-2` and so on: earlier runs are left alone."""
    for attempt in itertools.count(1):
        folder = Path(FOLDER if attempt == 1 else f"{FOLDER}-{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder
