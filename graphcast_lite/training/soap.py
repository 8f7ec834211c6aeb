"""SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam in the eigenbasis of each matrix's gradients."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

REFRESH = 20  # updates between eigendecompositions
COVARIANCE_DECAY = 0.99
EPSILON = 1e-8

Sides = tuple[Float[Array, "rows rows"], Float[Array, "columns columns"]]


class SoapState(NamedTuple):
    """`mu` is in the weights' own basis, and `nu` in the eigenbasis. A vector has no sides."""

    updates: Int[Array, ""]
    mu: optax.Updates
    nu: optax.Updates
    covariances: PyTree[Sides]
    bases: PyTree[Sides]


def scale_by_soap(b1: float, b2: float) -> optax.GradientTransformation:
    """Like `optax.scale_by_adam` with these decay rates, which it equals for vectors."""

    def init(params: optax.Params) -> SoapState:
        zeros = optax.tree.zeros_like(params)
        sides = jax.tree.map(lambda w: tuple(map(jnp.zeros_like, _covariances(w))), params)
        return SoapState(jnp.zeros((), jnp.int32), zeros, zeros, sides, sides)

    def update(
        gradients: optax.Updates, state: SoapState, params: optax.Params | None = None
    ) -> tuple[optax.Updates, SoapState]:
        latest = jax.tree.map(_covariances, gradients)
        covariances = optax.tree.update_moment(latest, state.covariances, COVARIANCE_DECAY, 1)
        # Eigenvectors come in the order of their eigenvalues, so `nu` carries over to a new basis.
        bases = jax.lax.cond(
            (state.updates < REFRESH) | (state.updates % REFRESH == 0),
            lambda: jax.tree.map(lambda matrix: jnp.linalg.eigh(matrix)[1], covariances),
            lambda: state.bases,
        )
        count = state.updates + 1
        mu = optax.tree.update_moment(gradients, state.mu, b1, 1)
        nu = optax.tree.update_moment(jax.tree.map(_rotate, gradients, bases), state.nu, b2, 2)

        def step(mean: Array, square: Array, basis: Sides) -> Array:
            ratio = _rotate(mean, basis) / (jnp.sqrt(square / (1 - b2**count)) + EPSILON)
            return _rotate(ratio / (1 - b1**count), tuple(side.T for side in basis))

        return jax.tree.map(step, mu, nu, bases), SoapState(count, mu, nu, covariances, bases)

    return optax.GradientTransformation(init, update)


def _covariances(gradient: Array) -> tuple[Array, ...]:
    return (gradient @ gradient.T, gradient.T @ gradient) if gradient.ndim == 2 else ()


def _rotate(values: Array, basis: tuple[Array, ...]) -> Array:
    return basis[0].T @ values @ basis[1] if basis else values
