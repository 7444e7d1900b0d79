"""Writing a note for each conversation. An edited note is never replaced, and nothing is ever deleted."""

import contextlib
import itertools
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from cryo_daemon.text.os_errors import reason
from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.obsidian import note_text, stamps
from cryo_daemon.vault.originals.attachments import Attachment, attachment_data, attachments_of
from cryo_daemon.vault.originals.safe_files import write_new
from cryo_daemon.vault.query.documents import markdown
from cryo_daemon.vault.query.export import MAX_DOCUMENT_IN_THE_DAEMON
from cryo_daemon.vault.query.export_choice import shared_part
from cryo_protocol.archive import Problem
from cryo_protocol.errors import BadInput
from cryo_protocol.exports import NoteTally
from cryo_protocol.sessions import Message, Session

_MAX_NOTE_IN_MEMORY = 8_000_000
_NOTES_PER_REPORT = 50


def export_notes(
    reader: Reader, chosen: Sequence[Address], folder: Path, *, share: bool = False
) -> NoteTally:
    """Makes the folder if need be. A note that cannot be written fails alone."""
    folder = Path(os.path.realpath(folder))
    if folder.is_relative_to(os.path.realpath(reader.vault.folder)):
        raise BadInput(f"Cannot write {folder}: it is inside the store.")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else reason(error)
        raise BadInput(f"Cannot write {folder}: {cause}.") from None
    if reader.text_bytes([address.id for address in chosen]) > MAX_DOCUMENT_IN_THE_DAEMON:
        return reader.offload(_export_here, list(chosen), folder, share, host=reader.task)
    return _export_here(reader, reader.task, chosen, folder, share)


def _export_here(
    reader: Reader, task: Task, chosen: Sequence[Address], folder: Path, share: bool
) -> NoteTally:
    writer = _NoteWriter(reader, folder, share)
    for done, address in enumerate(chosen):
        if done % _NOTES_PER_REPORT == 0:
            task.progress("Writing notes", done, len(chosen))
        writer.write(address)
    return writer.tally


class _NoteWriter:
    def __init__(self, reader: Reader, folder: Path, share: bool) -> None:
        self._reader, self._folder, self._share = reader, folder, share
        self._existing = stamps.ExistingNotes(folder)
        self.tally = NoteTally()

    def write(self, address: Address) -> None:
        reader = self._reader
        if self._share:
            session, messages = shared_part(reader, address)
        else:
            session, messages = reader.header(address.id), reader.messages(address.id)
        key = stamps.key_of(address, masked=reader.audience.masked, share=self._share)
        old = self._existing.find(key)
        path = old.path if old else self._folder / note_text.note_name(session, key)
        updated_at = None if self._share else reader.summarise(reader.conv(address.id)).latest_at
        opening = f"---\n{note_text.front_matter(session, updated_at)}".encode()
        try:
            with tempfile.SpooledTemporaryFile(_MAX_NOTE_IN_MEMORY, dir=os.fspath(self._folder)) as rest:
                rest.write(b"---\n\n")
                for text in self._body(session, messages, path):
                    rest.write(text.encode())
                rest.seek(0)
                checksum = stamps.checksum_of(itertools.chain(opening.splitlines(), rest))
                rest.seek(0)
                if old and old.checksum == checksum:
                    self.tally.unchanged += 1
                else:
                    self._put(path, old, key, opening + stamps.stamp_line(key, checksum), rest)
        except OSError as error:
            self.tally.problems.append(Problem(os.fspath(path), reason(error)))

    def _put(self, path: Path, old: stamps.Note | None, key: str, opening: bytes, rest: IO[bytes]) -> None:
        descriptor, temp = tempfile.mkstemp(dir=path.parent, prefix=".cryo-", suffix=".part")
        try:
            with open(descriptor, "wb") as file:
                file.write(opening)
                shutil.copyfileobj(rest, file)
            # This is checked last, so that an edit made during a long export is seen too.
            if os.path.lexists(path) and not (old and stamps.is_as_written(old, key)):
                self.tally.edited.append(os.fspath(path))
                return
            os.replace(temp, path)
            self.tally.updated += old is not None
            self.tally.new += old is None
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(temp)

    def _body(self, session: Session, messages: Iterator[Message], note: Path) -> Iterator[str]:
        attached: defaultdict[int | None, list[Attachment]] = defaultdict(list)
        # Attachments cannot be masked.
        for attachment in () if self._reader.masking else attachments_of(self._reader, session.id):
            attached[attachment.number].append(attachment)
        yield markdown.heading(session, markdown.OBSIDIAN)
        for message in messages:
            yield markdown.section(message, markdown.OBSIDIAN)
            yield from (self._attach(one, note) for one in attached.pop(message.number, ()))
        if attached:
            yield "## Other attachments\n\n"
            yield from (self._attach(one, note) for rest in attached.values() for one in rest)

    def _attach(self, attachment: Attachment, note: Path) -> str:
        """Saves the file unless it is there already, and returns the link to it."""
        path = self._folder / "attachments" / note_text.attachment_name(attachment)
        if not os.path.lexists(path):
            if (data := attachment_data(self._reader, attachment)) is None:
                return note_text.attachment_link(attachment, None)
            try:
                self.tally.attachments += write_new(path, self._folder, [data], lambda _: True)
            except BadInput as fault:
                self.tally.problems.append(Problem(os.fspath(path), str(fault)))
        return note_text.attachment_link(attachment, os.path.relpath(path, note.parent))
