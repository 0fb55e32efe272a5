"""Running a sweep under MPI. Each rank trains whole trials alone, and writes their folders."""

from collections.abc import Sequence

from nirtrain.backends.base import Backend
from nirtrain.data.dataset import Dataset
from nirtrain.errors import InputError
from nirtrain.files import writing
from nirtrain.jobs.sweep.trial import Trial
from nirtrain.jobs.train import Listener, Training
from nirtrain.progress import Progress
from nirtrain.ranks import Ranks


def run_on_ranks(
    trials: Sequence[Trial], dataset: Dataset, backend: Backend, ranks: Ranks, progress: Progress
) -> None:
    """Share the trials among the ranks. On an error or a signal, all stop at a checkpoint."""
    if not trials:
        return
    folder = trials[0].path.parent
    with writing(folder):
        ranks.from_first(lambda: folder.mkdir(parents=True, exist_ok=True))
    if not folder.is_dir():
        raise InputError(f"{folder}: not every rank sees it; choose --out on a shared file system")
    if idle := ranks.idle(len(trials)):
        progress.say(f"A rank takes a whole trial, so {idle} of {ranks.size} ranks will be idle.")
    for trial in ranks.deal(trials):
        trial.run(dataset, backend, backend.threads, [_KeepingUp(ranks)])


class _KeepingUp(Listener):
    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks

    def advanced(self, training: Training) -> None:
        try:
            self._ranks.keep_up()
        except BaseException:
            training.writer.save_checkpoint(training.fit.snapshot())
            raise
