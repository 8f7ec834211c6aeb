"""Zonal power spectra, which show the small scales that a forecast has smoothed away."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from jaxtyping import Float

from graphcast_lite.verification.batches import Batch
from graphcast_lite.verification.frames import at_stations
from graphcast_lite.verification.regions import EARTH_RADIUS
from graphcast_lite.weather.forecasts import LEAD

BAND = (30, 60)  # degrees from the equator: the storm tracks, as in WeatherBench 2's figures


def zonal_power(
    fields: Float[np.ndarray, "... latitude longitude"], latitude: Float[np.ndarray, " latitude"]
) -> Float[np.ndarray, "... wavenumber"]:
    """Power by wavenumber, averaged over rows. A row's sums to the integral of its square."""
    points = fields.shape[-1]
    waves = np.fft.rfft(fields.astype(float), norm="forward")
    power = waves.real**2 + waves.imag**2
    power[..., 1 : (points + 1) // 2] *= 2  # these stand for their negative wavenumbers too
    circumference = 2 * np.pi * EARTH_RADIUS * np.cos(np.deg2rad(latitude))
    return circumference @ power / len(latitude)


def band_rows(grid: xr.Dataset | xr.DataArray) -> np.ndarray:
    """The rows in `BAND`; none unless they go evenly round the globe."""
    if at_stations(grid):
        return np.array([], int)
    longitude, distance = grid.longitude.values, np.abs(grid.latitude.values)
    even = len(longitude) > 3 and np.allclose(np.diff(longitude), 360 / len(longitude), atol=2e-3)
    return np.flatnonzero(even & (distance >= BAND[0]) & (distance <= BAND[1]))


class Spectra:
    """The mean spectra of a forecast's `field` and of the truth, at some `leads` by position.

    An ensemble's is the mean of its members' spectra, since its mean is smooth by design.
    """

    def __init__(self, field: xr.DataArray, leads: Sequence[int]) -> None:
        self.field, self.leads, self.rows = field, list(leads), band_rows(field)
        self.latitude = field.latitude.values[self.rows]
        shape = len(leads), field.sizes.get("level", 1), field.sizes["longitude"] // 2 + 1
        self.sums, self.counts = np.zeros((2, *shape)), np.zeros(shape)

    def add(self, batch: Batch) -> None:
        """Take in a batch of this field. A case with NaN in the band is left out."""
        for case in np.flatnonzero(np.isin(batch.leads, self.leads)):
            pair = batch.forecasts[0][:, case], batch.truth[None, case]
            power = [zonal_power(fields[:, self.rows], self.latitude).mean(0) for fields in pair]
            if np.isfinite(power).all():
                place = self.leads.index(batch.leads[case]), batch.level
                self.sums[:, *place] += power
                self.counts[place] += 1

    def mean(self) -> xr.DataArray:
        """By source ("forecast", "truth"), lead, level if there is one, and wavenumber."""
        field = self.field
        with np.errstate(invalid="ignore"):
            values = self.sums / self.counts
        coords = {
            "source": ["forecast", "truth"],
            LEAD: field[LEAD].values[self.leads],
            "level": field.level.variable if "level" in field.dims else [0],
            "wavenumber": np.arange(values.shape[-1]),
        }
        units = {"units": f"({field.attrs.get('units', '1')})² m"}
        mean = xr.DataArray(values, coords, tuple(coords), field.name, units)
        return mean if "level" in field.dims else mean.isel(level=0, drop=True)
