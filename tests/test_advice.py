"""Advice in a message can be followed, on the command line and in Python."""

import ast
import inspect
import re
from pathlib import Path

import pytest
import typer

import graphcast_lite as gl
from graphcast_lite import errors
from graphcast_lite.cli.app import app

PACKAGE = Path(gl.__file__).parent
COMMANDS = typer.main.get_command(app).commands
OPTIONS = {
    name: {option for parameter in command.params for option in parameter.opts}
    for name, command in COMMANDS.items()
}
READERS = ("forecast", "extract", "tracks", "train", "evaluate", "inspect", "prepare", "plot")
STARTERS = ("forecast", "evaluate")

# The commands that show each file's messages. The longest path that fits decides.
EVERY = {  # an option must be on every one of them
    "training/": ("train",),
    "weather/": (*READERS, "sensitivity"),
    "weather/prepare": ("prepare",),
    "weather/starts.py": STARTERS,
    "weather/regrid.py": ("prepare", *STARTERS, "sensitivity", "inspect"),
    **{f"cli/commands/{name}.py": (name,) for name in COMMANDS if name != "train"},
}
SOME = {  # an option must be on one of them: the message is about an option that was given
    "": tuple(COMMANDS),
    "plots/": ("plot", "tracks", "sensitivity"),
    "products/": ("forecast", "extract", "evaluate", "tracks"),
    "verification/": ("evaluate", "sensitivity"),
    "model/": ("forecast", "export"),
    **dict.fromkeys(("weather/selection.py", "weather/sources/"), ("forecast", "prepare")),
    # These speak of the command that made their input, or that comes next.
    "plots/calibration.py": ("evaluate",),
    "plots/fields.py": ("plot", "forecast"),
    "cli/commands/train.py": ("train", "forecast"),
    "weather/writing/": ("forecast", "prepare"),
}


def options_in(path):
    """Those in the file's strings, but not in its docstrings or in quoted commands."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
    texts = [re.sub("`[^`]*`", "", text) for text in texts if isinstance(text, str)]
    return {o for text in texts for o in re.findall(r"(?<![^\s(])--[a-z][a-z-]*(?![\w=-])", text)}


def test_a_message_names_only_options_that_its_commands_have():
    wrong = {}
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).as_posix()
        key = max((key for key in EVERY | SOME if name.startswith(key)), key=len)
        combine = set.intersection if key in EVERY else set.union
        known = combine(*(OPTIONS[command] for command in (EVERY | SOME)[key]))
        if unknown := options_in(path) - known - {"--help", "--version"}:
            wrong[name] = unknown
    assert not wrong


@pytest.mark.parametrize(
    ("folders", "functions"),
    [
        (["training"], [gl.train]),
        (["verification"], [gl.evaluate, gl.sensitivity, gl.Model.rollout]),
        (["weather/reading"], [gl.open_weather]),
    ],
)
def test_a_python_caller_is_told_keywords_that_exist(folders, functions):
    keywords = {name for function in functions for name in inspect.signature(function).parameters}
    paths = [path for folder in folders for path in (PACKAGE / folder).rglob("*.py")]
    named = {errors.advice(option).split("=")[0] for path in paths for option in options_in(path)}
    assert named
    assert named <= keywords


def test_every_flag_is_known_as_one():
    flags = {
        option.removeprefix("--")
        for command in COMMANDS.values()
        for parameter in command.params
        if getattr(parameter, "is_flag", False)
        for option in parameter.opts
    }
    advised = {
        option[2:]
        for path in PACKAGE.rglob("*.py")
        if "cli" not in path.parts
        for option in options_in(path)
    }
    assert flags & advised <= errors.FLAGS | errors.KEYWORDS.keys()


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Pass --allow-coarse.", "Pass allow_coarse=True."),
        ("Give --start, or --lead 5d.", 'Give start=, or lead="5d".'),
        ("Add --assume tp.window=6h.", 'Add assume="tp.window=6h".'),
        ("Try --members 8 (or --no-clip).", "Try members=8 (or clip=False)."),
        ("No file a--b.nc or --c.nc. Run `train --resume`.", None),
    ],
)
def test_each_caller_reads_its_own_spelling(message, in_python):
    error = gl.GraphCastError(message)
    assert str(error) == (in_python or message)
    with errors.command_line():
        assert str(error) == message
