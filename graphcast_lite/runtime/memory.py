"""The memory plan: choosing the fastest schedule that fits on a device."""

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
    members: int = 1  # of each sample. They run together, or in turn if steps are recomputed.
    frozen: int = 0  # how many of the weights do not train
    extra: int = 0  # bytes of other arrays, such as those of a loss


def choose_schedule(job: Job, device: jax.Device, memory: str | int | None = None) -> Schedule:
    """The fastest schedule for `job` that fits in `memory`, by default in that of `device`."""
    budget = device_memory(device) if memory is None else parse_size(memory)
    schedules = _cpu_schedules(job) if device.platform == "cpu" else _accelerator_schedules(job)
    needs = {schedule: memory_needed(job, schedule) for schedule in schedules}
    # Main memory also holds the input and the output, so a job takes half of it if it can.
    shares_memory = memory is None and device.platform == "cpu"
    for limit in (budget // 2, budget) if shares_memory else (budget,):
        for schedule, size in needs.items():
            if size <= limit:
                return schedule
    remedy = "fewer steps, a smaller batch, " if job.steps else ""
    remedy += "bfloat16 precision, " if job.precision == "float32" else ""
    more = "a higher --memory" if memory else "a device with more memory"
    if memory is None and device.platform == "gpu":
        more = "more of the card: JAX takes 75% unless XLA_CLIENT_MEM_FRACTION=0.95 is set"
    raise GraphCastError(
        f"This needs {format_size(min(needs.values()))} of {device.platform.upper()} memory, and "
        f"the limit is {format_size(budget)}. Use {remedy}a smaller model, or {more}."
    )


def _cpu_schedules(job: Job) -> Iterator[Schedule]:
    """From the fastest to the leanest."""
    rows = CPU_CHUNK // job.architecture.latent_size
    chunked = Schedule(rows, rows, gradient=job.steps > 0, cpu=True)
    if job.steps:
        yield replace(chunked, keep_hidden=True)
        yield replace(chunked, keep_hidden=True, recompute_steps=True)
        yield (chunked := replace(chunked, recompute_steps=True))
        chunked = replace(chunked, recompute_layers=True)
    yield chunked
    yield replace(chunked, keep_link_terms=False)


def _accelerator_schedules(job: Job) -> Iterator[Schedule]:
    """From the fastest to the leanest."""
    whole = Schedule(gradient=job.steps > 0)
    yield whole
    if job.steps:
        yield (whole := replace(whole, recompute_steps=True))
    yield replace(whole, chunk_rows=2**18)
    if job.steps:
        yield replace(whole, chunk_rows=2**18, mesh_rows=2**17)
        yield (whole := replace(whole, chunk_rows=2**18, mesh_rows=2**17, recompute_layers=True))
    yield replace(whole, chunk_rows=2**17, keep_link_terms=False)
    yield (lean := replace(whole, chunk_rows=2**15, mesh_rows=2**15, keep_link_terms=False))
    if job.steps > 1:
        yield replace(lean, offload_steps=True)


def memory_needed(job: Job, schedule: Schedule) -> int:
    """An estimate in bytes, from counting the large arrays that are alive at once.

    `benchmarks/memory.py` holds it against the compiler's own total, which it should just exceed.
    """
    architecture, weights = job.architecture, 4 * job.weights
    frame = 4 * job.outputs * job.nodes
    number = jnp.dtype(job.precision).itemsize

    # Sizes in rows, each of `latent_size` numbers.
    grid, mesh = job.nodes, 10 * 4**architecture.mesh_size + 2
    reach = (architecture.radius_query_fraction_edge_length / 0.6) ** 2
    edges, links = 8 * mesh, (3 + 1.65 * reach) * grid + 4 * mesh
    inputs = grid * job.inputs / architecture.latent_size
    chunk = min(schedule.chunk_rows or 3 * grid, 3 * grid)
    whole = schedule.chunk_rows is None
    fixed = (edges + links * schedule.keep_link_terms) / 3 + mesh
    graph = 16 * (links + edges)

    if not job.steps:
        on_grid = max(2.3 * grid, inputs + grid) + 2 * chunk
        on_mesh = grid + 2 * edges + 2 * (schedule.mesh_rows or edges)
        rows = number * (fixed + max(on_grid, on_mesh))
        frames: float = job.frames + 1  # the last is on its way to the host
        return int(SLACK + weights + graph + frames * frame + rows * architecture.latent_size)

    depth = architecture.hidden_layers
    layer = (2 + 2 * depth) * edges + (5 + 2 * depth) * mesh
    layers = architecture.gnn_msg_steps * (edges + mesh if schedule.recompute_layers else layer)
    kept = inputs + layers + ((1 + 2 * depth) * (links + 4 * grid) if whole else 5 * grid)
    kept *= 1 if schedule.recompute_steps else job.steps
    working = max(2 * layer, 3 * chunk if whole else 3 * grid + 8 * chunk)
    together = job.batch * (1 if schedule.recompute_steps else job.members)
    rows = together * (kept + working) + (3 + 2 * depth) * fixed
    frames = job.frames + job.steps + 0.5
    if job.steps > 1:
        frames += job.members * (job.frames + 1) * (job.steps + 2.5)
    state = weights + 5 * 4 * (job.weights - job.frozen)
    arrays = SLACK + job.extra + state + graph + job.batch * frames * frame
    return int(arrays + number * rows * architecture.latent_size)
