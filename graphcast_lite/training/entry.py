"""`train`, from its arguments to the finished model."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jax

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Model, load_model
from graphcast_lite.model.given_forcings import ForcingInputs
from graphcast_lite.runtime.cluster import check_agreed, is_leader, join_cluster
from graphcast_lite.runtime.compiling import remember_compilations
from graphcast_lite.training.allocator import only_cpu, reuse_freed_memory
from graphcast_lite.training.config.defaults import usual_preset
from graphcast_lite.training.config.parsing import ConfigLike, Overrides, read_config
from graphcast_lite.training.config.settings import Stage, loss_name
from graphcast_lite.training.data.supply import Supply
from graphcast_lite.training.run.begin import begin_run
from graphcast_lite.training.run.folder import RunFolder
from graphcast_lite.training.run.record import Run
from graphcast_lite.training.run.resume import resume_run
from graphcast_lite.training.trainer import Trainer
from graphcast_lite.weather.facts import Assume
from graphcast_lite.weather.reading import Inputs, as_list

log = logging.getLogger(__name__)


def train(
    weather: Inputs,
    config: ConfigLike = None,
    out: str | Path | None = None,
    *,
    set: Overrides = None,
    from_: str | Path | Model | None = None,
    stats: str | Path | None = None,
    forcing: ForcingInputs | None = None,
    assume: Assume = None,
    resume: bool = False,
    memory: str | int | None = None,
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
) -> Model:
    """Train or fine-tune a model.

    Args:
        weather: Anything that `open_weather` takes.
        config: A TOML file, a preset's name or a dict. What it leaves out is chosen to suit the
            data. In a dict, a `loss` may be a function: see `training.losses`.
        out: The run's folder.
        set: Changes to the config, as `["updates=300"]` or `{"updates": 300}`.
        from_: A model to fine-tune, or what `load_model` takes.
        stats: The folder of statistics, if `from_` is a DeepMind `.npz` file.
        forcing: More data, in which the names of `data.forcings` are sought first. Or a dict from
            the names of new forcings to DataArrays, pandas Series, or functions of time, latitude
            and longitude.
        assume: Facts that the files leave open, as for `open_weather`. "kind=analysis" lets
            forecasts be training data.
        resume: Continue the run in `out`, if there is one.
        memory: The most to use on each device, such as "8GB".
        coordinator: `HOST:PORT` of process 0, in a job of several processes.
        processes: How many those are.
        process_id: Which of them this is, from 0.

    Returns:
        The model that validated best, or the last if no data are held out.
    """
    given = read_config(config, set, usual_preset(from_ is not None))
    if out is None or "://" in str(out):
        raise GraphCastError("Name a local folder for the run, such as runs/a.")
    if stats is not None and from_ is None:
        raise GraphCastError("--stats belongs to the .npz file of --from. Leave it out.")
    if memory is None and only_cpu():
        reuse_freed_memory()
    join_cluster(coordinator, processes, process_id)
    check_agreed("run", given.model_dump(mode="json"), str(out), resume)
    remember_compilations()
    folder, weather = RunFolder(Path(out).expanduser()), as_list(weather)
    with _notices_from_leader_only(), folder.claimed(resume, weather):
        supply = Supply.open(weather, forcing, assume)
        parent = load_model(from_, stats) if isinstance(from_, str | Path) else from_
        if folder.has_run:
            run = resume_run(folder, supply, given, parent, complete=config is not None)
        else:
            run = begin_run(folder, supply, given, parent, memory)
        log.info("%s", _describe(run))
        try:
            Trainer(folder, run, memory).train()
        except jax.errors.JaxRuntimeError as error:
            causes = "ran out of memory (try a lower --memory)"
            causes += ", or lost another process" * (jax.process_count() > 1)
            raise GraphCastError(
                f"The device failed: {str(error).splitlines()[0]}\nUsually it {causes}. "
                "--resume continues from the last checkpoint."
            ) from error
    if not folder.model.exists():
        raise GraphCastError("No validation loss was finite. Try a lower learning rate.")
    return load_model(folder.model, network=run.plan.network)


@contextmanager
def _notices_from_leader_only() -> Iterator[None]:
    """Or every notice would come once from each process."""
    logger = logging.getLogger("graphcast_lite")
    level = logger.level
    logger.setLevel(level if is_leader() else logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _describe(run: Run) -> str:
    plan, device = run.plan, jax.local_devices()[0]

    def of_stage(stage: Stage) -> str:
        steps = " to ".join(map(str, sorted({stage.steps, stage.final_steps or stage.steps})))
        members = f" of {count} members" if (count := plan.members_of(stage)) else ""
        loss = loss_name(stage.loss or "")
        return f"{stage.updates:,} updates of {steps}-step forecasts{members} on {loss}"

    lines = {
        "Forcings": ", ".join(plan.as_config().data.forcings or ()),
        "Frozen": ", ".join(plan.freeze),
        **run.split.describe(),
        "Stages": ", then ".join(of_stage(stage) for stage in plan.stages if stage.updates),
        "Batch": f"{plan.batch_size} on {jax.device_count()} x {device.device_kind}, "
        f"{plan.precision}, {plan.optimizer.name}",
    }
    rows = [f"{label + ':':12}{text}" for label, text in lines.items() if text]
    return "\n".join([run.model.describe(), *rows])
