"""The failures that users see. Each message says where, what, and what to do."""

from typing import Any

Key = tuple[str | int, ...]


class NirtrainError(Exception):
    """A failure that is reported as a message, never as a traceback."""

    exit_status = 1


class InputError(NirtrainError):
    """Bad usage, config or data."""

    exit_status = 2


class DoubtError(InputError):
    """Data that can be read in two ways. `init` writes the likelier into the config."""

    def __init__(self, message: str, answers: list[dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.answers = answers or []
        """The settings for the likelier reading. Each maps keys of `data` to what to add there."""


class SettingError(InputError):
    """A config value that proves wrong once the data is known; `key` is its path in the config."""

    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.key))}: {self.problem}"


class FormulaError(ValueError):
    """A formula asks for something that cannot be computed. It is reported at the user's line."""


class RunError(NirtrainError):
    """The run failed: it diverged, the disk is full, or a gate was missed."""
