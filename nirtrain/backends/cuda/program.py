"""A recorded pass as one CUDA graph."""

from collections.abc import Callable
from typing import Any

from nirtrain.backends.base import Program
from nirtrain.backends.cuda.code import Launch
from nirtrain.backends.cuda.compiler import to_ptx
from nirtrain.backends.cuda.driver import Driver, GraphNode, Handle
from nirtrain.backends.cuda.feeding import Cursor, Stage
from nirtrain.backends.cuda.tape import prerequisites
from nirtrain.backends.llvm.compiler import Notice


class Loader:
    """Compiles and loads each distinct kernel once."""

    def __init__(self, driver: Driver, notify: Callable[[str], None]) -> None:
        self._driver = driver
        self._notice = Notice(notify, "the GPU")
        self._loaded: dict[str, tuple[Handle, Any]] = {}

    def function(self, launch: Launch) -> Any:
        if launch.source not in self._loaded:
            ptx = to_ptx(launch.source, self._notice)
            self._loaded[launch.source] = self._driver.load(ptx, launch.name)
        return self._loaded[launch.source][1]


class GraphProgram(Program):
    """A pass in which a kernel waits only for those whose memory it shares, so branches overlap."""

    def __init__(
        self,
        driver: Driver,
        loader: Loader,
        launches: list[Launch],
        cursor: Cursor,
        stage: Stage | None,
    ) -> None:
        self._driver = driver
        self._cursor = cursor
        self._stage = stage
        self._graph = driver.graph(
            [
                GraphNode(loader.function(one), one.grid, one.threads, one.arguments, after)
                for one, after in zip(launches, prerequisites(launches), strict=True)
            ]
        )
        # The graph holds only addresses, so this keeps its buffers and functions alive.
        self._in_use = launches, loader

    def run(self, position: int = 0, repeats: int = 1) -> None:
        self._cursor.set(position)
        for passes in self._stage.fills(position, repeats) if self._stage else [repeats]:
            self._driver.launch(self._graph, passes)
