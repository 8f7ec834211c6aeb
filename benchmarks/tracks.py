"""How far our cyclone tracks agree with PyStormTracker's, on analyses of sea-level pressure.

pip install pystormtracker    # needs Python 3.12
python benchmarks/tracks.py era5_msl.zarr [--tracker hodges --days 10]
"""

import argparse
import time

import numpy as np
import pandas as pd
import pystormtracker
from scipy.spatial import KDTree

from graphcast_lite.products.cyclones import tracks
from graphcast_lite.products.cyclones.centres import EARTH_RADIUS, unit_vectors
from graphcast_lite.weather import open_weather

PRESSURE = "mean_sea_level_pressure"
NEAR = 300  # km, about one grid spacing at 2.5 degrees
DEEP = 98_000  # Pa


def storms(table: pd.DataFrame) -> pd.DataFrame:
    """The tracks that last a day and reach 980 hPa, which any tracker should find."""
    by_track = table.groupby("name")
    long = by_track[PRESSURE].transform("size") >= 5
    return table[long & (by_track[PRESSURE].transform("min") <= DEEP)].reset_index(drop=True)


def agreement(these: pd.DataFrame, others: pd.DataFrame) -> str:
    """How many of the centres and steps of `these` tracks are in `others` too."""

    def points(table: pd.DataFrame) -> np.ndarray:
        km = EARTH_RADIUS * unit_vectors(table.latitude.values, table.longitude.values)
        return np.c_[km, table.valid_time.to_numpy("M8[s]").astype(float)]

    distance, nearest = KDTree(points(others)).query(points(these))
    found, partner = distance <= NEAR, others["name"].to_numpy()[nearest]
    steps = (these["name"].values[1:] == these["name"].values[:-1]) & found[1:] & found[:-1]
    return (
        f"{these['name'].nunique()} tracks, {len(these):,} centres: {found.mean():.1%} found, "
        f"a median {np.median(distance[found]):.0f} km apart; "
        f"{(partner[1:] == partner[:-1])[steps].mean():.1%} of the steps between those linked too"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("analyses")
    parser.add_argument("--tracker", choices=["simple", "hodges"], default="simple")
    parser.add_argument("--days", type=int, default=90)
    arguments = parser.parse_args()
    weather = open_weather(arguments.analyses).isel(time=slice(4 * arguments.days)).load()

    began = time.process_time()
    ours = tracks(weather)
    middle = time.process_time()
    field, serial = weather[PRESSURE].rename("msl"), {"backend": "serial"}
    if arguments.tracker == "simple":
        tracker = pystormtracker.SimpleTracker(feature_refinement="quadratic", **serial)
        found = tracker.track(field, "msl", detection_mode="min")
    else:
        tracker = pystormtracker.HodgesTracker(feature_refinement="quadratic", **serial)
        found = tracker.track(field, "msl", detection_mode="min", object_threshold=101_000)
    print(f"CPU seconds: ours {middle - began:.1f}, theirs {time.process_time() - middle:.1f}")
    theirs = pd.DataFrame(
        {
            "name": found.point_track_ids(),
            "latitude": found.lats,
            "longitude": found.lons,
            "valid_time": found.times.astype("M8[ms]"),
            PRESSURE: found.variables["msl"],
        }
    )
    print("Their storms in our tracks:", agreement(storms(theirs), ours))
    print("Our storms in their tracks:", agreement(storms(ours), theirs))


if __name__ == "__main__":
    main()
