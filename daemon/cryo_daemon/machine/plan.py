"""Changes that can be shown before they are made."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, ParamSpec

from cryo_protocol.errors import CryoError

_P = ParamSpec("_P")


class PlanStep(NamedTuple):
    description: str
    action: Callable[[], object]

    def run(self) -> str | None:
        """Returns why it failed, if it did, so that the caller can go on with the next step."""
        try:
            self.action()
        except CryoError as error:
            return str(error)
        except OSError as error:
            return f"{error.filename or self.description}: {error.strerror or error}"
        return None


class Plan:
    def __init__(self) -> None:
        self.steps: list[PlanStep] = []
        # What needs no change, and what cannot be changed.
        self.notes: list[str] = []
        self.obstacles: list[str] = []

    def add(
        self, description: str, action: Callable[_P, object], *args: _P.args, **kwargs: _P.kwargs
    ) -> None:
        self.steps.append(PlanStep(description, partial(action, *args, **kwargs)))

    @contextmanager
    def trying(self, what: str) -> Iterator[None]:
        try:
            yield
        except CryoError as error:
            self.obstacles.append(f"{what} is left alone. {error}")
