"""What the kernel and its twin are given."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Array, BFloat16, Float32, Int32

WIDTH = 512  # of the inputs and the hidden layer
HALF = 256  # the columns of a product that fit in registers
TILE = 64  # the rows that one warpgroup (128 threads) works on at a time
ROW_MULTIPLE = 2 * TILE  # two warpgroups share each piece of the weights

# A product leaves a thread with columns 0, 1, 8, 9, 16, 17, 24, 25 (plus 2, 4 or 6) of every 32.
# In this order those are 16 adjacent bytes, which is one load. The permutation is its own inverse.
THREAD_ORDER = np.arange(WIDTH).reshape(-1, 4, 4, 2).transpose(0, 2, 1, 3).ravel()


class Weights(NamedTuple):
    """An MLP's weights. The first layer is halved, because swish(2h) = h + h tanh(h)."""

    w0: BFloat16[Array, "512 512"] | None  # for `x`
    b0: Float32[Array, " 512"] | None  # None if one of the terms includes it
    w1: BFloat16[Array, "512 outputs"]  # 256 or 512 outputs; centred, if there is a LayerNorm
    b1: Float32[Array, " outputs"]
    scale: BFloat16[Array, "1 512"] | None  # LayerNorm's, in THREAD_ORDER
    offset: BFloat16[Array, "1 512"] | None


class Term(NamedTuple):
    """`table[rows]`: an input that has been multiplied by its share of the first layer.

    Its columns are in THREAD_ORDER. Without `rows`, row i of the table belongs to row i of the
    result. Indices are not checked.
    """

    table: BFloat16[Array, "entries 512"]
    rows: Int32[Array, " rows"] | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Groups:
    """Rows to add up. Each tile begins with `TILE // slots` groups of `slots` adjacent rows."""

    filled: Float32[Array, " rows"]  # 0 for a row that is padding, otherwise 1
    slots: int = field(metadata={"static": True})
    count: int = field(metadata={"static": True})  # of sums; any later groups are dropped


class Results(NamedTuple):
    rows: BFloat16[Array, "rows outputs"] | None  # None if there are sums and no residual
    sums: BFloat16[Array, "groups 512"] | None


class FusedMLP(Protocol):
    """The signature of the kernel and of its twin."""

    def __call__(
        self,
        weights: Weights,
        x: BFloat16[Array, "rows 512"] | None,
        terms: tuple[Term, ...] = (),
        residual: BFloat16[Array, "rows 512"] | None = None,
        groups: Groups | None = None,
    ) -> Results: ...
