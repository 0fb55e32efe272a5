"""Turns the exceptions that users can cause into messages, in place of tracebacks."""

import sys

from nirtrain.errors import NirtrainError, RunError

OPEN_FILES_ARE_LOCKED = sys.platform == "win32"


def reason_for(error: OSError) -> str:
    """Return the system's reason for an error, with advice where that reason misleads."""
    reason = str(error.strerror or error)
    if OPEN_FILES_ARE_LOCKED and isinstance(error, PermissionError):
        return f"{reason}; if it is open in another program, such as Excel, close it and try again"
    return reason


def explained(error: BaseException) -> NirtrainError | None:
    """Return the error as users should see it, or None for a fault in the program."""
    if isinstance(error, MemoryError):
        return RunError("out of memory; try a smaller model, or set minibatch.micro")
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return RunError(f"{place}{reason_for(error)}")
    return error if isinstance(error, NirtrainError) else None
