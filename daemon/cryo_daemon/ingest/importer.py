"""What an importer is. docs/reference/formats.md shows how to write one."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePath, PurePosixPath
from typing import Literal

from cryo_daemon.ingest import originals
from cryo_daemon.ingest.findings import Failed, Finding, Found, Opened, Skipped
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.jsonstream import JsonStream
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.values import Object, as_label
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Session

Kind = Literal["export", "agent", "people", "notes"]

# The files that hold the conversations of a ChatGPT or claude.ai export. Copies get a number or "copy".
CONVERSATIONS_JSON = r"conversations(-\d+)?( (- )?copy)?( ?\(\d+\)| \d+)?\.json"

# What code raises when a value has an unexpected shape.
MISSHAPEN = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Importer(ABC):
    """Reads one format. An instance keeps nothing between files.

    The caller fills in each session's `importer`, `source` and `people`, and holds it to the limits.
    """

    name: str
    description: str
    # The label that its sessions get by default.
    source: str | None
    # "agent" transcripts are redacted; "people" chats are kept from AI clients.
    kind: Kind = "export"
    # Raise it when the same file would give something else, so that files are read again.
    version: int = 1
    # Whether the source may give a message another id when it rewrites a file. It is then known by its text.
    unstable_ids = False
    # Whether a fork repeats its origin's messages with the same ids and times, which then count only once.
    copies_history = False
    # The files that are worth a look in a folder or zip. A file named by itself may have any suffix.
    suffixes: tuple[str, ...] = (".json", ".jsonl", ".ndjson")
    # The name of a folder in which this format's files have no suffix.
    folder: str | None = None
    # A regular expression for how the paths of this format's files end, if no other program names files so.
    # In a folder or zip, such a file that is in no known format is a failure instead of an unrelated file.
    path_pattern: str | None = None
    # The same for `FOLDER/NAME` of its side files, which are then not opened as conversations.
    side_file_pattern: str | None = None
    # How many parts at the end of a file's path it reads facts from. `cryo restore --to` keeps them.
    path_parts = 0
    # Whether a fork's file leaves out what it shares with its origin, so that the client needs both.
    fork_needs_origin = False

    @abstractmethod
    def recognises(self, head: Head) -> bool: ...

    def matches_path(self, path: PurePath) -> bool:
        return bool(self.path_pattern and self._path_regex.search(f"/{path.as_posix()}"))

    @cached_property
    def _path_regex(self) -> re.Pattern[str]:
        # A literal first character lets the search skip ahead, which counts in a folder of unrelated files.
        return re.compile(rf"(?i)/(?:{self.path_pattern})(?:\.zst|\.gz)?$")

    def reread(self, source: Source) -> Iterator[Finding]:
        """Like `read`, for a file that was made from an original."""
        return self.read(source)

    def place(
        self, path: PurePosixPath, session: Session, project: str | None, home: Path | None
    ) -> PurePosixPath | None:
        """Where, in its own folder, the client looks for the file that was at `path`. None if it would not.

        `project` is given if the user's project now lies in another folder than the session's. `home` is the
        client's folder, unless the file is going somewhere else.
        """
        return None

    def attachment_patterns(self, source: Source) -> tuple[str, ...]:
        """Glob patterns, relative to the file's folder, for the files that its messages may refer to."""
        return ()

    def attachment_key(self, relative: str) -> str:
        """What a message calls the file at this path. See `Source.references`."""
        return relative

    def accepts(self, source: Source) -> bool:
        """Whether to read this file of a folder or zip, now that the user has named this importer."""
        return self.recognises(source.head)

    @abstractmethod
    def read(self, source: Source) -> Iterator[Finding]:
        """Raises BadInput, with the cause alone, if the rest of the file cannot be read."""


class Documents(Importer):
    """A format with one JSON object for each conversation: alone, in an array, or one to a line."""

    # The key and a name of each array, beside the wrapped one, that holds the user's work but is not read.
    unread_arrays: tuple[tuple[str, str], ...] = ()
    # False promises that `convert` leaves its document as it was, which makes keeping the original quicker.
    changes_documents = True

    @abstractmethod
    def convert(self, document: Object, source: Source) -> Session | None:
        """Raises BadInput, with the cause alone, to fail this conversation. None passes it over."""

    def wrapper(self, head: Head) -> tuple[str, ...]:
        """The keys that lead to the array, in a file that wraps it in an object."""
        return ()

    def read(self, source: Source) -> Iterator[Finding]:
        stream = JsonStream(source.utf8())
        within = self.wrapper(source.head)
        alone = not within and not source.head.is_array
        passed_over = 0
        for document in stream.elements(within):
            try:
                if isinstance(document, BadInput):
                    raise document
                if not isinstance(document, dict):
                    raise BadInput("it is not a JSON object")
                source.begin_conversation()
                kept = [] if self.name == "native" else [self._original_of(document, stream)]
                session = self.convert(document, source)
            except (BadInput, *MISSHAPEN) as fault:
                place = stream.place() + _id_of(document)
                if alone and len(source.head.objects) <= 1 and not source.head.partial:
                    raise BadInput(f"{place}: {cause_of(fault)}") from None
                yield Failed(f"{source.name}, {place}", cause_of(fault))
            else:
                if session is None:
                    passed_over += 1
                else:
                    if alone and self.name == "native" and not stream.peek():
                        yield Opened(source.name, self.name, single=True)
                    yield Found(session, originals=kept)
            alone = False
        if passed_over:
            yield Skipped(source.name, f"records that are no conversations: {passed_over}")
        for key, what in self.unread_arrays:
            if count := stream.other_arrays().get(key):
                yield Skipped(source.name, f"{what}, which are no conversations: {count}")

    def _original_of(self, document: Object, stream: JsonStream) -> originals.Original:
        return originals.of_value(document, data=stream.compact, is_shared=not self.changes_documents)


def cause_of(fault: Exception) -> str:
    # Python's own messages may quote the input.
    return str(fault) if isinstance(fault, BadInput) else f"its shape is unexpected ({type(fault).__name__})"


def _id_of(document: object) -> str:
    if isinstance(document, dict):
        for key in ("conversation_id", "id", "uuid", "sessionId"):
            if name := as_label(document.get(key)):
                return f" (id {name[:80]})"
    return ""
