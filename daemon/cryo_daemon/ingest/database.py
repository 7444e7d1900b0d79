"""Formats that keep their conversations in a SQLite database, which may be in use."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

from cryo_daemon.ingest.findings import Failed, Finding, Found, Skipped
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import MISSHAPEN, Documents, cause_of
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.sqlite import NEEDS_A_FILE, Connection, Schema, connect
from cryo_daemon.ingest.values import Object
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

    def document(self, rows: TableRows) -> Object:
        """What `convert` is given for these rows."""
        return rows

    def recognises(self, head: Head) -> bool:
        return head.is_database and any(has_tables(head.schema, wanted) for wanted in self.schemas)

    def read(self, source: Source) -> Iterator[Finding]:
        if not source.head.is_database:
            yield from super().read(source)
            return
        if source.file is None:
            raise BadInput(NEEDS_A_FILE)
        passed_over = 0
        with connect(source.file, source.head.data) as db:
            for conversation_id in self.conversation_ids(db):
                try:
                    with db.snapshot():
                        rows = self.rows_of(db, conversation_id)
                    session = self.convert(self.document(rows), source)
                except (BadInput, *MISSHAPEN) as fault:
                    yield Failed(f"{source.name} (id {str(conversation_id)[:80]})", cause_of(fault))
                    continue
                if session is None:
                    passed_over += 1
                else:
                    yield Found(session)
        if passed_over:
            yield Skipped(source.name, f"records that are no conversations: {passed_over}")


def has_tables(schema: Schema, wanted: Schema) -> bool:
    return all(table in schema and columns <= schema[table] for table, columns in wanted.items())
