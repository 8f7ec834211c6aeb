"""Spherical harmonics on a global latitude-longitude grid."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from graphcast_lite.weather.grid import Grid, area_weights


def degree_count(grid: Grid) -> int:
    """How many total wavenumbers, from 0, the grid resolves."""
    rows, columns = grid.shape
    return max(1, min(rows - 1, (columns + 1) // 2))


def legendre_table(grid: Grid) -> Float[np.ndarray, "order degree lat"]:
    """The associated Legendre functions that `grid` resolves, times each row's share of the area.

    The three-term recurrence takes its coefficients from the grid (Stieltjes' procedure). The
    functions are then exactly orthonormal under the loss's area weights, on any latitudes.
    """
    rows, count = len(grid.latitude), degree_count(grid)
    angle, orders = np.deg2rad(grid.latitude), np.arange(count)
    root_area = np.sqrt(area_weights(grid.latitude) / rows)
    # An order above 0 stands for its negative too.
    factor = np.where(orders, 2**0.5, 1)[:, None] * root_area

    table = np.zeros((count, count, rows), np.float32)
    current = root_area * np.cos(angle) ** orders[:, None]
    previous = np.zeros_like(current)
    for above in range(count):  # degree minus order
        order = orders[: count - above]
        current, previous = current[order], previous[order]
        current /= np.linalg.norm(current, axis=1, keepdims=True)
        table[order, order + above] = current * factor[order]
        following = np.sin(angle) * current
        for known in (current, previous):
            following -= known * (following * known).sum(axis=1, keepdims=True)
        previous, current = current, following
    return table


def to_harmonics(
    fields: Float[ArrayLike, "*batch lat lon"], table: Float[ArrayLike, "order degree lat"]
) -> Float[Array, "*batch degree coefficients"]:
    """Real coefficients by degree (total wavenumber). Their squares sum to that degree's power."""
    table = jnp.asarray(table)
    waves = jnp.fft.rfft(jnp.asarray(fields), norm="forward")[..., : len(table)]
    parts = jnp.stack([waves.real, waves.imag], axis=-1)
    coefficients = jnp.einsum("...jmp,mlj->...lmp", parts, table, precision="highest")
    return coefficients.reshape(*coefficients.shape[:-2], -1)
