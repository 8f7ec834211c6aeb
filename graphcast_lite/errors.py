"""The one exception that users are meant to read, and how its advice names an option.

Messages are written with the command line's options. A Python caller reads the keyword instead:
`--allow-coarse` as `allow_coarse=True`, `--lead 5d` as `lead="5d"` and `--start` as `start=`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Options that take no value, and options whose keyword has another name.
FLAGS = {"allow-coarse", "daily", "overwrite", "resume", "summary"}
KEYWORDS = {"no-clip": "clip=False", "from": "from_="}

# Text in backticks is a command, and stays. A value has a digit or `=` in it.
_OPTION = re.compile(
    r"`[^`]*`|(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w=/-]|\.\w)"
    r"(?: (?P<value>[^\s\"']*[\d=](?:\S*[\w%*])?))?"
)
_on_command_line = False


class GraphCastError(ValueError):
    """Something the user can put right. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return advice(super().__str__())


def advice(text: str) -> str:
    """`text` with its options as the caller would write them. Errors do this by themselves."""
    return text if _on_command_line else _OPTION.sub(_as_keyword, text)


@contextmanager
def command_line() -> Iterator[None]:
    """Within this, messages keep their options. It holds for every thread."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def _as_keyword(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"]
    if name is None:
        return match[0]
    keyword = KEYWORDS.get(name, f"{name.replace('-', '_')}={'True' * (name in FLAGS)}")
    if value is None:
        return keyword
    if not keyword.endswith("="):
        return f"{keyword} {value}"
    return keyword + (value if value.isdigit() else f'"{value}"')
