"""Running trials in parallel processes, over which small models scale better than over threads."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from nirtrain.backends import open_backend
from nirtrain.data.dataset import Dataset
from nirtrain.errors import InputError, NirtrainError, RunError
from nirtrain.jobs.sweep.trial import Trial
from nirtrain.plugins import files as plugin_files
from nirtrain.progress import Advance
from nirtrain.runs.plugins import used_plugins


def run_in_workers(
    trials: Sequence[Trial],
    dataset: Dataset,
    backend: str,
    workers: int,
    threads: int,
    advance: Advance,
) -> None:
    """Train the trials in `workers` processes, each with `threads` threads.

    On an error or a signal, all stop at a checkpoint.
    """
    # Not `fork`: this process has already started threads.
    context = multiprocessing.get_context("spawn")
    waiting = iter(trials)
    running: list[Connection] = []
    processes = []
    pipes = []
    # Closing this asks every worker to stop. On Windows, `terminate` would kill them unsaved.
    their_lifeline, lifeline = context.Pipe(duplex=False)

    def hand_out(pipe: Connection) -> None:
        if trial := next(waiting, None):
            running.append(pipe)
            pipe.send((trial, used_plugins(trial.loaded.config, dataset.schema.problem())))

    try:
        for _ in range(workers):
            ours, theirs = context.Pipe()
            arguments = theirs, their_lifeline, backend, threads, plugin_files.loaded
            process = context.Process(target=_work, args=arguments)
            with _no_imports_from_working_directory():
                _start_ignoring_ctrl_c(process)
            processes.append(process)
            pipes.append(ours)
            theirs.close()
        for pipe in pipes:
            pipe.send(dataset)
            hand_out(pipe)
        while running:
            ready = wait(running)
            for pipe in [pipe for pipe in running if pipe in ready]:
                if error := pipe.recv():
                    raise error
                running.remove(pipe)
                hand_out(pipe)
                advance(1)
    except (EOFError, ConnectionError):
        raise RunError(
            "a worker process died, perhaps for lack of memory; finished trials are kept, so run "
            "the sweep again, with fewer --threads"
        ) from None
    finally:
        for pipe in lifeline, their_lifeline, *pipes:
            pipe.close()
        for process in processes:
            process.join()


@contextmanager
def _no_imports_from_working_directory() -> Iterator[None]:
    """Keep a starting worker from running a file such as `pickle.py` in the working directory.

    Python looks there first, until the worker has been sent this process's `sys.path`.
    """
    earlier = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        if earlier is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = earlier


def _start_ignoring_ctrl_c(process: BaseProcess) -> None:
    """Start a worker that ignores Ctrl-C. This process passes the request to stop on to it.

    A child inherits that Ctrl-C is ignored, so it prints no traceback even while it is importing.
    """
    if sys.platform == "win32":
        from nirtrain import win32

        with win32.ignoring_ctrl_c():
            process.start()
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        process.start()
    finally:
        signal.signal(signal.SIGINT, handler)


def _work(
    pipe: Connection, lifeline: Connection, backend_name: str, threads: int, plugins: list[Path]
) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        threading.Thread(target=_stop_when_cut, args=[lifeline], daemon=True).start()
        plugin_files.load_files(plugins)
        backend = open_backend(backend_name, threads)
        with suppress(EOFError, OSError):  # the parent has closed the pipe, or gone
            dataset = pipe.recv()
            while True:
                trial, expected = pipe.recv()
                try:
                    # This process has read the files later than the one that named the trial.
                    if used_plugins(trial.loaded.config, dataset.schema.problem()) != expected:
                        raise InputError(
                            "a plug-in's formula was edited while the sweep was running; "
                            "run the sweep again, and leave the file alone until it ends"
                        )
                    trial.run(dataset, backend, threads)
                except (NirtrainError, OSError, MemoryError) as error:
                    pipe.send(error)
                else:
                    pipe.send(None)
    finally:
        signal.signal(signal.SIGTERM, lambda *_: None)  # too late to matter


def _stop_when_cut(lifeline: Connection) -> None:
    wait([lifeline])
    signal.raise_signal(signal.SIGTERM)
