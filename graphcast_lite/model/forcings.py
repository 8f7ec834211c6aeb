"""Forcings: fields that the model reads at every step and does not predict.

Those in `COMPUTED` follow from time and position. A time needs float64, which accelerators lack,
so the host reduces each time to a few angles, and the step computes the fields from those on the
device. Any other forcing is given: see `given_forcings.py`.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from numpy import cos, pi, sin

SOLAR_CONSTANT = 1361.0  # W/m2
DAY = 86400.0  # seconds
HALF_HOUR = pi / 24  # as an angle of the Earth's rotation


class Forcings(NamedTuple):
    """All that a model is told about each of some times. Every array has time as its first axis.

    Attributes:
        clock: The times, from `read_clock`.
        given: The forcings that are not computed, in physical units. An axis along which one does
            not vary may have length 1.
    """

    clock: Float[Array | np.ndarray, "times 5"]
    given: Mapping[str, Float[ArrayLike, "times lat lon"]]

    def window(self, first: int | Array, count: int) -> "Forcings":
        """The `count` times from position `first`, which may be a traced value."""
        if isinstance(first, jax.core.Tracer):
            return jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, first, count), self)
        if not 0 <= first <= len(self.clock) - count:
            raise IndexError(
                f"{count} times from position {first} are not among {len(self.clock)}."
            )
        return jax.tree.map(lambda x: x[first : first + count], self)


class Clock(NamedTuple):
    """The time at Greenwich, in radians. The sun is as it stood half an hour earlier."""

    year: Float[ArrayLike, "*times"]
    day: Float[ArrayLike, "*times"]
    hour_angle: Float[ArrayLike, "*times"]
    declination: Float[ArrayLike, "*times"]
    irradiance: Float[ArrayLike, "*times"]  # W/m2


def read_clock(times: np.ndarray) -> Float[np.ndarray, "*times 5"]:
    """The fields of `Clock` for each of `times` (datetime64), along a last axis.

    The orbital formulas are those of ECMWF's IFS, which made ERA5 (`fctast.h` in ecLand), with the
    constants of DeepMind's `solar_radiation.py`.
    """
    days = (times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    since_2000 = (times - np.datetime64("2000-01-01T12:30")) / np.timedelta64(1, "D")
    years = since_2000 / 365.25
    a, m, s = 1.7535 + 6.283076 * years, 6.240041 + 6.283020 * years, 4.8951 + 6.283076 * years
    distance = 1.0001 - 0.0163 * sin(a) + 0.0037 * cos(a)
    ecliptic = 4.8952 + 6.283320 * years - 0.0075 * sin(a) - 0.0326 * cos(a)
    ecliptic += 0.0002 * cos(2 * a) - 0.0003 * sin(2 * a)
    equation_of_time = 591.8 * sin(2 * s) - 459.4 * sin(m) + 39.5 * sin(m) * cos(2 * s)
    equation_of_time -= 12.7 * sin(4 * s) + 4.8 * sin(2 * m)
    clock = Clock(
        year=2 * pi * (days / 365.24219 % 1),
        day=2 * pi * (days % 1),
        hour_angle=2 * pi * ((since_2000 + equation_of_time / DAY) % 1),
        declination=np.arcsin(sin(0.409093) * sin(ecliptic)),
        irradiance=SOLAR_CONSTANT / distance**2,
    )
    return np.stack(clock, axis=-1, dtype=np.float32)


def _solar_radiation(now: Clock, lat: Array, lon: Array) -> Array:
    """Energy at the top of the atmosphere over the past hour, in J/m2.

    The sun's height is `steady + swing * cos(angle)`, integrated between sunrise and sunset.
    """
    steady = jnp.sin(lat) * jnp.sin(now.declination)
    swing = jnp.maximum(jnp.cos(lat) * jnp.cos(now.declination), 1e-12)
    sunset = jnp.arccos(jnp.clip(-steady / swing, -1, 1))  # 0 in polar night, pi in polar day
    # The day is symmetric about noon, so fold it; the hour may still run on past midnight.
    middle = jnp.abs((now.hour_angle + lon + pi) % (2 * pi) - pi)

    def sunlit(middle: Array) -> Array:
        first, last = (jnp.clip(middle + side, -sunset, sunset) for side in (-HALF_HOUR, HALF_HOUR))
        return steady * (last - first) + swing * (jnp.sin(last) - jnp.sin(first))

    height = jnp.maximum(sunlit(middle) + sunlit(middle - 2 * pi), 0)
    return height * now.irradiance * DAY / (2 * pi)


class Computed(NamedTuple):
    """A forcing that follows from the clock, the latitude and the longitude, in radians."""

    field: Callable[[Clock, Array, Array], Array]
    cycles: tuple[str, ...]  # what it varies with: "day", "year" or both


COMPUTED = {
    "day_progress_cos": Computed(lambda now, lat, lon: jnp.cos(now.day + lon), ("day",)),
    "day_progress_sin": Computed(lambda now, lat, lon: jnp.sin(now.day + lon), ("day",)),
    "toa_incident_solar_radiation": Computed(_solar_radiation, ("day", "year")),
    "year_progress_cos": Computed(lambda now, lat, lon: jnp.cos(now.year), ("year",)),
    "year_progress_sin": Computed(lambda now, lat, lon: jnp.sin(now.year), ("year",)),
}
FORCINGS = tuple(COMPUTED)


def forcing_fields(
    clock: Float[ArrayLike, "times 5"],
    latitude: Float[ArrayLike, " lat"],
    longitude: Float[ArrayLike, " lon"],
) -> dict[str, Float[Array, "times lat lon"]]:
    """Every computed forcing by name, at the times of `clock`, on a grid given in degrees."""
    now = Clock(*jnp.asarray(clock).T[..., None, None])
    lat, lon = jnp.deg2rad(latitude)[:, None], jnp.deg2rad(longitude)
    shape = len(jnp.asarray(clock)), len(lat), len(lon)
    return {
        name: jnp.broadcast_to(row.field(now, lat, lon), shape) for name, row in COMPUTED.items()
    }
