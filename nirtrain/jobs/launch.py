"""Detecting whether a launcher started this process as one of several, without importing MPI."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from nirtrain.backends.threads import available_cores
from nirtrain.errors import InputError
from nirtrain.extras import require_extra
from nirtrain.ranks import ALONE, INDEPENDENT, Ranks

MOST_THREADS = 1024

# From Open MPI; MPICH and its relatives; and Slurm. A batch script has SLURM_NTASKS even when it
# runs one process, but only srun sets SLURM_STEP_NUM_TASKS.
SIZES = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"
FROM_MPIEXEC = "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"
RANKS_ON_HOST = *FROM_MPIEXEC, "SLURM_LOCALID", "PMI_RANK"


def launched_ranks() -> Ranks:
    size = _first_number(SIZES)
    if size < 2 or _is_in_slurm_shell() or os.environ.get("NIRTRAIN_MPI") == "0":
        return ALONE
    return _join(size)


def is_first_on_host() -> bool:
    """Return whether this is its host's first process. It works even if MPI could not start."""
    return _first_number(RANKS_ON_HOST) == 0


def _is_in_slurm_shell() -> bool:
    """Return whether this process was started from the shell of `srun --pty bash`.

    That shell is one task of several, but the other tasks run nothing. All that it starts inherits
    its variables, be it a command with no terminal or a real launch.
    """
    if "SLURM_PTY_PORT" not in os.environ or any(name in os.environ for name in FROM_MPIEXEC):
        return False
    # Under another srun the task is this process, or a script that has no terminal.
    task = _first_number(("SLURM_TASK_PID",))
    with suppress(OSError):
        return task != os.getpid() and Path(f"/proc/{task}/fd/0").readlink().match("/dev/pts/*")
    return task != os.getpid()


@cache  # a process can start MPI only once
def _join(size: int) -> Ranks:
    require_extra("mpi", f"running as one of {size} ranks", "mpi4py")
    from nirtrain.mpi import MpiRanks

    try:
        ranks = MpiRanks(available_cores())
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"MPI cannot start ({str(error).splitlines()[0]}); load the cluster's MPI module, "
            "or run: pip install mpich"
        ) from None
    if ranks.size == 1:
        raise InputError(
            f"the launcher started {size} processes, but MPI does not connect them; use the "
            f"mpiexec of the library that mpi4py loads, or srun's --mpi option; {INDEPENDENT}"
        )
    # For the matrix products of the numpy back end. It counts only before NumPy is imported.
    os.environ.setdefault("OMP_NUM_THREADS", str(ranks.threads))
    return ranks


def _first_number(names: tuple[str, ...]) -> int:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), 0)
