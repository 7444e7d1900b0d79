"""The MCP server's entry in a client's file. An entry that the change log does not name is the user's own."""

from pathlib import Path
from typing import Any

from cryo_daemon.machine import jsonc, toml_tables
from cryo_daemon.machine.change_log import Change, ChangeLog
from cryo_daemon.machine.clients import SERVER_NAME, AiClient
from cryo_daemon.machine.textfile import TextFile, newline_of


class Registration:
    """Raises `BadInput` for a file that cannot be parsed, or not edited safely."""

    def __init__(self, path: Path, table: str) -> None:
        self.file = TextFile(path)
        self._table = table
        self._syntax = toml_tables if path.suffix == ".toml" else jsonc
        # Some clients create the file empty.
        self._is_blank = self._syntax is jsonc and not self.file.text.strip()
        self._text = "{}" + newline_of(self.file.text) if self._is_blank else self.file.text
        with self.file.parsing("use"):
            self._servers = self._syntax.parse(self._text).get(table)
            if not isinstance(self._servers or {}, dict) or not isinstance(self.entry or {}, dict):
                raise ValueError(f'"{table}" does not hold servers by name')

    @classmethod
    def of(cls, client: AiClient) -> "Registration":
        return cls(client.file, client.table)

    @property
    def entry(self) -> dict[str, Any] | None:
        found: dict[str, Any] | None = (self._servers or {}).get(SERVER_NAME)
        return found

    def edited(self, entry: dict[str, Any]) -> str:
        """The file's text with these keys in the entry. Others that the user has added to it stay."""
        self.file.check_writable()
        with self.file.parsing("use"):
            text: str = self._syntax.put(self._text, (self._table, SERVER_NAME), (self.entry or {}) | entry)
            return text

    def write(self, entry: dict[str, Any], store: Path, change_log: ChangeLog) -> None:
        """The notes keep the white space of a blank file or an empty object, for `remove` to restore."""
        text, notes = self.edited(entry), {"table": self._table}
        if self._is_blank:
            notes["blank"] = self.file.text
        if self._syntax is jsonc:
            if self._servers is None:
                notes["outer"] = jsonc.inner_space(self._text, ())
            notes["inner"] = jsonc.inner_space(self._text, (self._table,))
        change_log.edit("client", self.file, text, store, 0o600, **notes)

    def remove(self, change: Change, change_log: ChangeLog) -> None:
        notes = change.notes
        with self.file.parsing("use"):
            if self._syntax is jsonc:
                text = jsonc.remove(self._text, (self._table, SERVER_NAME), notes.get("inner", ""))
            else:
                text = toml_tables.put(self._text, (self._table, SERVER_NAME), None)
            if "outer" in notes and jsonc.parse(text).get(self._table) == {}:
                text = jsonc.remove(text, (self._table,), notes["outer"])
        if self._is_blank or ("blank" in notes and text.strip() == "{}"):
            text = notes.get("blank", self.file.text)
        change_log.revert("client", self.file, text)


def undo(change: Change, change_log: ChangeLog) -> None:
    Registration(Path(change.target), change.notes["table"]).remove(change, change_log)
