"""Made-up weather, and a network so small that compiling it is all the cost."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import xarray as xr

DIMS = ("time", "latitude", "longitude")
START = np.datetime64("2020-01-01T00", "ns")
STEP = np.timedelta64(6, "h")
# Written by release 0.1.0: `run` stopped after 3 of 6 updates, and `finished` did not stop.
FORMAT_1 = Path(__file__).parent / "format_1"

# Tests that keep to this network and to `tracer`'s grid share one compilation.
TINY = {
    "batch_size": 1,
    "model": {"mesh_size": 0, "latent_size": 8, "gnn_msg_steps": 1},
    "optimizer": {"name": "adamw"},
    "validation": {"lead": "6h", "samples": 2, "every": 2},
    "stages": [
        {"updates": 4, "learning_rate": 1e-2, "warmup": 2},
        {"updates": 2, "steps": 2, "learning_rate": 1e-3},
    ],
}
ONE_STAGE = TINY | {"stages": [{"updates": 2}]}


def tracer(frames=40, rows=7, step=STEP, seed=0, speed=15):
    """Smooth random waves that drift east by `speed` degrees a frame."""
    random = np.random.default_rng(seed)
    latitude, longitude = np.linspace(-90, 90, rows), np.arange(0, 360, 180 / (rows - 1))
    lat = np.deg2rad(latitude)[:, None]
    lon = np.deg2rad(longitude - speed * np.arange(frames)[:, None, None])
    values = sum(
        np.cos(lat)
        * np.cos(n * lat + random.uniform(0, 7))
        * np.sin(m * lon + random.uniform(0, 7))
        for m in (1, 2, 3)
        for n in (1, 2)
    )
    # Without noise some gradients are zero but for rounding, which Adam would blow up.
    values += random.normal(0, 0.01, values.shape) + random.normal(0, 0.01, (frames, 1, 1))
    return xr.Dataset(
        {"tracer": (DIMS, values.astype("float32"), {"units": "ppm"})},
        {"time": START + step * np.arange(frames), "latitude": latitude, "longitude": longitude},
    )


def weights_of(model):
    return np.concatenate([np.ravel(w) for w in jax.tree.leaves(model.params)])


def table(run, name="training"):
    """Without the timings, which no two runs share."""
    rows = pd.read_csv(run / f"{name}.csv")
    return rows.drop(columns=["samples_per_second", "waiting_for_data"], errors="ignore")
