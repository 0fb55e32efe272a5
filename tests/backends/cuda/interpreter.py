"""Runs PTX in NumPy, all of a grid's threads at once, and faults on what a GPU might let pass.

It faults on an access that is out of bounds or misaligned, a read of memory that was never written,
two threads that touch one place with no barrier between them, and a barrier that part of a block
misses. An instruction that it does not know, such as an atomic one, is a fault too.
"""

import operator
import re
from functools import cache

import numpy as np

UNALLOCATED, UNWRITTEN, WRITTEN = 0, 1, 2


class Fault(Exception):
    pass


class Space:
    """Bytes, their states, and who has touched them since the last `settle`."""

    def __init__(self, size, state=UNALLOCATED):
        self.bytes = np.zeros(size, np.uint8)
        self.states = np.zeros(size, np.uint8)
        if state:
            self.states[:] = state
        self._reads, self._writes = [], []

    def access(self, addresses, dtype, count, threads, values=None):
        """Each thread loads or, given `values`, stores `count` numbers."""
        size = dtype.itemsize
        if (addresses % (size * count)).any():
            raise Fault("misaligned access")
        if addresses.max() >= len(self.bytes):
            raise Fault("access out of bounds")
        places = addresses.astype(np.intp) // size + np.arange(count)[:, None]
        states = self.states.view(f"u{size}")
        found = states[places].view(np.uint8).min()
        if found == UNALLOCATED:
            raise Fault("access out of bounds")
        if values is None:
            if found == UNWRITTEN:
                raise Fault("read of memory that was never written")
            self._reads.append((places * size, threads))
            return self.bytes.view(dtype)[places]
        self._writes.append((places * size, threads))
        states[places] = np.full(size, WRITTEN, np.uint8).view(states.dtype)
        self.bytes.view(dtype)[places] = values
        return None

    def settle(self):
        reads, writes = self._reads, self._writes
        self._reads, self._writes = [], []
        if not writes:
            return
        low = min(places.min() for places, _ in writes)
        high = max(places.max() for places, _ in writes)
        writer = np.zeros((high - low) // 4 + 2, np.int32)  # the last is for all the rest
        for places, threads in writes:
            writer[(places - low) // 4] = threads + 1
        for places, threads in (*writes, *reads):
            found = writer[np.where((places < low) | (places > high), -1, (places - low) // 4)]
            if ((found != 0) & (found != threads + 1)).any():
                raise Fault("race")


def _dtype(name):
    return np.dtype(bool if name == "pred" else name[0].translate(_KINDS) + str(int(name[1:]) // 8))


def _wider(x):
    return x.astype(f"{x.dtype.kind}{2 * x.itemsize}")


def _high_half(a, b):
    if a.itemsize == 8:
        return (a.astype(object) * b.astype(object) >> 64).astype(a.dtype)
    return (_wider(a) * b >> 8 * a.itemsize).astype(a.dtype)


def _bit_field(a, start, bits):
    """Sign-extended, if `a` is signed."""
    spare = 8 * a.itemsize - bits.astype(a.dtype)
    return a >> start.astype(a.dtype) << spare >> spare


def _fma(a, b, c):
    return (_wider(a) * b + c).astype(a.dtype)


_KINDS = str.maketrans("bs", "ui")
_REGISTERS = {"%p": np.dtype(bool), "%rs": np.dtype("u2"), "%r": np.dtype("u4")}
_REGISTERS["%rd"] = np.dtype("u8")
_ARITHMETIC = {
    **dict.fromkeys(("add", "add.rn"), operator.add),
    **dict.fromkeys(("sub", "sub.rn"), operator.sub),
    **dict.fromkeys(("mul.lo", "mul.rn"), operator.mul),
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert},
    **{"min": np.fmin, "max": np.fmax, "abs": np.abs, "neg": operator.neg, "mov": np.copy},
    **{"min.NaN": np.minimum, "max.NaN": np.maximum, "sqrt.rn": np.sqrt, "rcp.rn": np.reciprocal},
    **{"div.rn": operator.truediv, "div": operator.floordiv, "rem": np.fmod, "fma.rn": _fma},
    "cvt.rni.f32": np.rint,
    "mul.hi": _high_half,
    "mul.wide": lambda a, b: _wider(a) * b,
    "mad.lo": lambda a, b, c: a * b + c,
    "mad.wide": lambda a, b, c: _wider(a) * b + c,
    "selp": lambda a, b, condition: np.where(condition, a, b),
    "shl": lambda a, by: a << by.astype(a.dtype),
    "shr": lambda a, by: a >> by.astype(a.dtype),
    "shf.l.wrap": lambda low, high, by: ((_wider(high) << 32 | low) << (by & 31) >> 32).astype(
        low.dtype
    ),
    "bfe": _bit_field,
    "setp.eq": operator.eq,
    "setp.ne": lambda a, b: (a < b) | (a > b),
    **{f"setp.{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "setp.equ": lambda a, b: ~((a < b) | (a > b)),
    "setp.neu": operator.ne,
    "setp.ltu": lambda a, b: ~(a >= b),
    "setp.leu": lambda a, b: ~(a > b),
    "setp.gtu": lambda a, b: ~(a <= b),
    "setp.geu": lambda a, b: ~(a < b),
    "setp.nan": lambda a, b: np.isnan(a) | np.isnan(b),
    "setp.num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
}


@cache
def _immediate(text, dtype):
    if text == "tiles":  # the one array in shared memory
        text = "0"
    bits = int(text[2:], 16) if text[:2] in ("0f", "0d") else int(text.rstrip("U"), 0)
    if dtype.kind == "b":
        return np.array([bits != 0])
    return np.array([bits % 256**dtype.itemsize], f"u{dtype.itemsize}").view(dtype)


class Function:
    def __init__(self, ptx):
        head, body = re.sub(r"//.*", "", ptx).split("\n{\n")
        self.parameters = {
            name: _dtype(kind) for kind, name in re.findall(r"\.param \.(\w+).*?(\w+),?\n", head)
        }
        self.parameter_bytes = 0
        for dtype in self.parameters.values():
            padding = -self.parameter_bytes % dtype.itemsize
            self.parameter_bytes += padding + dtype.itemsize
        self.most_threads = int(re.search(r"\.maxntid (\d+)", head)[1])
        shared = re.search(r"\.shared .* tiles\[(\d+)\]", ptx)
        self.shared_bytes = int(shared[1]) if shared else 0
        self.labels, self.instructions = {}, []
        for line in body.splitlines():
            if label := re.match(r"(\$\w+):", line):
                self.labels[label[1]] = len(self.instructions)
            elif found := re.match(r"\s*(?:@(!?%p\d+) )?([a-z][\w.]*)\s*(.*);", line):
                guard, name, operands = found.groups()
                operands = re.findall(r"\{[^}]*\}|[^,\s]+", operands)
                self.instructions.append((guard, name.split("."), operands))


class Grid:
    """One launch. Threads that branch apart run in groups, the earliest in the code first."""

    def __init__(self, function, memory, blocks, threads, arguments):
        self.function, self.arguments = function, arguments
        self.everyone = np.arange(blocks[0] * blocks[1] * threads)
        self.threads, self.block = threads, self.everyone // threads
        self.stride = function.shared_bytes + 256 - function.shared_bytes % 16
        self.spaces = {"global": memory, "shared": Space(self.stride * blocks[0] * blocks[1])}
        room = self.spaces["shared"].states.reshape(-1, self.stride)
        room[:, : function.shared_bytes] = UNWRITTEN
        numbers = self.everyone % threads, self.block % blocks[0], self.block // blocks[0]
        names = "%tid.x", "%ctaid.x", "%ctaid.y"
        self.registers = {name: x.astype("u4") for name, x in zip(names, numbers, strict=True)}

    def run(self):
        ready = {0: np.ones(len(self.everyone), bool)}
        with np.errstate(all="ignore"):
            while ready:
                waiting = {}
                while ready:
                    self._advance(min(ready), ready, waiting)
                for group in waiting.values():
                    blocks = group.reshape(-1, self.threads)
                    if (blocks.any(1) != blocks.all(1)).any():
                        raise Fault("part of a block misses a barrier")
                self.spaces["shared"].settle()
                ready = waiting
        self.spaces["global"].settle()

    def _advance(self, counter, ready, waiting):
        def join(groups, at, mask):
            if mask.any():
                groups[at] = groups.get(at, False) | mask

        group = ready.pop(counter)
        self.active = slice(None) if group.all() else np.flatnonzero(group)
        while counter not in ready:
            guard, name, operands = self.function.instructions[counter]
            counter += 1
            if name[0] == "bra":
                taken = group
                if guard:
                    taken = group & (self.registers[guard.lstrip("!")] != (guard[0] == "!"))
                join(ready, self.function.labels[operands[0]], taken)
                return join(ready, counter, group & ~taken)
            if guard:
                raise Fault(f"a guarded {name} is not known")
            if name[0] == "ret":
                return None
            if name == ["bar", "sync"]:
                return join(waiting, counter, group)
            self._execute(name, operands)
        return join(ready, counter, group)

    def _execute(self, name, operands):
        target, *sources = operands
        dtype = _dtype(name[-1])
        if name[:2] == ["ld", "param"]:
            self._set(target, self.arguments[sources[0][1:-1]].view(dtype)[:1])
        elif name[0] in ("ld", "st"):
            self._transfer(name, dtype, *(operands if name[0] == "st" else operands[::-1]))
        elif name[0] == "cvt" and set(name[1:-2]) <= {"rn", "rzi"}:
            self._set(target, self._get(sources[0], dtype).astype(_dtype(name[-2])))
        elif "{" in "".join(operands) and name[0] == "mov":
            self._repack(target, sources[0], dtype)
        elif (operation := ".".join(name[:-1])) in _ARITHMETIC:
            types = [dtype] * len(sources)
            if operation in ("shl", "shr", "bfe"):
                types[1:] = [np.dtype("u4")] * (len(sources) - 1)
            elif operation in ("selp", "mad.wide"):
                types[2] = (
                    np.dtype(bool) if operation == "selp" else _wider(np.ones(1, dtype)).dtype
                )
            self._set(target, _ARITHMETIC[operation](*map(self._get, sources, types)))
        else:
            raise Fault(f"{'.'.join(name)} is not known")

    def _repack(self, target, source, dtype):
        parts = re.findall(r"[^{},\s]+", target if "{" in target else source)
        bits = 8 * dtype.itemsize // len(parts)
        narrow = np.dtype(f"u{bits // 8}")
        if "{" in target:
            for i, part in enumerate(parts):
                if part != "_":
                    self._set(part, (self._get(source, dtype) >> i * bits).astype(narrow))
        else:
            wide = [self._get(part, narrow).astype(dtype) for part in parts]
            self._set(target, sum(part << i * bits for i, part in enumerate(wide)))

    def _transfer(self, name, dtype, address, registers):
        registers = re.findall(r"[^{},\s]+", registers)
        base, _, offset = address[1:-1].partition("+")
        threads = self.everyone[self.active]
        addresses = self._get(base, np.dtype("u8")) + _immediate(offset or "0", np.dtype("u8"))
        addresses = np.broadcast_to(addresses, threads.shape)
        if name[1] == "shared":
            if addresses.max() >= self.function.shared_bytes:
                raise Fault("access out of bounds")
            addresses = addresses.astype(np.intp) + self.block[self.active] * self.stride
        access = self.spaces[name[1]].access
        if name[0] == "st":
            values = [np.broadcast_to(self._get(x, dtype), threads.shape) for x in registers]
            access(addresses, dtype, len(registers), threads, values)
        else:
            loaded = access(addresses, dtype, len(registers), threads)
            for register, values in zip(registers, loaded, strict=True):
                self._set(register, values)

    def _get(self, operand, dtype):
        if operand[0] != "%":
            return _immediate(operand, dtype)
        bits = self._register(operand)[self.active]
        if bits.itemsize != dtype.itemsize:
            bits = bits.astype(f"u{dtype.itemsize}")
        return bits.view(dtype)

    def _set(self, name, values):
        if values.dtype.kind == "f":
            values = values.view(f"u{values.itemsize}")
        self._register(name)[self.active] = values

    def _register(self, name):
        if name not in self.registers:
            dtype = _REGISTERS[name.rstrip("0123456789")]
            self.registers[name] = np.full(len(self.everyone), -1).astype(dtype)  # a NaN
        return self.registers[name]
