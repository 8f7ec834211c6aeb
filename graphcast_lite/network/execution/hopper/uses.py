"""Each way in which a step uses the kernel, with random operands, to check it on."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from graphcast_lite.network.execution.hopper.operands import (
    HALF,
    TILE,
    WIDTH,
    FusedMLP,
    Groups,
    Results,
    Term,
    Weights,
)

Operands = tuple[Weights, Array | None, tuple[Term, ...], Groups | None]


class Use(NamedTuple):
    """With `x`, there is a first product. A residual is always `x` itself."""

    x: bool = True
    gathered: tuple[bool, ...] = ()  # for each term, whether it has row indices
    residual: bool = False
    slots: int = 0
    outputs: int | None = None  # given for an MLP without LayerNorm

    def operands(self, rows: int) -> Operands:
        """Seeded random operands for `run`."""
        random = np.random.default_rng(0)

        def normal(*shape: int, spread: float = 1, dtype: DTypeLike = jnp.bfloat16) -> Array:
            return jnp.asarray((spread * random.standard_normal(shape, np.float32)).astype(dtype))

        def term(gathered: bool) -> Term:
            if not gathered:
                return Term(normal(rows, WIDTH, spread=0.3))
            indices = random.integers(rows // 5, size=rows, dtype=np.int32)
            return Term(normal(rows // 5, WIDTH, spread=0.3), jnp.asarray(indices))

        outputs = self.outputs or WIDTH
        weights = Weights(
            normal(WIDTH, WIDTH, spread=0.02) if self.x else None,
            None if self.gathered else normal(WIDTH, spread=0.2, dtype=np.float32),
            normal(WIDTH, outputs, spread=0.04),
            normal(outputs, spread=0.2, dtype=np.float32),
            None if self.outputs else 1 + normal(1, WIDTH, spread=0.2),
            None if self.outputs else normal(1, WIDTH, spread=0.2),
        )
        groups = None
        if self.slots:
            filled = jnp.asarray(random.random(rows) < 0.9, jnp.float32)
            groups = Groups(filled, self.slots, rows // TILE * (TILE // self.slots) - 5)
        x = normal(rows, WIDTH) if self.x else None
        return weights, x, tuple(map(term, self.gathered)), groups

    def run(self, mlp: FusedMLP, operands: Operands) -> Results:
        """The results of the kernel or of its twin."""
        weights, x, terms, groups = operands
        return mlp(weights, x, terms, x if self.residual else None, groups)


USES = {
    "embedding": Use(),
    "encoder's edges": Use(x=False, gathered=(True, True, True), slots=8),
    "grid nodes": Use(residual=True),
    "mesh edges": Use(gathered=(True, True), residual=True, slots=6),
    "receiving nodes": Use(gathered=(False,), residual=True),
    "decoder's edges": Use(x=False, gathered=(True, True, True), slots=3),
    "output": Use(outputs=HALF),
}
# What other grids and other variables lead to.
RARER_USES = {
    **{f"{slots} slots": USES["encoder's edges"]._replace(slots=slots) for slots in (2, 4, 5, 7)},
    "wide output": Use(outputs=WIDTH),
}
