"""Sizes of memory and files, as users write and read them."""

import re

from graphcast_lite.errors import GraphCastError


def parse_size(size: str | float) -> int:
    """Bytes from `8GB` or `500 MiB`. As in the sizes of GPU memory, a GB is 2**30 bytes."""
    if not isinstance(size, str):
        return int(size)
    if match := re.fullmatch(r"(\d+\.?\d*) *([MGT])(I?B)?", size.strip().upper()):
        return int(float(match[1]) * 1024 ** (2 + "MGT".index(match[2])))
    raise GraphCastError(f"Cannot read the memory size {size!r}. Write it like 8GB.")


def format_size(size: float) -> str:
    """Bytes as `448 B`, `1.5 KiB`, `20.0 MiB` and so on."""
    power = min(max(int(size).bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{size:.0f} B"
