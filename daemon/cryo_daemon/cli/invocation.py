"""One run of one command: all that the command may read and write goes through it."""

import contextlib
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING

import typer
from typer.core import TyperGroup

from cryo_daemon.cli.caller import Caller
from cryo_daemon.cli.output import BOLD, RED, YELLOW, Output, Styled
from cryo_daemon.cli.progress import Progress

if TYPE_CHECKING:
    from cryo_daemon.vault.core.reader import Reader
    from cryo_daemon.vault.core.vault import Vault

_MAX_DAMAGE_SHOWN = 20


class Invocation(typer.Context):
    """It is a `typer.Context` so that typer does not take it for an option. Call `fail` for bad usage."""

    def __init__(self, command: TyperGroup, caller: Caller) -> None:
        super().__init__(command)
        self.caller = caller
        self.surroundings = caller.surroundings
        # Pass it to whatever takes a `Task`.
        self.task = Progress(caller)
        self.out = Output(caller, self.task, error=False)
        self.err = Output(caller, self.task, error=True)
        self.exit_code = 0
        # The words that name the command, such as ["watch", "add"].
        self.path: list[str] = []
        # The zone in which a command that takes filters counts by day. `with_filters` sets it.
        self.day_zone: tzinfo = UTC
        self._readers: list[Reader] = []
        self._vault: Vault | None = None

    def vault(self, *, write: bool = False) -> "Vault":
        self._vault = self.caller.vault(write=write)
        return self._vault

    def reader(self, *, masked: bool = False, deleted: bool = False) -> "Reader":
        """A snapshot. Any damage that it meets is reported when the command ends, and makes it exit 1."""
        from cryo_daemon.vault.core.audience import Audience

        reader = self.vault().reader(self.task, Audience(masked=masked, deleted=deleted))
        self._readers.append(reader)
        return reader

    @property
    def is_masked(self) -> bool:
        """Whether the command has read as an AI client would."""
        return any(reader.masking for reader in self._readers)

    def confirm(self, *explanation: str, yes: bool) -> bool:
        """Explain and ask, unless `yes`."""
        if yes:
            return True
        self.out.lines(explanation)
        if not (agreed := self.agrees("Continue?")):
            self.out.line("Cancelled.")
        return agreed

    def agrees(self, question: str) -> bool:
        """As in Cryo Vault 0.2, a script agrees only with `y`. A person may also type `yes`."""
        answer = self.ask(f"{question} (y/N): ")
        return answer == "y" or (answer == "yes" and self.surroundings.stdin_is_terminal)

    def ask(self, question: str) -> str:
        """The answer, in lower case."""
        self.out.write(Styled(question, BOLD))
        with self.caller.open("-") as keyboard:
            answer = keyboard.readline(1024)
        if not answer and self.out.is_terminal:  # Ctrl-D leaves the cursor beside the question.
            self.out.line()
        return answer.strip().decode(errors="replace").lower()

    def warn(self, message: str) -> None:
        self.err.line(Styled("Warning:", YELLOW), " ", message, hang=2)

    def error(self, message: str) -> None:
        """Report a failure and carry on. The command will exit 1."""
        self.exit_code = 1
        self.err.line(Styled("Error:", f"{BOLD};{RED}"), " ", message, hang=2)

    def finish(self) -> None:
        self.task.clear()
        while self._vault and self._vault.notices:
            with contextlib.suppress(IndexError):  # Another command took the last one.
                self.warn(self._vault.notices.popleft())
        damage = list(dict.fromkeys(finding for reader in self._readers for finding in reader.damage))
        for finding in damage[:_MAX_DAMAGE_SHOWN]:
            self.error(finding)
        if len(damage) > _MAX_DAMAGE_SHOWN:
            self.error(f"and {len(damage) - _MAX_DAMAGE_SHOWN} more damaged places")
        if damage:
            self.err.line("Run `cryo verify` to see all of the damage, and `cryo repair` to fix it.")
