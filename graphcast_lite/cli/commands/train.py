from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from graphcast_lite.cli import options

CONFIG_HELP = "A TOML file, or laptop, finetune, ensemble, paper-small or paper."


def train(
    data: Annotated[list[str], Argument(metavar="DATA...", help="Files, folders, globs or URLs.")],
    output: Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run's folder.")],
    config: Annotated[str | None, Option(metavar="FILE|PRESET", help=CONFIG_HELP)] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting, such as updates=300."),
    ] = None,
    parent: Annotated[
        str | None, Option("--from", metavar="MODEL", help=f"Fine-tune {options.MODEL_HELP}")
    ] = None,
    stats: options.Stats = None,
    forcing: Annotated[
        list[str] | None,
        Option(metavar="INPUT", help="More data, with the variables of data.forcings."),
    ] = None,
    assume: options.Assume = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the run in RUN, if there is one.")
    ] = False,
    memory: options.Memory = None,
    coordinator: options.Coordinator = None,
    processes: options.Processes = None,
    process_id: options.ProcessId = None,
) -> None:
    """Train or fine-tune a model."""
    from graphcast_lite import training

    model = training.train(
        data,
        config,
        output,
        set=overrides,
        from_=parent,
        stats=stats,
        forcing=forcing,
        assume=assume,
        resume=resume,
        memory=memory,
        coordinator=coordinator,
        processes=processes,
        process_id=process_id,
    )
    echo(f"Wrote {model.files[0]}. Forecast with --model {output}")
