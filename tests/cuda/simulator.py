"""A stand-in for NVIDIA's driver, under the names and conventions of `cuda.bindings.driver`."""

import ctypes
import itertools
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from tests.cuda.interpreter import UNALLOCATED, UNWRITTEN, WRITTEN, Fault, Function, Grid, Space

GAP = 256
SUCCESS, OUT_OF_MEMORY = 0, 2


def at(address, size):
    """The host's memory as an array."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


@cache
def installed():
    """It is never taken out again, since handles go back to their driver at any later time."""
    bindings = pytest.importorskip("cuda.bindings.driver")
    from nirtrain.backends.cuda import driver

    simulated = Simulator(bindings)
    driver.cu = simulated.module
    return simulated


class Simulator:
    """Addresses are never reused, so that a freed buffer stays out of bounds."""

    def __init__(self, cu):
        self.cu = cu
        self.capacity = 1 << 30
        self.memory = Space(1 << 30)
        self.allocations, self.objects = {}, {}
        self.ptx, self.launches = [], 0
        self._top = GAP
        self._numbers = itertools.count(1)
        types = {name: thing for name, thing in vars(cu).items() if name.startswith("CU")}
        calls = {name: self._answering(name) for name in vars(cu) if name in vars(Simulator)}
        self.module = SimpleNamespace(**calls | types)

    def _answering(self, name):
        def call(*arguments):
            try:
                results = getattr(self, name)(*arguments)
            except MemoryError:
                return self.cu.CUresult(OUT_OF_MEMORY), None
            return self.cu.CUresult(SUCCESS), *(results or ())

        return call

    def _new(self, kind, thing):
        number = next(self._numbers)
        self.objects[number] = thing
        return (kind(number),)

    def _forget(self, handle):
        del self.objects[int(handle)]

    def _nothing(self, *arguments):
        pass

    cuInit = cuCtxSetCurrent = cuCtxSynchronize = _nothing
    cuModuleUnload = cuGraphDestroy = cuGraphExecDestroy = _forget

    def cuDriverGetVersion(self):
        return (12000,)

    def cuDeviceGet(self, ordinal):
        return (self.cu.CUdevice(ordinal),)

    def cuDeviceGetAttribute(self, attribute, device):
        return (7,)

    def cuDevicePrimaryCtxRetain(self, device):
        return self._new(self.cu.CUcontext, None)

    def cuMemGetInfo(self):
        return self.capacity - sum(self.allocations.values()), self.capacity

    def cuMemAlloc(self, size):
        assert size > 0
        if size > self.cuMemGetInfo()[0]:
            raise MemoryError
        address, self._top = self._top, self._top + (size // GAP + 2) * GAP
        self.allocations[address] = size
        self.memory.states[address : address + size] = UNWRITTEN
        return (self.cu.CUdeviceptr(address),)

    def cuMemFree(self, address):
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
        self.ptx.append(image[: image.index(0)].decode())
        return self._new(self.cu.CUmodule, self.ptx[-1])

    def cuModuleGetFunction(self, module, name):
        ptx = self.objects[int(module)]
        assert f".entry {name.decode()}(" in ptx
        return self._new(self.cu.CUfunction, (int(module), Function(ptx)))

    def cuGraphCreate(self, flags):
        return self._new(self.cu.CUgraph, {})

    def cuGraphAddKernelNode(self, graph, after, count, settings):
        module, function = self.objects[int(settings.func)]
        assert count == len(after) == len({int(node) for node in after})
        assert 0 < settings.blockDimX <= function.most_threads <= 1024
        assert settings.gridDimX > 0 and 0 < settings.gridDimY < 65536
        assert settings.gridDimZ == settings.blockDimY == settings.blockDimZ == 1
        assert function.shared_bytes <= 48 * 1024
        pointers = at(settings.kernelParams, 8 * len(function.parameters)).view(np.uintp)
        arguments = {
            name: at(int(pointer), dtype.itemsize).copy()
            for (name, dtype), pointer in zip(function.parameters.items(), pointers, strict=True)
        }
        launch = (settings.gridDimX, settings.gridDimY), settings.blockDimX, arguments
        (node,) = self._new(self.cu.CUgraphNode, None)
        self.objects[int(graph)][int(node)] = set(map(int, after)), module, function, launch
        return (node,)

    def cuGraphInstantiate(self, graph, flags):
        """Of the nodes that are ready, the last runs first, which shows up a missing edge."""
        waiting, order = dict(self.objects[int(graph)]), []
        while waiting:
            node = max(node for node, (after, *_) in waiting.items() if not after & waiting.keys())
            order.append(waiting.pop(node)[1:])
        return self._new(self.cu.CUgraphExec, order)

    def cuGraphLaunch(self, graph, stream):
        self.launches += 1
        for module, function, launch in self.objects[int(graph)]:
            assert module in self.objects, "the kernel's module has been unloaded"
            Grid(function, self.memory, *launch).run()
