"""A lower bound on a compiled GPU program's time, from its memory traffic. It needs no GPU.

    python benchmarks/traffic.py PROGRAM.hlo [--rows 30]

The program is `lowered.compile(...).as_text()`, compiled for the card in h100.py. A kernel costs
the bytes of its operands and results at an H200's bandwidth or, for cuBLAS, its arithmetic if that
takes longer, plus its launch. A loop costs its body times its trip count, and a conditional its
slowest branch. A dynamic slice or an in-place update moves only the slice.

A gather reads its table once, as if the cache held it; in a loop, it reads no more than it returns.
A custom kernel's arithmetic is free. The count has not been compared with a measured run.

XLA wraps a product in a fusion if an operand is a slice, such as a share of the first weights.
A second, lower total counts only the bytes of those products.
"""

import argparse
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

BYTES_PER_MS, FLOP_PER_MS, LAUNCH_MS = 3.9e9, 590e9, 0.003
LARGE = 16e6  # bytes, from which an array appears in a kernel's description
NO_KERNEL = {"parameter", "bitcast", "get-tuple-element", "tuple", "constant", "opt-barrier"}
# Other types have four bytes. s8 is a library's workspace.
ITEM_BYTES = {"bf16": 2, "f16": 2, "u16": 2, "pred": 1, "u8": 1, "s64": 8, "u64": 8, "s8": 0}


class Buffer(NamedTuple):
    text: str
    numbers: int
    size: int  # in bytes


class Instruction(NamedTuple):
    name: str
    results: list[Buffer]
    operation: str
    operands: list["Instruction"]
    line: str

    def called(self, attribute: str) -> str:
        """The name of the computation that `attribute` refers to."""
        return re.findall(rf"\b{attribute}=(%[\w.-]+)", self.line)[0]


Program = dict[str, list[Instruction]]  # each computation, with its root last


class Kernel(NamedTuple):
    """One kernel of the program. The figures are totals over its launches."""

    description: str
    launches: int
    milliseconds: float
    gigabytes: float
    wrapped: float  # the part of the milliseconds that is due to a wrapped product's arithmetic


def kernels(text: str) -> list[Kernel]:
    """Every kernel of a compiled program's text."""
    return list(_kernels(_parse(text), "ENTRY", 1))


def floor(text: str) -> Kernel:
    """The sum of all kernels of a compiled program's text."""
    _, *figures = zip(*kernels(text), strict=True)
    return Kernel("total", *map(sum, figures))


def report(text: str, rows: int = 30) -> str:
    """The totals, and the `rows` kinds of kernel that take longest."""
    milliseconds: dict[str, float] = defaultdict(float)
    launches: dict[str, int] = defaultdict(int)
    for kernel in kernels(text):
        milliseconds[kernel.description] += kernel.milliseconds
        launches[kernel.description] += kernel.launches
    total = floor(text)
    lines = [
        f"{total.milliseconds:.1f} ms, {total.gigabytes:.0f} GB "
        f"({total.milliseconds - total.wrapped:.1f} ms without the arithmetic of wrapped products)"
    ]
    for kind in sorted(milliseconds, key=lambda kind: -milliseconds[kind])[:rows]:
        lines.append(f"{milliseconds[kind]:6.2f} ms {launches[kind]:4}x {kind[:160]}")
    return "\n".join(lines)


def _parse(text: str) -> Program:
    program: Program = {}
    for entry, name, body in re.findall(r"^(ENTRY )?(%\S+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S):
        seen: dict[str, Instruction] = {}
        for line in body.splitlines():
            if match := re.match(r"\s*(ROOT )?(%\S+) = (.*?) ([\w-]+)\((.*?)\)(?:,|$)", line):
                is_root, result, kind, operation, operands = match.groups()
                reads = [seen[operand] for operand in re.findall(r"%[\w.-]+", operands)]
                seen[result] = Instruction(result, _buffers(kind), operation, reads, line)
                if is_root:
                    root = result
        last = seen.pop(root)
        program["ENTRY" if entry else name] = [*seen.values(), last]
    return program


def _buffers(kind: str) -> list[Buffer]:
    found = []
    for text, item, shape in re.findall(r"((\w+)\[([\d,]*)\])", kind):
        numbers = math.prod(int(length) for length in shape.split(",") if length)
        found.append(Buffer(text, numbers, numbers * ITEM_BYTES.get(item, 4)))
    return found


def _kernels(program: Program, computation: str, launches: int) -> Iterator[Kernel]:
    for instruction in program[computation]:
        operation, line = instruction.operation, instruction.line
        if operation == "while":
            if not (trips := re.search(r'"known_trip_count":\{"n":"(\d+)"', line)):
                raise ValueError(f"The loop {instruction.name} has no known trip count.")
            yield from _kernels(program, instruction.called("body"), launches * int(trips[1]))
        elif operation == "conditional":
            names = re.findall(r"_computations?=(\{.*?\}|%[\w.-]+)", line)
            branches = re.findall(r"%[\w.-]+", " ".join(names))
            costs = [list(_kernels(program, branch, launches)) for branch in branches]
            yield from max(costs, key=lambda found: sum(k.milliseconds for k in found))
        elif operation == "call":
            yield from _kernels(program, instruction.called("to_apply"), launches)
        elif operation not in NO_KERNEL and not operation.endswith("-done"):
            yield _cost(program, instruction, launches)


def _cost(program: Program, instruction: Instruction, launches: int) -> Kernel:
    if is_fusion := instruction.operation in ("fusion", "fusion-start"):
        body = program[instruction.called("calls")]
        inputs = [each for each in body if each.operation == "parameter"]
    else:
        body, inputs = [instruction], instruction.operands
    slices = ("dynamic-slice", "gather") if launches > 1 else ("dynamic-slice",)
    reads = [buffer for source in inputs for buffer in _read(source, body, slices)]
    writes = _written(body[-1])
    moved = sum(buffer.size for buffer in reads + writes)
    products = [each for each in body if 'custom_call_target="__cublas' in each.line]
    arithmetic = max(sum(map(_flop, products)) / FLOP_PER_MS - moved / BYTES_PER_MS, 0)
    figures = moved / BYTES_PER_MS + arithmetic + LAUNCH_MS, moved / 1e9, arithmetic * is_fusion

    kind = re.sub(r"[._]\d+$", "", instruction.name[1:])
    large = [" ".join(b.text for b in side if b.size > LARGE) for side in (reads, writes)]
    return Kernel(f"{kind} {large[0]} -> {large[1]}", launches, *(launches * f for f in figures))


def _read(source: Instruction, body: list[Instruction], slices: tuple[str, ...]) -> list[Buffer]:
    """What the instructions of a kernel's `body` read of one of its inputs."""
    parts = []
    for user in (each for each in body if any(operand is source for operand in each.operands)):
        first = user.operands[0] is source
        if user.operation == "bitcast" and user is not body[-1]:
            parts += _read(user, body, slices)
        elif first and user.operation in slices:
            parts += user.results
        elif not (first and user.operation == "dynamic-update-slice"):
            return source.results
    return min(source.results, parts, key=lambda buffers: sum(b.size for b in buffers))


def _written(root: Instruction) -> list[Buffer]:
    if root.operation in ("tuple", "bitcast"):
        return [buffer for operand in root.operands for buffer in _written(operand)]
    return (root.operands[1] if root.operation == "dynamic-update-slice" else root).results


def _flop(product: Instruction) -> float:
    """2mkn, from the sizes mk, kn and mn of the two factors and the result."""
    matrices = *product.operands[:2], product
    return 2 * math.sqrt(math.prod(matrix.results[0].numbers for matrix in matrices))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path)
    parser.add_argument("--rows", type=int, default=30, help="kinds of kernel to list")
    options = parser.parse_args()
    print(report(options.program.read_text(), options.rows))


if __name__ == "__main__":
    main()
