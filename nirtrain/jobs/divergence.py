"""After a divergence, trains again from the last checkpoint to say where it began."""

from contextlib import suppress

from nirtrain.runs.folder import RunFolder
from nirtrain.training.fit import DivergedError, Fit
from nirtrain.training.origin import OriginFound


def find_origin(fit: Fit, folder: RunFolder, epochs: int) -> str | None:
    """Return a sentence that names the layer, or None if no training step shows a fault.

    It writes nothing, and leaves `fit` of no further use.
    """
    checkpoint = fit.model.ranks.from_first(folder.checkpoint)
    fit.rewind_and_watch(checkpoint.snapshot if checkpoint else None)
    try:
        with suppress(DivergedError):
            for _ in fit.until(epochs):
                pass
    except OriginFound as found:
        return found.sentence
    return None
