"""The commands that the demo suggests."""

import shlex
from pathlib import Path

NEXT_STEPS = {
    "See what the demo's model and weather hold": ["inspect demo"],
    "Make an ensemble, score it, and draw it for London": [
        "forecast demo --model demo-ensemble --start 2004-01-20T00 --members 8 -o {}/ensemble.nc",
        "evaluate {}/ensemble.nc demo --climatology {}/climatology.nc",
        "plot {}/ensemble.nc --point 51.5,0 --truth demo -o {}/london.png",
    ],
    "Find what tomorrow's pressure over Britain depends on": [
        "sensitivity demo --model demo --variables msl --region 50,60,-10,2 --map {}/origin.png"
    ],
    "Train a model of your own": ["train demo --set updates=200 -o {}/run"],
    "Forecast real weather with DeepMind's weights (downloads both)": [
        "forecast era5 --model graphcast-small --start 2022-01-01T00 --lead 2d -o {}/era5.nc"
    ],
}


def next_steps(folder: Path) -> dict[str, list[str]]:
    """Command lines by their purpose, in the order to run them. They write into `folder`."""
    place = shlex.quote(folder.as_posix())
    place = f"./{place}" if place.startswith("-") else place  # or it would read as an option
    return {
        purpose: [f"graphcast-lite {line.replace('{}', place)}" for line in lines]
        for purpose, lines in NEXT_STEPS.items()
    }
