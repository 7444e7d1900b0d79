"""Formats that keep their conversations in a SQLite database, which may be in use.

A watched database changes all day, and can be gigabytes long. Its checkpoint is a set of digests, one for
each conversation's revision when it was last read, so that only the changed ones are read again.

A conversation's original is a *dump* in JSON Lines: `{"database": IMPORTER, "tables": [NAME, ...]}`, and then
`{"table": NAME, "row": COLUMNS}` for each row. A BLOB is `{"utf8": TEXT}` if it is text, so that it can be
redacted, and otherwise `{"base64": TEXT}`. A dump is read as its database would be.
"""

import base64
import heapq
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from cryo_daemon.ingest import originals
from cryo_daemon.ingest.findings import Checkpoint, Failed, Finding, Found, Skipped
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import MISSHAPEN, Documents, cause_of
from cryo_daemon.ingest.rows import Rows
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.sqlite import NEEDS_A_FILE, Connection, Schema, connect
from cryo_daemon.ingest.values import Object, digest
from cryo_protocol.errors import BadInput

# One conversation's rows, whole and as they are stored, by table.
TableRows = dict[str, list[Object]]


class Database(Documents):
    """A file that is not a database is read as the same program's JSON export."""

    # A database is in this format if it has all the tables and columns of one of these.
    schemas: tuple[Schema, ...]

    @abstractmethod
    def conversation_ids(self, db: Connection) -> Iterable[str]: ...

    @abstractmethod
    def rows_of(self, db: Connection, conversation_id: str) -> TableRows: ...

    def revision_of(self, db: Connection, conversation_id: str) -> object:
        """Plain data that changes whenever the conversation does. With None, it is read every time."""
        return None

    def kept_elsewhere(self, source: Source) -> tuple[set[str], str]:
        """The ids of conversations that are left to another importer, and how to tell the user so."""
        return set(), ""

    def document(self, rows: TableRows) -> Object:
        """What `convert` is given for these rows."""
        return rows

    def dump_order(self, table: str, row: Object) -> float:
        """Rows that change should come last, because a dump is stored again from its first changed row."""
        return 0

    def recognises(self, head: Head) -> bool:
        if head.is_database:
            return any(has_tables(head.schema, wanted) for wanted in self.schemas)
        return self._is_dump(head)

    def read(self, source: Source) -> Iterator[Finding]:
        if self._is_dump(source.head):
            yield from self._read_dump(source)
            return
        if not source.head.is_database:
            yield from super().read(source)
            return
        if source.file is None:
            raise BadInput(NEEDS_A_FILE)
        with connect(source.file, source.head.data) as db:
            yield from self._conversations(db, source)

    def _conversations(self, db: Connection, source: Source) -> Iterator[Finding]:
        elsewhere, why = self.kept_elsewhere(source)
        known, revisions = set((source.resume or b"").split()), []
        passed_over: Counter[str] = Counter()
        for conversation_id in self.conversation_ids(db):
            if conversation_id in elsewhere:
                passed_over[why] += 1
                continue
            try:
                with db.snapshot():
                    revision = self._revision(db, conversation_id, source)
                    rows = None if revision in known else self.rows_of(db, conversation_id)
                found = None if rows is None else self._found(rows, source)
            except (BadInput, *MISSHAPEN) as fault:
                yield Failed(f"{source.name} (id {str(conversation_id)[:80]})", cause_of(fault))
                continue
            if revision:
                revisions.append(revision)
            if found:
                yield found
            elif rows is not None:
                passed_over["records that are no conversations"] += 1
        yield from (Skipped(source.name, f"{cause}: {count}") for cause, count in passed_over.items())
        if revisions:
            yield Checkpoint(str(source.file), b" ".join(revisions))

    def _found(self, rows: TableRows, source: Source) -> Found | None:
        source.begin_conversation()
        original = originals.of_rows(self._dump(rows))
        session = self.convert(self.document(rows), source)
        return Found(session, originals=[original]) if session else None

    def _dump(self, rows: TableRows) -> Iterator[Object]:
        yield {"database": self.name, "tables": list(rows)}
        tables = ([(table, row) for row in listed] for table, listed in rows.items())
        # Merging keeps the order within each table, whatever `dump_order` says.
        for table, row in heapq.merge(*tables, key=lambda pair: self.dump_order(*pair)):
            yield {"table": table, "row": {column: _dumped(value) for column, value in row.items()}}

    def _is_dump(self, head: Head) -> bool:
        return head.first.get("database") == self.name and "tables" in head.first

    def _read_dump(self, source: Source) -> Iterator[Finding]:
        lines = Rows(source.utf8(), source.name)
        header, *records = lines
        rows: TableRows = defaultdict(list, {table: [] for table in header["tables"]})
        for record in records:
            rows[record["table"]].append({column: _loaded(value) for column, value in record["row"].items()})
        if found := self._found(rows, source):
            yield found
        yield from lines.report()

    def _revision(self, db: Connection, conversation_id: str, source: Source) -> bytes | None:
        revision = self.revision_of(db, conversation_id)
        return None if revision is None else digest(conversation_id, revision, source.options).encode()


def _dumped(value: object) -> object:
    if not isinstance(value, bytes):
        return value
    try:
        return {"utf8": value.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


def _loaded(value: object) -> object:
    if not isinstance(value, dict):
        return value
    try:
        return value["utf8"].encode() if "utf8" in value else base64.b64decode(value["base64"], validate=True)
    except ValueError:  # It was redacted, or too large to keep.
        return None


def has_tables(schema: Schema, wanted: Schema) -> bool:
    return all(table in schema and columns <= schema[table] for table, columns in wanted.items())
