"""The `graphcast-lite` program."""

import atexit
import gc
import logging
import sys
from collections.abc import Callable, Collection
from contextlib import nullcontext
from importlib import import_module
from inspect import signature
from typing import Annotated, NoReturn

import typer

from graphcast_lite import __version__
from graphcast_lite.cli.interrupts import prompt_interrupts
from graphcast_lite.errors import GraphCastError, command_line

COMMANDS = (
    *("demo", "forecast", "extract", "tracks", "train", "evaluate", "inspect"),
    *("prepare", "export", "plot", "mesh", "sensitivity", "benchmark"),
)


def _function(command: str) -> Callable[..., None]:
    return getattr(import_module(f"graphcast_lite.cli.commands.{command}"), command)


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name in COMMANDS:
    app.command(name)(_function(name))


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
    if arguments is None:
        gc.set_threshold(50_000)  # Imports and tracing make many objects and little garbage.
        atexit.register(gc.freeze)  # Python would otherwise search them all for cycles at exit.
    with command_line(), prompt_interrupts() if arguments is None else nullcontext():
        try:
            app(arguments, prog_name="graphcast-lite")
        except (GraphCastError, OSError) as error:
            _fail(str(error))
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
                raise
            has_option = "memory" in _parameters(arguments or sys.argv[1:])
            _fail(f"Memory ran out. Free some{', or give a lower --memory' * has_option}.")


def _parameters(arguments: list[str]) -> Collection[str]:
    """Those of the command that `arguments` run."""
    return signature(_function(arguments[0])).parameters


def _fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)
