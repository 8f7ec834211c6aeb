"""The losses of one forecast step.

A loss takes `forecast` `[members, outputs, lat, lon]`, `truth` `[outputs, lat, lon]` and a
`Sphere`, and gives one number for each output channel. A model without noise has one member.
Values are departures from the channel's mean, in units of its typical change over one step.
Where the truth is missing, both are 0.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float

from graphcast_lite.training.harmonics import to_harmonics

Members = Float[Array, "members outputs lat lon"]
Truth = Float[Array, "outputs lat lon"]
ByChannel = Float[Array, " outputs"]

LEAST_POWER = 1e-12  # keeps the root of a zero power differentiable


class Sphere(NamedTuple):
    """The grid, as a loss needs it.

    Attributes:
        area: Each row's share of the globe. The shares add up to 1.
        legendre: The table for `harmonics`. The spectral loss and Python losses have it.
    """

    area: Float[ArrayLike, " lat"]
    legendre: Float[ArrayLike, "order degree lat"] | None = None

    def mean(self, values: Float[Array, "*members outputs lat lon"]) -> ByChannel:
        """The mean of each channel of `values` over the globe, by area, and over any members."""
        means = (values.mean(axis=-1) * self.area).sum(axis=-1)
        return means.reshape(-1, means.shape[-1]).mean(axis=0)

    def harmonics(self, values: Float[Array, "*batch lat lon"]) -> Float[Array, "*batch degree n"]:
        """The spherical-harmonic coefficients of `values`, by total wavenumber."""
        if self.legendre is None:
            raise ValueError("This Sphere was made without a Legendre table.")
        return to_harmonics(values, self.legendre)


Loss = Callable[[Members, Truth, Sphere], ByChannel]


def mse(forecast: Members, truth: Truth, sphere: Sphere) -> ByChannel:
    """The mean squared error: GraphCast's own loss."""
    return sphere.mean((forecast - truth) ** 2)


def mae(forecast: Members, truth: Truth, sphere: Sphere) -> ByChannel:
    """The mean absolute error."""
    return sphere.mean(jnp.abs(forecast - truth))


def huber(forecast: Members, truth: Truth, sphere: Sphere) -> ByChannel:
    """Half the squared error up to one typical change, and linear beyond."""
    return sphere.mean(optax.losses.huber_loss(forecast - truth))


def spectral(forecast: Members, truth: Truth, sphere: Sphere) -> ByChannel:
    """The adjusted mean squared error of Subich et al. (2025), which does not reward blurring.

    With P the power and C the coherence at a total wavenumber, the mean squared error is the sum
    of `(sqrt Px - sqrt Py)^2 + 2 sqrt(Px Py) (1 - C)`. This loss has `max(Px, Py)` in place of
    `sqrt(Px Py)`. It adds the difference to `mse`, so scales finer than the harmonics still count.
    """
    x, y = sphere.harmonics(forecast), sphere.harmonics(truth)
    power_x, power_y = ((each**2).sum(axis=-1) + LEAST_POWER for each in (x, y))
    geometric_mean = jnp.sqrt(power_x) * jnp.sqrt(power_y)
    coherence = (x * y).sum(axis=-1) / geometric_mean
    adjustment = 2 * (jnp.maximum(power_x, power_y) - geometric_mean) * (1 - coherence)
    return mse(forecast, truth, sphere) + adjustment.sum(axis=-1).mean(axis=0)


def crps(forecast: Members, truth: Truth, sphere: Sphere, bias: float = 0.05) -> ByChannel:
    """The almost fair continuous ranked probability score of Lang et al. (2024).

    `bias=0` gives the fair score, which in training would leave one member unconstrained.
    """
    count = len(forecast)
    distances = sum(jnp.abs(forecast[i] - forecast[j]) for i in range(count) for j in range(i))
    spread = (1 - bias / count) * distances / max(count * (count - 1), 1)
    return sphere.mean(jnp.abs(forecast - truth).mean(axis=0) - spread)


LOSSES: dict[str, Loss] = {
    "mse": mse,
    "mae": mae,
    "huber": huber,
    "spectral": spectral,
    "crps": crps,
}
