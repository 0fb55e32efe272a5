"""Which exceptions users can cause, and so get a message instead of a traceback."""

from nirtrain.errors import NirtrainError, RunError


def explained(error: BaseException) -> NirtrainError | None:
    """None for a fault in the program."""
    if isinstance(error, MemoryError):
        return RunError("out of memory; try a smaller model, or set minibatch.micro")
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return RunError(f"{place}{error.strerror or error}")
    return error if isinstance(error, NirtrainError) else None
