"""Keeping each use of the kernel on disk in lowered form, beside JAX's compiled programs.

JAX looks in its own cache only after it has lowered a program. For the kernel's uses that takes
seconds, which is more than the kernel saves in a 10-day forecast.
"""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax
import jaxlib
from jax import export
from jaxtyping import Array, BFloat16

from graphcast_lite.network.execution.hopper.operands import (
    Groups,
    Results,
    Term,
    Weights,
)


@cache
def kernel_version() -> str:
    """A digest of this package's source and of JAX's version."""
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    return _digest(repr((sources, jax.__version__, jaxlib.__version__)).encode())


def remembered_mlp(
    weights: Weights,
    x: BFloat16[Array, "rows 512"] | None,
    terms: tuple[Term, ...] = (),
    residual: BFloat16[Array, "rows 512"] | None = None,
    groups: Groups | None = None,
) -> Results:
    """`launch.fused_mlp` for this machine's card, lowered once for operands of these shapes."""
    # Importing Pallas also registers the code that starts a kernel.
    from graphcast_lite.network.execution.hopper.launch import fused_mlp

    cores = getattr(jax.local_devices()[0], "core_count", 132)  # with no card, an H100's
    in_place = x is residual
    arrays, structure = jax.tree.flatten(
        (weights, x, terms, None if in_place else residual, groups)
    )
    shapes = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]

    def on_arrays(*arrays: Array) -> tuple[Array | None, Array | None]:
        weights, x, terms, residual, groups = jax.tree.unflatten(structure, arrays)
        rows, sums = fused_mlp(weights, x, terms, x if in_place else residual, groups, cores)
        return rows, sums

    name = _digest(repr((kernel_version(), cores, in_place, structure, shapes)).encode())
    folder = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
    file = Path(folder, f"kernel-{name}") if folder and "://" not in folder else None
    lowered = _read(file) if file else None
    if lowered is None:
        lowered = bytes(export.export(jax.jit(on_arrays), platforms=["cuda"])(*shapes).serialize())
        if file:
            _write(file, lowered)
    return Results(*export.deserialize(bytearray(lowered)).call(*arrays))


def _read(file: Path) -> bytes | None:
    """None if the file is missing, damaged or still being written."""
    with suppress(OSError):
        digest, _, lowered = file.read_bytes().partition(b"\n")
        if digest == _digest(lowered).encode():
            return lowered
    return None


def _write(file: Path, lowered: bytes) -> None:
    with suppress(OSError):  # a full or read-only cache costs only time
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(_digest(lowered).encode() + b"\n" + lowered)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
