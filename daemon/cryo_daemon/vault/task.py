"""How a long operation hears from whoever asked for it."""

from typing import Protocol


class Task(Protocol):
    """Both methods are called from the thread that runs the operation."""

    def progress(self, label: str, done: int, total: int | None) -> None:
        """Say how far the step named `label` has come, in units of its own."""

    def check(self) -> None:
        """Raise `Cancelled` if the result is no longer wanted. Cheap enough to call often."""


class Unattended:
    """A task that nobody watches or cancels."""

    def progress(self, label: str, done: int, total: int | None) -> None:
        pass

    def check(self) -> None:
        pass


UNATTENDED = Unattended()
