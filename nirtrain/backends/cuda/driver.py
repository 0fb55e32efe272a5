"""The calls to NVIDIA's driver. All work goes to the default stream, and so runs in order."""

import gc
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from cuda.bindings import driver as cu
from numpy.typing import NDArray

from nirtrain.errors import InputError, RunError

OLDEST_CAPABILITY = 7
OLDEST_CUDA = 12
DRIVERS = {12: "525", 13: "580"}
"""The first driver for each major version of CUDA. cuda-bindings needs that of its own version."""
INSTEAD = "or use --backend compiled"


class OutOfMemoryError(RunError):
    def __init__(self) -> None:
        super().__init__(
            "the GPU has too little free memory; stop other programs that use it, lower "
            f"`minibatch.micro`, make the model smaller, {INSTEAD}"
        )


@dataclass(frozen=True)
class GraphNode:
    function: Any
    grid: tuple[int, int]
    threads: int
    arguments: Sequence[np.generic]
    after: Sequence[int]
    """The indices of the earlier nodes that this one waits for."""


class Handle:
    """A resource of the driver, which is released when this object is collected."""

    def __init__(self, raw: Any, release: Callable[[Any], None]) -> None:
        self.raw = raw
        weakref.finalize(self, release, raw).atexit = False


class Driver:
    """The connection to the first GPU that `CUDA_VISIBLE_DEVICES` makes visible."""

    def __init__(self) -> None:
        _require_driver()
        (status,) = cu.cuInit(0)
        if status == cu.CUresult.CUDA_ERROR_NO_DEVICE:
            raise InputError(
                f"--backend cuda found no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, {INSTEAD}"
            )
        if status != cu.CUresult.CUDA_SUCCESS:
            raise InputError(
                f"NVIDIA's driver cannot start ({status.name}); check nvidia-smi, {INSTEAD}"
            )
        device = _checked(cu.cuDeviceGet(0))
        major = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        if _checked(cu.cuDeviceGetAttribute(major, device)) < OLDEST_CAPABILITY:
            raise InputError(
                f"the GPU is older than compute capability {OLDEST_CAPABILITY}.0; "
                f"choose another with CUDA_VISIBLE_DEVICES, {INSTEAD}"
            )
        self._context = _checked(cu.cuDevicePrimaryCtxRetain(device))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        _checked(cu.cuCtxSetCurrent(self._context))  # each thread has its own current context
        return _checked(function(*arguments))

    def _owned(self, raw: Any, free: Callable[[Any], Any]) -> Handle:
        def release(raw: Any) -> None:
            # Statuses are ignored: after a fault, they only repeat the one being reported.
            cu.cuCtxSetCurrent(self._context)
            cu.cuCtxSynchronize()
            free(raw)

        return Handle(raw, release)

    def free_bytes(self) -> int:
        return int(self._call(cu.cuMemGetInfo))

    def allocate(self, size: int) -> Handle:
        try:
            address = self._call(cu.cuMemAlloc, size)
        except OutOfMemoryError:
            gc.collect()  # dropped programs may still hold their buffers
            address = self._call(cu.cuMemAlloc, size)
        return self._owned(int(address), cu.cuMemFree)

    def clear(self, address: int, size: int) -> None:
        self._call(cu.cuMemsetD8, address, 0, size)

    def upload(self, address: int, contiguous: NDArray[Any]) -> None:
        self._call(cu.cuMemcpyHtoD, address, contiguous.ctypes.data, contiguous.nbytes)

    def download(self, address: int, contiguous: NDArray[Any]) -> None:
        self._call(cu.cuMemcpyDtoH, contiguous.ctypes.data, address, contiguous.nbytes)

    def load(self, ptx: str, name: str) -> tuple[Handle, Any]:
        """Return a module and its function, which is valid for as long as the module is kept."""
        module = self._call(cu.cuModuleLoadData, ptx.encode() + b"\0")
        handle = self._owned(module, cu.cuModuleUnload)
        return handle, self._call(cu.cuModuleGetFunction, module, name.encode())

    def graph(self, nodes: Sequence[GraphNode]) -> Handle:
        graph = self._owned(self._call(cu.cuGraphCreate, 0), cu.cuGraphDestroy)
        added: list[Any] = []
        for node in nodes:
            # The driver takes an array of pointers to the arguments, and copies them at once.
            values = [np.array(argument) for argument in node.arguments]
            pointers = np.array([value.ctypes.data for value in values], np.uintp)
            settings = cu.CUDA_KERNEL_NODE_PARAMS()
            settings.func = node.function
            settings.gridDimX, settings.gridDimY, settings.gridDimZ = *node.grid, 1
            settings.blockDimX, settings.blockDimY, settings.blockDimZ = node.threads, 1, 1
            settings.kernelParams = pointers.ctypes.data
            after = [added[index] for index in node.after]
            added.append(
                self._call(cu.cuGraphAddKernelNode, graph.raw, after, len(after), settings)
            )
        return self._owned(self._call(cu.cuGraphInstantiate, graph.raw, 0), cu.cuGraphExecDestroy)

    def launch(self, graph: Handle, times: int) -> None:
        """Queue the graph `times` times, and return without waiting for it."""
        stream = cu.CUstream(0)
        _checked(cu.cuCtxSetCurrent(self._context))
        for _ in range(times):
            _checked(cu.cuGraphLaunch(graph.raw, stream))


def _require_driver() -> None:
    needed = cu.CUDA_VERSION // 1000
    driver = f"driver {DRIVERS[needed]}" if needed in DRIVERS else f"a driver for CUDA {needed}"
    try:
        status, version = cu.cuDriverGetVersion()
    except RuntimeError as error:  # the bindings cannot load a driver from before CUDA 12 either
        raise InputError(
            f"--backend cuda found no NVIDIA driver for CUDA {OLDEST_CUDA} or later; "
            f"install {driver} or later, {INSTEAD}"
        ) from error
    if status != cu.CUresult.CUDA_SUCCESS:
        return  # cuInit says why
    found = version // 1000
    if found < needed:
        older = f'run pip install "cuda-bindings=={found}.*", ' if found >= OLDEST_CUDA else ""
        raise InputError(
            f"NVIDIA's driver is for CUDA {found}.{version % 1000 // 10}, too old for "
            f"cuda-bindings {needed}; install {driver} or later, {older}{INSTEAD}"
        )


def _checked(answer: tuple[Any, ...]) -> Any:
    """Raise if the bindings' answer starts with a bad status. Return its first result, if any."""
    status, *results = answer
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise OutOfMemoryError
    if status != cu.CUresult.CUDA_SUCCESS:
        raise RunError(f"the GPU failed with {status.name}; check nvidia-smi, {INSTEAD}")
    return results[0] if results else None
