"""Choosing the fastest schedule that fits in a device's memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp

from graphcast_lite.byte_sizes import format_size, parse_size
from graphcast_lite.errors import GraphCastError
from graphcast_lite.network import Architecture, Schedule
from graphcast_lite.runtime.devices import device_memory

CPU_CHUNK = 2**20  # numbers in a chunk, so that its intermediates stay in a CPU's cache
SLACK = 2**27  # bytes, for the libraries' workspace and the small arrays


@dataclass(frozen=True)
class Job:
    """A forecast on a grid of `nodes` or, with `steps`, `batch` gradients through that many."""

    architecture: Architecture
    precision: str
    weights: int  # how many the network has
    inputs: int  # channels into the network
    outputs: int  # channels out of it, and of a frame
    frames: int  # that a step reads
    nodes: int
    steps: int = 0
    batch: int = 1


def choose_schedule(job: Job, device: jax.Device, memory: str | int | None = None) -> Schedule:
    """The first of `_schedules` that fits in `memory`, by default in the device's."""
    budget = device_memory(device) if memory is None else parse_size(memory)
    needs = {
        schedule: memory_needed(job, schedule, device.platform)
        for schedule in _schedules(job, device.platform)
    }
    # Main memory also holds the input and the output, so a forecast takes half of it if it can.
    shares_memory = memory is None and device.platform == "cpu" and not job.steps
    for limit in (budget // 2, budget) if shares_memory else (budget,):
        for schedule, size in needs.items():
            if size <= limit:
                return schedule
    remedy = "fewer steps, a smaller batch, " if job.steps else ""
    remedy += "--precision bfloat16, " if job.precision == "float32" else ""
    more = "a higher --memory"
    if memory is None and device.platform == "gpu":
        more = "more of the card: JAX takes 75% unless XLA_PYTHON_CLIENT_MEM_FRACTION=0.95 is set"
    raise GraphCastError(
        f"This needs {format_size(min(needs.values()))} of {device.platform.upper()} memory, and "
        f"the limit is {format_size(budget)}. Use {remedy}a smaller model, or {more}."
    )


def _schedules(job: Job, platform: str) -> Iterator[Schedule]:
    """From the fastest to the leanest."""
    if job.steps:
        whole = Schedule()
        yield whole
        yield (whole := replace(whole, recompute_steps=True))
        for rows in (2**18, 2**16):
            chunked = replace(whole, chunk_rows=rows, keep_link_terms=False)
            yield chunked
            yield replace(chunked, recompute_layers=True)
    elif platform == "cpu":
        rows = CPU_CHUNK // job.architecture.latent_size
        for keep in (True, False):
            yield Schedule(rows, rows, keep_link_terms=keep, gradient=False)
    else:
        yield Schedule(gradient=False)
        yield Schedule(2**18, gradient=False)
        yield Schedule(2**18, keep_link_terms=False, gradient=False)
        yield Schedule(2**16, keep_link_terms=False, gradient=False)


def memory_needed(job: Job, schedule: Schedule, platform: str) -> int:
    """An estimate in bytes, from counting the large arrays that are alive at once.

    `benchmarks/memory.py` holds it against the compiler's own total, which it should just exceed.
    """
    architecture, weights = job.architecture, 4 * job.weights
    frame = 4 * job.outputs * job.nodes
    number = jnp.dtype(job.precision).itemsize
    # A CPU computes in float32 whatever it stores, and so holds whole intermediates that way.
    passing = 4 if platform == "cpu" else number

    # Sizes in rows, each of `latent_size` numbers.
    grid, mesh = job.nodes, 10 * 4**architecture.mesh_size + 2
    reach = (architecture.radius_query_fraction_edge_length / 0.6) ** 2
    edges, links = 8 * mesh, (3 + 1.65 * reach) * grid + 4 * mesh
    inputs = grid * job.inputs / architecture.latent_size
    chunk = min(schedule.chunk_rows or 3 * grid, 3 * grid)
    whole = schedule.chunk_rows is None
    fixed = edges + mesh + links * schedule.keep_link_terms
    graph = 32 * (links + edges)

    if not job.steps:
        on_grid = number * max(2.3 * grid, inputs + grid) + passing * 2 * chunk
        on_mesh = number * (grid + 2 * edges) + passing * 2 * (schedule.mesh_rows or edges)
        rows = number * fixed + max(on_grid, on_mesh, 2 * passing * inputs)
        frames: float = job.frames + 1  # the last is on its way to the host
        return int(SLACK + weights + graph + frames * frame + rows * architecture.latent_size)

    depth = architecture.hidden_layers
    layer = (2 + 2 * depth) * edges + (5 + 2 * depth) * mesh
    layers = architecture.gnn_msg_steps * (edges + mesh if schedule.recompute_layers else layer)
    kept = inputs + layers + ((1 + 2 * depth) * (links + 4 * grid) if whole else 5 * grid)
    kept *= 1 if schedule.recompute_steps else job.steps
    working = max(2 * layer, 3 * chunk if whole else 3 * grid + 8 * chunk)
    rows = job.batch * (kept + working) + (3 + 2 * depth) * fixed
    frames = job.frames + job.steps + 0.5
    if job.steps > 1:
        frames += (job.frames + 1) * (job.steps + 2.5)  # each step's start, and their gradients
    state = 6 * weights  # with their gradient, its running sum, two moments and an average
    return int(
        SLACK
        + state
        + graph
        + job.batch * frames * frame
        + passing * rows * architecture.latent_size
    )
