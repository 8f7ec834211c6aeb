"""Calling a function in a process of its own, which may hang, crash or run out of memory."""

import json
import pkgutil
import signal
import subprocess
import sys
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

import psutil

from graphcast_lite.errors import GraphCastError, command_line

POLL = 0.05  # seconds between looks at the child's memory
# `multiprocessing` would import the caller's script again, and -P keeps their folder off the path.
PROGRAM = sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"


class ChildFailedError(Exception):
    """The message says what happened, in words that can follow "because"."""


class Outcome(NamedTuple):
    value: Any
    peak_bytes: int  # of main memory


def call(function: str, limit: float = float("inf"), **keywords: object) -> Outcome:
    """Call `function`, written as `module:name`. Its keywords and its result pass as JSON.

    Raises:
        GraphCastError: If the function raised one.
        ChildFailedError: If it failed in another way, or was still running after `limit` seconds.
    """
    command, deadline, peak = [*PROGRAM, function, json.dumps(keywords)], monotonic() + limit, 0
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen(command, text=True, errors="replace", **pipes) as child:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    output, errors = child.communicate(timeout=POLL)
                    break
                with suppress(psutil.Error):
                    peak = max(peak, child.memory_info().rss)
                if monotonic() > deadline:
                    raise ChildFailedError(f"it did not finish within {limit:g} s")
        finally:
            with suppress(psutil.Error):
                child.kill()
    if child.returncode:
        raise ChildFailedError(_cause(child.returncode, errors))
    reply = json.loads(output.splitlines()[-1])
    if "refused" in reply:
        raise GraphCastError(reply["refused"])
    return Outcome(reply["value"], peak)


def serve() -> None:
    """The child's side of `call`."""
    function, keywords = sys.argv[1:]
    with command_line():  # the parent turns options into keywords, if its caller is Python
        try:
            reply = {"value": pkgutil.resolve_name(function)(**json.loads(keywords))}
        except GraphCastError as error:
            reply = {"refused": str(error)}
    print(f"\n{json.dumps(reply)}")


def _cause(status: int, errors: str) -> str:
    if "RESOURCE_EXHAUSTED" in errors or "MemoryError" in errors:
        return "it ran out of memory"
    if status == -9:
        return "it was killed, probably for lack of memory"
    if status < 0:
        return f"it crashed ({signal.strsignal(-status)})"
    lines = [line for line in errors.splitlines() if "Error" in line] or [f"status {status}"]
    return f"it crashed ({lines[-1].strip()[:300]})"
