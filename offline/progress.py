"""How long jobs tell of their progress."""

from collections.abc import Callable

Progress = Callable[[str, float], None]  # what is being done, and the share of it that is done


def quietly(what: str, share: float) -> None:
    """For a caller who does not ask."""
