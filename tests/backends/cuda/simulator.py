"""A simulated GPU, which does the work of the calls that reach the mock of the driver."""

import ctypes
import itertools
import traceback
from collections import deque
from functools import cache

import numpy as np
import pytest

from tests.backends.cuda import libcuda
from tests.backends.cuda.interpreter import (
    UNALLOCATED,
    UNWRITTEN,
    WRITTEN,
    Fault,
    Function,
    Grid,
    Space,
)

GAP = 256
MOST_PARAMETER_BYTES = 4352
"""PTX allows a kernel no more before version 8.1."""
COMPUTE_CAPABILITY_MAJOR = 75


class Refusal(Exception):
    """A call ends with the status of this name."""


def at(address, size):
    """The host's memory as an array."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def pointers(address, count):
    return at(address, 8 * count).view(np.uintp).tolist() if count else []


@cache
def installed():
    """It is never taken out again, since handles go back to their driver at any later time."""
    return Simulator(pytest.importorskip("cuda.bindings.driver"))


class Simulator:
    """Addresses are never reused, so that a freed buffer stays out of bounds."""

    def __init__(self, cu):
        self.cu = cu
        self.version, self.capability, self.capacity = cu.CUDA_VERSION, 7, 1 << 30
        self.memory = Space(1 << 30)
        self.allocations, self.objects = {}, {}
        self.ptx, self.launches = [], 0
        self.calls, self.faults = deque(maxlen=100), []
        self._top, self._running = GAP, False
        self._numbers = itertools.count(1)
        self.library = libcuda.load(self._answer)

    def _answer(self, name, *arguments):
        """No exception can cross the C library, so a fault becomes a status, and is kept."""
        self.calls.append(name)
        try:
            return 0, *(getattr(self, name)(*arguments) or ())
        except Refusal as refusal:
            return (int(getattr(self.cu.CUresult, str(refusal))),)
        except BaseException as fault:
            self.faults.append("".join(traceback.format_exception(fault)))
            return (int(self.cu.CUresult.CUDA_ERROR_LAUNCH_FAILED),)

    def _new(self, thing):
        number = next(self._numbers)
        self.objects[number] = thing
        return (number,)

    def _forget(self, handle):
        assert not self._running, "given back while the GPU may be using it"
        del self.objects[handle]

    cuModuleUnload = cuGraphDestroy = cuGraphExecDestroy = _forget

    def cuInit(self):
        pass

    def cuDriverGetVersion(self):
        return (self.version,)

    def cuDeviceGet(self, ordinal):
        return (ordinal,)

    def cuDeviceGetAttribute(self, attribute, device):
        return ({(COMPUTE_CAPABILITY_MAJOR, 0): self.capability}[attribute, device],)

    def cuDevicePrimaryCtxRetain(self, device):
        return self._new("context")

    def cuCtxSetCurrent(self, context):
        assert self.objects[context] == "context"

    def cuCtxSynchronize(self):
        self._running = False

    def cuMemGetInfo(self):
        return self.capacity - sum(self.allocations.values()), self.capacity

    def cuMemAlloc(self, size):
        assert size > 0
        if size > self.cuMemGetInfo()[0]:
            raise Refusal("CUDA_ERROR_OUT_OF_MEMORY")
        address, self._top = self._top, self._top + (size // GAP + 2) * GAP
        self.allocations[address] = size
        self.memory.states[address : address + size] = UNWRITTEN
        return (address,)

    def cuMemFree(self, address):
        assert not self._running, "freed while the GPU may be using it"
        self.memory.states[address : address + self.allocations.pop(address)] = UNALLOCATED

    def _span(self, address, size, least):
        span = slice(address, address + size)
        if self.memory.states[span].min() < least:
            raise Fault("a copy is out of bounds, or reads memory that was never written")
        self.memory.states[span] = WRITTEN
        return self.memory.bytes[span]

    def cuMemsetD8(self, address, value, size):
        self._span(address, size, UNWRITTEN)[:] = value

    def cuMemcpyHtoD(self, address, host, size):
        self._span(address, size, UNWRITTEN)[:] = at(host, size)

    def cuMemcpyDtoH(self, host, address, size):
        at(host, size)[:] = self._span(address, size, WRITTEN)

    def cuModuleLoadData(self, image):
        self.ptx.append(ctypes.string_at(image).decode())
        return self._new(self.ptx[-1])

    def cuModuleGetFunction(self, module, name):
        ptx = self.objects[module]
        assert f".entry {ctypes.string_at(name).decode()}(" in ptx
        function = Function(ptx)
        if function.parameter_bytes > MOST_PARAMETER_BYTES:
            raise Fault(f"a kernel has {function.parameter_bytes} bytes of parameters")
        return self._new((module, function))

    def cuGraphCreate(self):
        return self._new({})

    def cuGraphAddKernelNode(self, graph, after, count, handle, across, down, threads, values):
        module, function = self.objects[handle]
        after, nodes = set(pointers(after, count)), self.objects[graph]
        assert len(after) == count and after <= nodes.keys()
        assert 0 < threads <= function.most_threads <= 1024
        assert across > 0 and 0 < down < 65536
        assert function.shared_bytes <= 48 * 1024
        places = pointers(values, len(function.parameters))
        arguments = {
            name: at(place, dtype.itemsize).copy()
            for (name, dtype), place in zip(function.parameters.items(), places, strict=True)
        }
        (node,) = self._new(None)
        nodes[node] = after, module, function, ((across, down), threads, arguments)
        return (node,)

    def cuGraphInstantiateWithFlags(self, graph):
        """Of the nodes that are ready, the last runs first, which shows up a missing edge."""
        waiting, order = dict(self.objects[graph]), []
        while waiting:
            node = max(node for node, (after, *_) in waiting.items() if not after & waiting.keys())
            order.append(waiting.pop(node)[1:])
        return self._new(order)

    def cuGraphLaunch(self, graph):
        self.launches += 1
        for module, function, launch in self.objects[graph]:
            assert module in self.objects, "the kernel's module has been unloaded"
            Grid(function, self.memory, *launch).run()
        self._running = True
