"""Smooth random fields on the sphere, for perturbing a start."""

import numpy as np
from jaxtyping import Float

# Points d apart correlate as exp(-d² / 2 LENGTH²), with both in Earth radii: 600 km.
LENGTH = 600 / 6371
# Spherical harmonics beyond this degree would hold under 0.3% of the variance.
DEGREE = 36


def perturbation(
    seed: int,
    member: int,
    start: np.datetime64,
    latitude: Float[np.ndarray, " latitude"],
    longitude: Float[np.ndarray, " longitude"],
    channels: int,
) -> Float[np.ndarray, "channels latitude longitude"]:
    """Gaussian noise with variance 1 at every point, and zeros for member 0.

    The noise is a sum of spherical harmonics with random weights, so it is continuous at the date
    line and the poles, and the same arguments sample the same field on any grid.
    """
    if member == 0:
        return np.zeros((channels, len(latitude), len(longitude)), np.float32)
    seconds = int(np.array(start, "datetime64[s]").astype(np.int64))
    # Seeds must not be negative, and starts before 1970 are.
    random = np.random.default_rng([int(part) % 2**64 for part in (seed, member, seconds)])
    weights = random.standard_normal((channels, 2, DEGREE + 1, DEGREE + 1), np.float32)

    # Sum over degrees at each latitude first, then over orders along each latitude circle.
    waves = np.einsum("cpnm,nmy->cypm", weights, _profiles(latitude), optimize=True)
    angles = np.outer(np.arange(DEGREE + 1), np.deg2rad(np.asarray(longitude, float)))
    circles = np.concatenate([np.cos(angles), np.sin(angles)]).astype(np.float32)
    noise = waves.reshape(-1, len(circles)) @ circles
    return noise.reshape(channels, len(latitude), len(longitude))


def _profiles(latitude: np.ndarray) -> Float[np.ndarray, "degree order latitude"]:
    """Each harmonic from south to north, scaled so that their squares sum to 1 everywhere."""
    from scipy.special import sph_legendre_p_all  # slow to import, and rarely needed

    colatitude = np.deg2rad(90 - np.asarray(latitude, float))
    profiles = sph_legendre_p_all(DEGREE, DEGREE, colatitude)[0, :, : DEGREE + 1]
    profiles[:, 1:] *= np.sqrt(2)  # a sine and a cosine stand for the orders +m and -m
    degree = np.arange(DEGREE + 1)
    profiles *= np.exp(-degree * (degree + 1) * LENGTH**2 / 4)[:, None, None]
    return (profiles / np.sqrt((profiles**2).sum((0, 1)))).astype(np.float32)
