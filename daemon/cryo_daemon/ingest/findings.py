"""What an import is asked to do, and what it reports as it goes."""

from typing import Literal

from msgspec import Struct

from cryo_daemon.ingest.originals import Original
from cryo_daemon.store.originals.records import OfferedOriginal
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Session

DateOrder = Literal["dmy", "mdy", "ymd"]


class Options(Struct, frozen=True):
    # Read with this importer instead of recognising the format.
    importer: str | None = None
    # The label to store instead of the importer's own.
    source: str | None = None
    # Import only this project: its whole name or path, or the last part of the path.
    project: str | None = None
    # The IANA zone of times that were written without one; by default this machine's.
    timezone: str | None = None
    date_order: DateOrder | None = None
    # False passes over chats between people.
    people: bool = True
    # False names attachments without keeping them.
    attachments: bool = True
    # A larger attachment is not read. The vault sets this from its settings.
    max_attachment: int = -1


class Entered(Struct):
    """The next of several files begins. Unless it is `Opened` or `Failed`, it is in no known format."""

    name: str


class Opened(Struct):
    """A file or zip member was recognised. Precedes its sessions."""

    name: str
    importer: str
    # The whole input is one native session object.
    single: bool = False


class Found(Struct):
    session: Session
    # False: a whole copy. True: messages to follow the thread of that id, which may not exist yet.
    extends: bool = False
    # The rest is for transcripts. True if these rows were appended after the file was last read.
    resumed: bool = False
    # True if this is not the last part of a whole copy. The later parts have `extends` set.
    more: bool = False
    # After a rewind: how many of the thread's messages in the earlier parts still stand.
    keeps: int | None = None
    # What the source itself said. `Documents` and `Transcript` fill it in.
    originals: list[Original] = []


class Attached(Struct):
    """A file that belongs to the conversation last `Found`."""

    # An index into that session's messages, if the file belongs to one of them.
    message: int | None
    name: str
    size: int
    # None if it is larger than `Options.max_attachment`.
    data: bytes | None


class Failed(Struct):
    """Something could not be read. The import goes on, and exits 1. `cause` never quotes the input."""

    where: str
    cause: str
    # False for a file, a zip member or a part of one.
    conversation: bool = True


class Skipped(Struct):
    """Something harmless was passed over."""

    where: str
    cause: str


class Progress(Struct):
    """In bytes of input."""

    done: int
    total: int | None


class Checkpoint(Struct):
    """Follows a growing file's sessions. `resume` holds no conversation text."""

    path: str
    resume: bytes


Finding = Entered | Opened | Found | Attached | OfferedOriginal | Failed | Skipped | Progress | Checkpoint


class Unrecognised(BadInput):
    """The input as a whole is in no known format."""
