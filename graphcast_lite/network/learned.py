"""Blocks with weights of their own. Build them inside `hk.transform`."""

from functools import partial

from graphcast_lite.errors import GraphCastError
from graphcast_lite.network.aggregation import Attention, Max, Mean, Min, Sum
from graphcast_lite.network.block import Block
from graphcast_lite.network.execution.schedule import Schedule
from graphcast_lite.network.mlp import MLP
from graphcast_lite.network.toolkit.globals import GlobalNode, Registers

WEIGHTLESS = {"sum": Sum, "mean": Mean, "max": Max, "min": Min}


def mlp_block(
    latent: int,
    *,
    aggregation: str = "sum",
    heads: int = 4,
    global_node: bool = False,
    registers: bool = False,
    hidden_layers: int = 1,
    schedule: Schedule | None = None,
    name: str = "block",
) -> Block:
    """GraphCast's block: residual MLPs, for a graph whose features all have the width `latent`.

    Args:
        latent: That width.
        aggregation: sum, mean, max, min or attention.
        heads: Of the attention, and of the registers'.
        global_node: The graph has a global vector, which the block reads and updates.
        registers: It has several, which the block reads and updates by attention.
        hidden_layers: Of each MLP.
        schedule: How the work is done.
        name: The beginning of the names of its weights.
    """
    if aggregation not in (*WEIGHTLESS, "attention"):
        raise GraphCastError(
            f"The aggregation is {', '.join(WEIGHTLESS)} or attention, not {aggregation!r}."
        )
    if global_node and registers:
        raise GraphCastError("Choose either a global node or registers.")
    schedule = schedule or Schedule()
    mlp = partial(MLP, latent=latent, hidden_layers=hidden_layers)
    attend = partial(attention, latent, heads)

    # A sum over all of a graph would grow with its size, so the global node takes means.
    hub: GlobalNode | Registers = GlobalNode(Mean(), schedule)
    if registers:
        hub = Registers(attend(f"{name}_read"), attend(f"{name}_write"))
    context = [latent] if global_node or registers else []
    pooled = [latent] if registers else [latent, latent]
    return Block(
        update_edge=mlp([latent, latent, latent, *context], name=f"{name}_edges"),
        update_node=mlp([latent, latent, *context], name=f"{name}_nodes"),
        update_global=mlp([latent, *pooled], name=f"{name}_globals") if context else None,
        aggregation=(
            attend(f"{name}_attention") if aggregation == "attention" else WEIGHTLESS[aggregation]()
        ),
        hub=hub,
        residual=True,
        schedule=schedule,
    )


def attention(width: int, heads: int, name: str = "attention") -> Attention:
    """Attention on features of `width`, with `heads` learned linear queries and keys under `name`.

    The values are the messages themselves, which have been learned already.
    """
    linear = partial(MLP, [width], width, outputs=width, hidden_layers=0)
    return Attention(linear(name=f"{name}_query"), linear(name=f"{name}_key"), heads=heads)
