"""Numbers and names, as short text."""

from nirtrain.printable import printable

NOTHING = "-"


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.2%}"


def number(value: float | None) -> str:
    """Return a number with about four digits, in at most nine characters."""
    if value is None:
        return NOTHING
    if 1000 <= abs(value) < 9_999_999:
        return f"{value:,.0f}"
    if value == 0 or 0.001 <= abs(value) < 1:
        return f"{value:.4f}"
    return f"{value:#.4g}".rstrip(".") if 1 <= abs(value) < 1000 else f"{value:.2e}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms" if seconds >= 0.00095 else "<1ms"
    if seconds < 99.95:
        return f"{seconds:.1f}s"
    return f"{seconds / 60:.1f}m" if seconds < 5997 else f"{seconds / 3600:.1f}h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dimensions(shape: tuple[int, ...]) -> str:
    return str(shape[-1]) if shape[:2] == (1, 1) else "x".join(map(str, shape))


def short_name(name: str, width: int = 24) -> str:
    """Return a user's name for a class or a column, shortened and safe to print."""
    text = printable(name)
    return text if len(text) <= width else text[: width - 3] + "..."
