"""The memory plan: choosing the fastest schedule that fits on a device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from graphcast_lite.byte_sizes import format_size, parse_size
from graphcast_lite.errors import GraphCastError
from graphcast_lite.network import Architecture, Schedule
from graphcast_lite.network.execution.hopper.fused import suits
from graphcast_lite.network.graphcast import NODE_FEATURES
from graphcast_lite.runtime.devices import device_memory
from graphcast_lite.runtime.kernel_record import may_use_kernel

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

    @property
    def suits_kernel(self) -> bool:
        """Whether the fused kernel can do this job."""
        sizes = self.inputs + NODE_FEATURES, self.outputs
        return not self.steps and suits(self.architecture, self.precision, *sizes)


def choose_schedule(job: Job, device: jax.Device, memory: str | int | None = None) -> Schedule:
    """The fastest schedule for `job` that fits in `memory`, by default in that of `device`."""
    budget = device_memory(device) if memory is None else parse_size(memory)
    schedules = (
        _cpu_schedules(job) if device.platform == "cpu" else _accelerator_schedules(job, device)
    )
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


def _accelerator_schedules(job: Job, device: jax.Device) -> Iterator[Schedule]:
    """From the fastest to the leanest."""
    whole = Schedule(gradient=job.steps > 0)
    if job.suits_kernel and may_use_kernel(device):
        yield replace(whole, kernel=True)
    yield whole
    if job.steps:
        yield (whole := replace(whole, recompute_steps=True))
    yield replace(whole, chunk_rows=2**18)
    if job.steps:
        yield replace(whole, chunk_rows=2**18, mesh_rows=2**17)
        yield (whole := replace(whole, chunk_rows=2**18, mesh_rows=2**17, recompute_layers=True))
    yield replace(whole, chunk_rows=2**17, mesh_rows=2**17, keep_link_terms=False)
    yield (lean := replace(whole, chunk_rows=2**15, mesh_rows=2**15, keep_link_terms=False))
    if job.steps > 1:
        yield replace(lean, offload_steps=True)


def memory_needed(job: Job, schedule: Schedule) -> int:
    """An estimate in bytes, from counting the large arrays that are alive at once.

    `benchmarks/memory.py` holds it against the compiler's own total, which it should just exceed.
    """
    rows, frame = _Rows.of(job, schedule), 4 * job.outputs * job.nodes
    row = job.architecture.latent_size * jnp.dtype(job.precision).itemsize
    always = SLACK + job.extra + 4 * job.weights + 16 * (rows.links + rows.edges)
    if not job.steps:
        frames: float = job.frames + 1  # the last is on its way to the host
        return int(always + frames * frame + row * _forecast_rows(rows, schedule, frame / row))
    state = 5 * 4 * (job.weights - job.frozen)  # a gradient, its sum, two moments and an average
    frames = job.batch * _gradient_frames(job, schedule)
    return int(always + state + frames * frame + row * _gradient_rows(job, rows, schedule))


class _Rows(NamedTuple):
    """The sizes of arrays, in rows of `latent_size` numbers."""

    grid: float
    mesh: float
    edges: float  # of the mesh
    links: float  # between grid and mesh, both ways
    embedded: float  # what no weather changes
    chunk: float  # the intermediates of one

    @classmethod
    def of(cls, job: Job, schedule: Schedule) -> Self:
        grid, mesh = job.nodes, 10 * 4**job.architecture.mesh_size + 2
        reach = (job.architecture.radius_query_fraction_edge_length / 0.6) ** 2
        edges, links = 8 * mesh, (3 + 1.65 * reach) * grid + 4 * mesh
        # A symmetry repeats each edge three times, on a grid whose columns share it.
        distinct = (edges + links * schedule.keep_link_terms) / (1 if job.nodes % 3 else 3)
        chunk = min(schedule.chunk_rows or 0, 3 * grid) * (8 if schedule.cpu or job.steps else 4)
        return cls(grid, mesh, edges, links, distinct + mesh, chunk)


def _forecast_rows(rows: _Rows, schedule: Schedule, frame: float) -> float:
    """The most rows at once. The mesh's edges can use the `frame` that the step will overwrite."""
    grids = 3 if schedule.kernel else 7
    if schedule.chunk_rows:
        grids = 2 if schedule.keep_link_terms else 1
    edges = rows.edges * (1 if schedule.mesh_rows else 3)
    on_mesh = rows.grid + max(edges - frame, 0) + 4 * rows.mesh
    return rows.embedded + max(grids * rows.grid, on_mesh) + rows.chunk


def _gradient_rows(job: Job, rows: _Rows, schedule: Schedule) -> float:
    """The rows that the forward pass keeps, and those that the backward pass works on."""
    architecture, depth = job.architecture, job.architecture.hidden_layers

    def inside_mlp(chunked: int | None) -> int:
        return depth * schedule.keep_hidden if chunked else 1 + 2 * depth

    inside = inside_mlp(schedule.chunk_rows)
    layer = (1 + inside_mlp(schedule.mesh_rows)) * rows.edges + (4 + inside) * rows.mesh
    layers = architecture.gnn_msg_steps * layer
    if schedule.recompute_layers:
        layers = architecture.gnn_msg_steps / 2 * (rows.edges + rows.mesh)
    grids = job.inputs / architecture.latent_size + 3 + 4 * inside
    kept = layers + grids * rows.grid + inside * rows.links
    kept *= 1 if schedule.recompute_steps else job.steps
    working = max(4.6 * rows.grid, 2 * layer + rows.edges) + rows.chunk
    together = job.batch * (1 if schedule.recompute_steps else job.members)
    return together * (kept + working) + (2 + max(inside, 1)) * rows.embedded


def _gradient_frames(job: Job, schedule: Schedule) -> float:
    """One sample's frames: its data and, through several steps, each step's start and gradient."""
    data = job.frames + job.steps
    if job.members > 1:  # a loss of an ensemble gets all of its frames at once
        data += 2 * job.members * job.steps
    if job.steps == 1:
        return data
    starts = 0 if schedule.offload_steps else job.frames * job.steps
    return data + job.members * starts + 3 * job.frames + 2
