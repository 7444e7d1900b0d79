"""A record of what Cryo Vault has changed on this machine, so that it can undo that and no more.

A change is recorded before it is made, and forgotten after it is undone. So after a crash the log may name a
change that was never made, and every undo must allow for that. The file is removed when it is empty.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from cryo_daemon.machine import paths
from cryo_daemon.machine.textfile import TextFile, newline_of
from cryo_protocol.errors import BadInput


class Change(msgspec.Struct, omit_defaults=True):
    # One of the kinds that `uninstall.py` lists.
    kind: str
    # The file or folder concerned.
    target: str
    # The store that it serves, if any, and the installation that made it.
    store: str = ""
    installation: str = ""
    by_setup: bool = False
    # What its kind needs to know to undo it.
    notes: dict[str, str] = {}


class _Original(msgspec.Struct, omit_defaults=True):
    """Facts about a file before our first edit, which an undo cannot infer from the edited file."""

    missing: bool = False
    unterminated: bool = False


class _Record(msgspec.Struct):
    changes: list[Change] = []
    files: dict[str, _Original] = {}
    folders: list[str] = []


def path() -> Path:
    return Path.home() / ".cryo-setup.json"


class ChangeLog:
    def __init__(self, *, by_setup: bool = False) -> None:
        self._by_setup = by_setup
        self._load()

    def _load(self) -> None:
        """This is repeated before each change, since the file may have changed while a prompt was open."""
        self._file = TextFile(path())
        try:
            self._record = msgspec.json.decode(self._file.text.strip() or "{}", type=_Record)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise BadInput(
                f"Cannot read {path()}: {error}. It lists what `cryo setup --undo` takes back; "
                "fix it, or delete it to start again."
            ) from None

    def changes(self, kind: str | None = None) -> list[Change]:
        return [change for change in self._record.changes if kind in (None, change.kind)]

    def find(self, kind: str, target: Path, store: Path | None = None) -> Change | None:
        """Only a watch can be made on one target for several stores."""
        same = (change for change in self.changes(kind) if change.target == str(target))
        return next((change for change in same if kind != "watch" or change.store == str(store)), None)

    def note(self, kind: str, target: Path, store: Path | None = None, **notes: str) -> None:
        """Record a change. A repeated one keeps its first notes, which describe the original state."""
        self._load()
        self._note(kind, target, store, notes)

    def _note(self, kind: str, target: Path, store: Path | None, notes: dict[str, str]) -> None:
        if not (change := self.find(kind, target, store)):
            change = Change(kind, str(target), by_setup=self._by_setup, notes=notes)
            self._record.changes.append(change)
        change.store, change.installation = str(store or ""), str(paths.installation())
        # Folders that the change will create are removed by its undo, if they are empty then.
        missing = {str(folder) for folder in target.parents if not os.path.lexists(folder)}
        self._record.folders = sorted({*self._record.folders, *missing})
        self._save()

    def forget(self, kind: str, target: Path, store: Path | None = None) -> None:
        self._load()
        if change := self.find(kind, target, store):
            self._record.changes.remove(change)
        if all(change.target != str(target) for change in self._record.changes):
            self._record.files.pop(str(target), None)
        for folder in sorted(self._record.folders, reverse=True):
            if target.is_relative_to(folder):
                with suppress(OSError):
                    os.rmdir(folder)
            if not any(Path(change.target).is_relative_to(folder) for change in self._record.changes):
                self._record.folders.remove(folder)
        self._save()

    def edit(
        self, kind: str, file: TextFile, text: str, store: Path | None = None, mode: int = 0o600, **notes: str
    ) -> None:
        """Record a change, then write this text to the user's file. `mode` is for a new file."""
        file.check_writable()
        self._load()
        unterminated = bool(file.text) and not file.text.endswith("\n")
        self._record.files.setdefault(str(file.path), _Original(not file.exists, unterminated))
        self._note(kind, file.path, store, notes)
        file.save(text, mode)

    def revert(self, kind: str, file: TextFile, text: str) -> None:
        """Write this text, which no longer has the change, and forget the change."""
        original = self._record.files.get(str(file.path), _Original())
        if original.unterminated and file.text.startswith(text) and text != file.text:
            text = text.removesuffix(newline_of(text))
        if file.exists and original.missing and not text.strip():
            os.unlink(os.path.realpath(file.path))
        elif file.exists:
            file.save(text)
        self.forget(kind, file.path)

    def _save(self) -> None:
        if self._record.changes:
            self._file.save(msgspec.json.format(msgspec.json.encode(self._record)).decode() + "\n")
        elif self._file.exists:
            path().unlink(missing_ok=True)
            self._file = TextFile(path())
