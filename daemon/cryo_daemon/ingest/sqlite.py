"""Reading another program's SQLite database without changing it or holding up that program."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cryo_daemon.ingest.values import Object
from cryo_protocol.errors import BadInput

if TYPE_CHECKING:
    import sqlite3

MAGIC = b"SQLite format 3\0"
NEEDS_A_FILE = "a database must be named as a file, not piped or zipped"
# In the file's header: 2 if changes go to a write-ahead log, 1 if to a rollback journal.
_JOURNAL_MODE = slice(18, 19)

# The names of each table's columns.
Schema = dict[str, set[str]]


class Connection:
    def __init__(self, connection: "sqlite3.Connection") -> None:
        self._connection = connection
        columns = self.select(
            "select t.name as owner, c.name from sqlite_master t, pragma_table_info(t.name) c"
            # A virtual table may need an extension that only its own program has.
            " where t.type = 'table' and t.rootpage > 0"
        )
        self.schema: Schema = {}
        for column in columns:
            self.schema.setdefault(column["owner"], set()).add(column["name"])

    def select(self, query: str, *arguments: object) -> list[Object]:
        """Fetches every row at once, because an open cursor keeps some writers waiting."""
        cursor = self._connection.execute(query, arguments)
        names = [column[0] for column in cursor.description or ()]
        return [dict(zip(names, row, strict=True)) for row in cursor]

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """The queries within see one state of the database."""
        self._connection.execute("begin")
        try:
            yield
        finally:
            self._connection.rollback()


@contextmanager
def connect(path: Path, header: bytes) -> Iterator[Connection]:
    """Raises BadInput for any fault of the database, also from within the block."""
    import sqlite3

    # If its log is absent nobody has it open, and a plain read would leave files beside it.
    is_closed = header[_JOURNAL_MODE] == b"\2" and not Path(f"{path.resolve()}-wal").exists()
    uri = f"{path.absolute().as_uri()}?{'immutable=1' if is_closed else 'mode=ro'}"
    try:
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield Connection(connection)
    except sqlite3.Error as error:
        raise BadInput(f"the database cannot be read: {error}") from None
