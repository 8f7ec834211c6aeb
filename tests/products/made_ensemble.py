"""A small forecast of random but plausible weather, with every input of a derived variable."""

import numpy as np

from graphcast_lite.weather.forecasts import as_forecast

STEP = np.timedelta64(6, "h")
SURFACE = {
    "2m_temperature": (285, 305),
    "2m_dewpoint_temperature": (260, 285),
    "10m_u_component_of_wind": (-15, 15),
    "10m_v_component_of_wind": (-15, 15),
    "total_precipitation_6hr": (0, 0.01),
}
UPPER_AIR = {
    "temperature": (255, 300),
    "specific_humidity": (1e-5, 0.001),
    "geopotential": (4.9e4, 5.8e4),
    "u_component_of_wind": (-40, 40),
    "v_component_of_wind": (-40, 40),
}


def made(starts=("2024-01-10T00",), leads=8, members=None, attrs=None, **grid):
    grid = {"latitude": np.linspace(-90, 90, 7), "longitude": np.arange(0.0, 360, 30), **grid}
    outer = (*([members] if members else []), len(starts), leads)
    shape = len(grid["latitude"]), len(grid["longitude"])
    random = np.random.default_rng(0)
    fields = {name: random.uniform(*ends, (*outer, *shape)) for name, ends in SURFACE.items()}
    fields |= {name: random.uniform(*ends, (*outer, 2, *shape)) for name, ends in UPPER_AIR.items()}
    fields["geopotential"][..., 1, :, :] /= 4
    return as_forecast(
        {name: values.astype("f4") for name, values in fields.items()},
        starts=np.array(starts, "M8[ns]"),
        leads=STEP * np.arange(1, leads + 1),
        level=[500, 850],
        time_step=STEP,
        members=np.arange(members) if members else None,
        attrs=attrs or {},
        **grid,
    )
