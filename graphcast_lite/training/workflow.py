"""`train`, from its arguments to the finished model."""

import logging
from pathlib import Path
from typing import Any

import jax

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Model, load_model
from graphcast_lite.runtime.cluster import check_agreed, is_leader, join_cluster
from graphcast_lite.runtime.compiling import remember_compilations
from graphcast_lite.training.allocator import reuse_freed_memory
from graphcast_lite.training.config_files import ConfigLike, Overrides, read_config
from graphcast_lite.training.defaults import usual_preset
from graphcast_lite.training.folder import RunFolder
from graphcast_lite.training.plan import begin_run, resume_run
from graphcast_lite.training.split import Split
from graphcast_lite.weather import open_weather

log = logging.getLogger(__name__)


def train(
    weather: Any,
    config: ConfigLike = None,
    out: str | Path | None = None,
    *,
    set: Overrides = None,
    from_: str | Path | Model | None = None,
    stats: str | Path | None = None,
    resume: bool = False,
    memory: str | int | None = None,
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
) -> Model:
    """Train a model in the run folder `out`, and return the best one.

    `weather` is anything that `open_weather` takes. `config` is a TOML file, a preset's name or a
    dict; what it leaves out is chosen to suit the data. `set` overrides it, as `["updates=300"]`
    or `{"updates": 300}`. `from_` is a model to fine-tune, and `stats` the statistics of a
    DeepMind `.npz`. `resume` continues the run in `out`, if there is one. `memory` caps the
    memory used on each device. The last three describe a job of several processes.
    """
    given = read_config(config, set, usual_preset(from_ is not None))
    if out is None or "://" in str(out):
        raise GraphCastError('Name a local folder for the run, such as out="runs/a".')
    if stats is not None and from_ is None:
        raise GraphCastError("--stats belongs to the .npz file of --from. Leave it out.")
    reuse_freed_memory()
    join_cluster(coordinator, processes, process_id)
    check_agreed("run", given, str(out), resume)
    if not is_leader():  # or every notice would come once from each process
        logging.getLogger("graphcast_lite").setLevel(logging.WARNING)
    remember_compilations()
    folder = RunFolder(Path(out).expanduser())
    with folder.claimed(resume, weather):
        data = open_weather(weather)
        if folder.has_run:
            model, split = resume_run(folder, data, given)
        else:
            parent = load_model(from_, stats) if isinstance(from_, str | Path) else from_
            model, split = begin_run(folder, data, given, parent, memory)
        log.info("%s", _describe(model, split))

        from graphcast_lite.training.trainer import Trainer  # Orbax is slow to import

        try:
            Trainer(folder, model, split, memory).run()
        except jax.errors.JaxRuntimeError as error:
            causes = "ran out of memory (try a lower --memory)"
            causes += ", or lost another process" * (jax.process_count() > 1)
            raise GraphCastError(
                f"The device failed: {str(error).splitlines()[0]}\nUsually it {causes}. "
                "--resume continues from the last checkpoint."
            ) from error
    if not folder.model.exists():
        raise GraphCastError("No validation loss was finite. Try a lower learning rate.")
    return load_model(folder.model)


def _describe(model: Model, split: Split) -> str:
    config, device = split.config, jax.local_devices()[0]
    stages = [
        f"{stage.updates:,} updates of {' to '.join(map(str, sorted({*ends})))}-step forecasts"
        for stage in config.stages or ()
        if stage.updates and (ends := (stage.steps, stage.final_steps or stage.steps))
    ]
    lines = {
        "Forcings": ", ".join(config.data.forcings or ()),
        **split.describe(),
        "Stages": ", then ".join(stages),
        "Batch": f"{config.batch_size} on {jax.device_count()} x {device.device_kind}, "
        f"{config.precision}, {config.optimizer.name}",
    }
    rows = [f"{label + ':':12}{text}" for label, text in lines.items() if text]
    return "\n".join([model.describe(), *rows])
