"""`data_NNN.cryo`: a header, then records of one or more sessions."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import zstandard

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.legacy.bincode import Payload
from cryo_daemon.ingest.legacy.mending import mend_message, mend_session, undo_readds
from cryo_daemon.ingest.legacy.records import Torn, read_records
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Session

_HEADER = b"CRYODAT1"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# No session is yielded until its whole record has decoded. A record larger than this is not buffered: it is
# decoded once to check it, and again to yield its sessions.
MAX_BUFFERED_BYTES = 32 * limits.MB


def read_segment(file: BinaryIO) -> Iterator[Session | Torn]:
    zstd = zstandard.ZstdDecompressor()

    def decode(file: BinaryIO, length: int) -> Iterable[Session | Torn]:
        start = file.tell()
        payload = Payload(file, length, zstd)
        buffered = [session for session in payload.sessions() if payload.decoded_bytes <= MAX_BUFFERED_BYTES]
        # A frame that lost its last few bytes may decode to wrong text by using bytes of the next record. The
        # next frame's magic number then comes too early.
        file.seek(start + length - 3)
        if _ZSTD_MAGIC in file.read(10):
            raise BadInput("a record is cut short")
        return buffered if payload.decoded_bytes <= MAX_BUFFERED_BYTES else decode_again(start, length)

    def decode_again(start: int, length: int) -> Iterator[Session | Torn]:
        file.seek(start)
        try:
            yield from Payload(file, length, zstd).sessions()
        except BadInput:
            yield Torn(f"{file.name}, byte {start}", "the file changed while it was read")

    # Without its header, the file is searched for records from the first byte.
    start = len(_HEADER) if file.read(len(_HEADER)) == _HEADER else 0
    for record in read_records(file, start, _ZSTD_MAGIC, decode):
        for item in [record] if isinstance(record, Torn) else record:
            yield item if isinstance(item, Torn) else _mended(item)


def _mended(session: Session) -> Session:
    # Only a flush joins copies, and a flushed session is recognised by these four fields being empty.
    if (session.title, session.source, session.model, session.created_at) == (None,) * 4:
        copies = undo_readds(session)
    else:
        copies = []
    for message in session.messages:
        mend_message(message)
    return mend_session(session, {"cryo_0_2_copies": copies} if copies else {})
