"""Runs a kernel's assembly (PTX) with NumPy: one block, all threads in step, no branches.

It knows the few instructions that the tests' kernels compile to, as NVIDIA's PTX manual defines
them. An access that is misaligned or outside its array fails, as does any other instruction.
"""

import operator
import re

import numpy as np
from jax.numpy import bfloat16

SHARED_BYTES = 232448
ARRAY_SPACING = 2**36  # between the arrays' addresses, so that 32 bits cannot hold one
UNORDERED = {"fence", "bar", "elect", "ret"}  # nothing to do while all threads are in step
INTEGER = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mad": lambda a, b, c: a * b + c,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "bfe": lambda a, first, count: (a >> first) & ((1 << count) - 1),
    "cvta": lambda a: a,
}


def run(ptx, *arrays):
    """Run the kernel on these NumPy arrays, which it changes in place.

    The compiler reorders parameters, so the kernel labels each with `// array NUMBER, POINTER;`.
    """
    ptx = ptx.replace("// array ", "array.b64 ")
    block = Block(int(re.search(r"\.(?:max|req)ntid (\d+)", ptx)[1]), arrays)
    for guard, name, operands in re.findall(r"^\s*(?:@(%p\d+) )?([a-z][\w.:]*)(.*);", ptx, re.M):
        operation, *kinds = name.split(".")
        if operation not in UNORDERED:
            assert not guard or operation == "st"
            block.active = block.get(guard) != 0 if guard else slice(None)
            block.execute(operation, kinds, *re.findall(r"\{.*?\}|[^,\s]+", operands))


class Block:
    def __init__(self, threads, arrays):
        self.threads = np.arange(threads)
        self.registers = {"%tid.x": self.threads, "__dynamic_shmem__0": 0 * self.threads}
        self.arrays = [array.ravel().view(np.uint8) for array in arrays]
        self.memory = {0: np.zeros(SHARED_BYTES, np.uint8)}

    def get(self, operand, kind="b64"):
        if operand in self.registers:
            return _as(kind, self.registers[operand])
        return _as(kind, np.full(len(self.threads), int(operand, 0)))

    def floats(self, operand):
        return self.get(operand, "b32").astype(np.uint32).view(np.float32)

    def execute(self, operation, kinds, target, *sources):
        kind = kinds[-1]
        if operation == "array":
            self.memory[self.get(sources[0])[0] // ARRAY_SPACING] = self.arrays[int(target)]
            return
        if operation in ("st", "stmatrix"):
            words = np.stack([self.get(name, "b32") for name in _names(sources[0])], axis=1)
            rows = _to_rows(words) if operation == "stmatrix" else words[self.active]
            memory, places = self.locate(target, 4 * rows.shape[1])
            memory[places] = np.ascontiguousarray(rows, np.uint32).view(np.uint8)
            return
        names = _names(target)
        if operation == "ld" and kinds[0].startswith("param"):
            results = [self.get(re.search(r"_(\d+)\]", sources[0])[1]) * ARRAY_SPACING]
            results[0] += ARRAY_SPACING
        elif operation in ("ld", "ldmatrix"):
            memory, places = self.locate(sources[0], 4 * len(names))
            rows = memory[places].view(np.uint32)
            results = (_from_rows(rows) if operation == "ldmatrix" else rows).T
        elif operation == "mov" and len(names) == 2:
            results = self.get(sources[0]) & 0xFFFF, self.get(sources[0], "b32") >> 16
        elif "f32" in kinds:
            results = [self.floating(operation, kinds, sources)]
        else:
            results = [self.integer(operation, kinds, [self.get(s, kind) for s in sources])]
        self.registers.update(zip(names, np.array(results, np.int64), strict=True))

    def floating(self, operation, kinds, sources):
        if kinds == ["f32", "bf16"]:
            return self.get(sources[0], "b16") << 16
        if kinds == ["rn", "bf16x2", "f32"]:
            upper, lower = (self.floats(s).astype(bfloat16).view(np.uint16) for s in sources)
            return upper.astype(np.int64) << 16 | lower
        assert operation == "add"
        return (self.floats(sources[0]) + self.floats(sources[1])).view(np.uint32)

    def integer(self, operation, kinds, values):
        if operation == "setp":
            return getattr(operator, kinds[0])(*values)
        if operation == "shfl":
            assert kinds[1] == "idx"
            return values[0][self.threads // 32 * 32 + values[1]]
        if operation in ("mov", "cvt"):
            return _as(kinds[0], *values)
        assert "hi" not in kinds
        return _as("b64" if "wide" in kinds else kinds[-1], INTEGER[operation](*values))

    def locate(self, operand, size):
        """The memory that the threads address, and the places of each one's bytes in it."""
        register, _, offset = operand.strip("[]").partition("+")
        addresses = (self.get(register) + int(offset or 0))[self.active]
        assert not (addresses % size).any(), f"misaligned: {operand}"
        (array,) = set(addresses // ARRAY_SPACING) or {0}
        return self.memory[array], (addresses % ARRAY_SPACING)[:, None] + np.arange(size)


def _as(kind, values):
    """Values as an instruction of this type, such as s32, sees them."""
    if kind[1:] == "64":
        return values
    return values.astype(f"{'i' if kind[0] == 's' else 'u'}{int(kind[1:]) // 8}").astype(np.int64)


def _names(operand):
    return re.findall(r"%\w+", operand)


def _to_rows(words):
    """Thread t holds word t % 4 of row t // 4 of four matrices, and names row t of all 32."""
    return words.reshape(-1, 8, 4, 4).transpose(0, 3, 1, 2).reshape(-1, 4)


def _from_rows(rows):
    return rows.reshape(-1, 4, 8, 4).transpose(0, 2, 3, 1).reshape(-1, 4)
