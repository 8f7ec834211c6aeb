"""Graph networks, and GraphCast built from them. Arrays in, arrays out.

Read `reference` first, then `block` and `graphcast`.
"""

from graphcast_lite.network.aggregation import Aggregation, Attention, Max, Mean, Min, Sum
from graphcast_lite.network.architecture import Architecture
from graphcast_lite.network.block import Block
from graphcast_lite.network.execution.schedule import Schedule
from graphcast_lite.network.graphcast import GraphCast
from graphcast_lite.network.learned import attention, mlp_block
from graphcast_lite.network.mlp import MLP
from graphcast_lite.network.toolkit.compositions import (
    encode_process_decode,
    recurrent,
    repeat,
    stack,
)
from graphcast_lite.network.toolkit.diagnostics import (
    hops,
    mesh_diameter,
    node_diversity,
    receptive_field,
)
from graphcast_lite.network.toolkit.globals import GlobalNode, Registers
from graphcast_lite.network.toolkit.graphs import make_graph

__all__ = [
    "MLP",
    "Aggregation",
    "Architecture",
    "Attention",
    "Block",
    "GlobalNode",
    "GraphCast",
    "Max",
    "Mean",
    "Min",
    "Registers",
    "Schedule",
    "Sum",
    "attention",
    "encode_process_decode",
    "hops",
    "make_graph",
    "mesh_diameter",
    "mlp_block",
    "node_diversity",
    "receptive_field",
    "recurrent",
    "repeat",
    "stack",
]
