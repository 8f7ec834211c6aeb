"""Applying an update to features, with the checks that JAX would report obscurely."""

from jaxtyping import Array, Float

from graphcast_lite.errors import GraphCastError


def merge(old: Array | None, update: Array, rows: int) -> Float[Array, "rows width"]:
    """The update added to the old features, or by itself if they are None. It must have `rows`."""
    shape: tuple[int, ...] = getattr(update, "shape", ())
    if len(shape) != 2 or shape[0] != rows:
        raise GraphCastError(
            f"An update must return an array of shape [{rows}, width] here, not "
            f"{shape or update}. For a width of 1, use keepdims=True or x[:, None]."
        )
    if old is not None and old.shape != shape:
        raise GraphCastError(
            f"A residual block cannot add an update of shape {shape} to features of shape "
            f"{old.shape}. Embed the features first, or set residual=False."
        )
    return update if old is None else old + update
