"""Formats that keep their conversations in a SQLite database, which may be in use.

A watched database changes all day, and can be gigabytes long. Its checkpoint is a set of digests, one for
each conversation's revision when it was last read, so that only the changed ones are read again.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator

from cryo_daemon.ingest.findings import Checkpoint, Failed, Finding, Found, Skipped
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import MISSHAPEN, Documents, cause_of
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

    def recognises(self, head: Head) -> bool:
        return head.is_database and any(has_tables(head.schema, wanted) for wanted in self.schemas)

    def read(self, source: Source) -> Iterator[Finding]:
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
                session = None if rows is None else self.convert(self.document(rows), source)
            except (BadInput, *MISSHAPEN) as fault:
                yield Failed(f"{source.name} (id {str(conversation_id)[:80]})", cause_of(fault))
                continue
            if revision:
                revisions.append(revision)
            if session:
                yield Found(session)
            elif rows is not None:
                passed_over["records that are no conversations"] += 1
        yield from (Skipped(source.name, f"{cause}: {count}") for cause, count in passed_over.items())
        if revisions:
            yield Checkpoint(str(source.file), b" ".join(revisions))

    def _revision(self, db: Connection, conversation_id: str, source: Source) -> bytes | None:
        revision = self.revision_of(db, conversation_id)
        return None if revision is None else digest(conversation_id, revision, source.options).encode()


def has_tables(schema: Schema, wanted: Schema) -> bool:
    return all(table in schema and columns <= schema[table] for table, columns in wanted.items())
