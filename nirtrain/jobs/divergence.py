"""Finding where a divergence began, by training again from the last checkpoint."""

from contextlib import suppress

from nirtrain.runs.folder import RunFolder
from nirtrain.training.fit import DivergedError, Fit
from nirtrain.training.origin import OriginFound


def with_origin(error: DivergedError, fit: Fit, folder: RunFolder, epochs: int) -> DivergedError:
    """Return the error with a sentence that names the layer, if a training step shows a fault.

    It writes nothing, and leaves `fit` of no further use.
    """
    checkpoint = fit.model.ranks.from_first(folder.checkpoint)
    fit.rewind_and_watch(checkpoint.snapshot if checkpoint else None)
    try:
        with suppress(DivergedError):
            for _ in fit.until(epochs):
                pass
    except OriginFound as found:
        if found.is_before_updates:
            return DivergedError(
                "training diverged before any weight had changed, so the rate is not the cause. "
                f"{found.sentence}; check that formula, and the size of its inputs"
            )
        return error.with_origin(found.sentence)
    return error
