"""The failures that users see. Each message says where, what, and what to do."""

Key = tuple[str | int, ...]


class NirtrainError(Exception):
    """A failure that is reported as a message, never as a traceback."""

    exit_status = 1


class InputError(NirtrainError):
    """Bad usage, config or data."""

    exit_status = 2


class SettingError(InputError):
    """A config value that proves wrong once the data is known; `key` is its path in the config."""

    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.key))}: {self.problem}"


class RunError(NirtrainError):
    """The run failed: it diverged, the disk is full, or a gate was missed."""
