"""ERA5 from its public Zarr copies: WeatherBench 2's where they will do, else ARCO-ERA5."""

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.remote import base_url
from graphcast_lite.weather.sources.feeds import LEVELS, STATIC
from graphcast_lite.weather.times import HOUR, format_time, parse_time
from graphcast_lite.weather.variables import accumulation_window

ARCO = "gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"  # hourly, to last week
# 6-hourly, 13 levels. Its coarser stores hold area means, so they are not what `regrid` gives.
WEATHERBENCH = (
    "weatherbench2/datasets/era5/1959-2023_01_10-wb13-6h-1440x721_with_derived_variables.zarr"
)
WEATHERBENCH_YEARS = (np.datetime64("1959-01-02T00"), np.datetime64("2023-01-10T18"))


def open_era5(
    needs: Needs | None,
    start: np.datetime64 | None,
    end: np.datetime64 | None,
    every: np.timedelta64 | None,
) -> xr.Dataset:
    """The needed variables of the cheapest store that has them. No field is fetched yet.

    The arguments are `fetch_source`'s, parsed.
    """
    names = [*needs.upper_air, *needs.surface, *needs.static] if needs else []
    if (
        needs
        and start is not None
        and end is not None
        and _weatherbench_covers(needs, start, end, every)
    ):
        era5 = open_store(WEATHERBENCH)
        if set(names) <= set(era5):
            return _only(era5, names)

    era5 = open_store(ARCO)
    # Its time axis runs from 1900 to 2050. The attributes say which days are filled.
    first = parse_time(era5.attrs["valid_time_start"])
    last = parse_time(era5.attrs.get("valid_time_stop_era5t") or era5.attrs["valid_time_stop"])
    last += 23 * HOUR
    if start is not None and end is not None and (start < first or end > last):
        raise GraphCastError(
            f"ERA5 has no {format_time(start if start < first else end)}: its public copy runs "
            f"from {format_time(first)} to {format_time(last)}. For recent days use ifs or gfs."
        )
    names = ["total_precipitation" if accumulation_window(name) else name for name in names]
    return _only(era5, names) if names else era5


def open_store(path: str) -> xr.Dataset:
    """One of the stores above, lazily."""
    from graphcast_lite.weather.remote_zarr import RemoteStore  # zarr is slow to import

    url = f"{base_url('ERA5')}/{path}"
    try:
        return xr.open_zarr(
            RemoteStore(url), chunks=None, consolidated=True, zarr_format=2, decode_timedelta=False
        )
    except GraphCastError:
        raise
    except (FileNotFoundError, KeyError, ValueError):
        raise GraphCastError(
            f"The server has no readable ERA5 store at {path}. "
            "A mirror in GRAPHCAST_LITE_ERA5_URL must hold that path."
        ) from None


def _only(era5: xr.Dataset, names: list[str]) -> xr.Dataset:
    """The static fields come along, as they cost nothing until read."""
    return era5[[name for name in dict.fromkeys([*names, *STATIC]) if name in era5]]


def _weatherbench_covers(
    needs: Needs, start: np.datetime64, end: np.datetime64, every: np.timedelta64 | None
) -> bool:
    first, last = WEATHERBENCH_YEARS
    return bool(
        set(needs.levels) <= set(LEVELS)
        and first <= start - (needs.frames - 1) * needs.time_step
        and end <= last
        and not any(gap % (6 * HOUR) for gap in (start - first, needs.time_step, every) if gap)
    )
