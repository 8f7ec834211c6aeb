"""The `graphcast-lite` program."""

import logging
import sys
from contextlib import nullcontext
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

from graphcast_lite import __version__
from graphcast_lite.cli.interrupts import prompt_interrupts
from graphcast_lite.errors import GraphCastError

COMMANDS = (
    *("demo", "forecast", "extract", "tracks", "train", "evaluate", "inspect"),
    *("prepare", "export", "plot", "mesh", "sensitivity", "benchmark"),
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name in COMMANDS:
    if not find_spec(f"graphcast_lite.cli.commands.{name}"):
        continue
    app.command(name)(getattr(import_module(f"graphcast_lite.cli.commands.{name}"), name))


@app.callback(invoke_without_command=True)
def program(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Run, train and verify GraphCast weather models."""
    if version:
        print(f"graphcast-lite {__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends with a message and status 1, not a traceback.

    Args:
        arguments: The command line. Without it, this is the program itself: it reads `sys.argv`,
            and takes charge of Ctrl-C.
    """
    log = logging.getLogger("graphcast_lite")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with prompt_interrupts() if arguments is None else nullcontext():
            app(arguments, prog_name="graphcast-lite")
    except (GraphCastError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        print(
            "Error: Memory ran out. Close other programs, or ask for less at once.", file=sys.stderr
        )
        sys.exit(1)
