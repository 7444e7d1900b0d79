"""Listing and saving a conversation's attachments."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from cryo_daemon.store.originals.records import ATTACHMENTS
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.originals.safe_files import Written, safe_name, write_new
from cryo_daemon.vault.originals.stored_files import eraser_of_deleted
from cryo_protocol.errors import BadInput, Damaged, Refused


class Attachment(Struct):
    name: str
    size: int
    type: str | None = None
    # The N of its message's address, if it belongs to one.
    number: int | None = None
    # Of its content. None if it was named and left out.
    hash: str | None = None


def attachments_of(reader: Reader, id: str) -> list[Attachment]:
    """In the order of their messages."""
    if reader.audience.masked:
        raise Refused("Attachments cannot be masked, so they are not shown to an AI client.")
    found: dict[tuple[int, str, int, str], Attachment] = {}
    eraser = eraser_of_deleted(reader, reader.conversation(id).key)
    for located in reader.snapshot.originals.of_conversation(reader.conversation(id).key):
        if located.summary.series == ATTACHMENTS and (chunk := located.read(reader.note)):
            row = chunk.rows[0]
            if eraser and not eraser.keeps_attachment(row):
                continue
            try:
                one = msgspec.json.decode(row.text, type=Attachment)
            except ValueError:
                reader.note(Damaged(f"The description of an attachment of {id} cannot be decoded"))
                continue
            one.number, one.hash = sum(row.steps) or None, b"".join(row.attachments).hex() or None
            found[one.number or 0, one.name, one.size, one.hash or ""] = one
    # One that was left out at first may have been kept by a later import.
    kept = {place[:3] for place in found if place[3]}
    return [found[place] for place in sorted(found) if place[3] or place[:3] not in kept]


def attachment_data(reader: Reader, attachment: Attachment) -> bytes | None:
    return (
        reader.snapshot.originals.blob(bytes.fromhex(attachment.hash), reader.note)
        if attachment.hash
        else None
    )


def save_attachment(reader: Reader, id: str, attachment: Attachment, folder: Path) -> Written:
    """It is saved under its own name or, if another file has that, with its hash added."""
    if (data := attachment_data(reader, attachment)) is None:
        return Written(id, attachment.name, "failed", "it is not in the archive")
    stem, suffix = os.path.splitext(attachment.name)
    for name in (attachment.name, f"{stem}-{(attachment.hash or '')[:8]}{suffix}"):
        path = folder / safe_name(name)
        try:
            is_new = write_new(path, folder, [data], lambda there: there.read_bytes() == data)
            return Written(id, os.fspath(path), "written" if is_new else "present")
        except BadInput as fault:
            cause = str(fault)
    return Written(id, os.fspath(path), "failed", cause)
