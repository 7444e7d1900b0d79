"""Keeping what a source said beside the messages that were read from it.

`OriginalKeeper` turns an importer's rows into redacted remainders, and needs no lock. `store_original` then
adds the rows that the store lacks.
"""

import mimetypes
import zlib
from collections.abc import Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from cryo_daemon.ingest import limits, registry
from cryo_daemon.ingest.findings import Attached, Found
from cryo_daemon.ingest.originals import Original
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.originals.records import (
    ATTACHMENTS,
    WHOLE,
    Blob,
    Chunk,
    Form,
    OfferedOriginal,
    Row,
    SourceFile,
    name_hash,
)
from cryo_daemon.store.originals.remainder import Encoder
from cryo_daemon.store.records import Entry, entry_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.store.tree import Copy
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.vault.core.settings import BadSettings, Settings
from cryo_daemon.vault.rewrite.redaction_patches import RedactionPatches
from cryo_daemon.vault.rewrite.row_redaction import RowRedactor, better_row, redacted_file
from cryo_protocol.errors import BadInput

# Stands in for a message that a row must not refer to.
_UNUSABLE = Entry(0, "")
_SIGNATURES = {b"\x89PNG": ".png", b"\xff\xd8": ".jpg", b"GIF8": ".gif", b"%PDF": ".pdf", b"RIFF": ".webp"}


class OriginalSettings(Struct, frozen=True):
    # By importer: whether its originals are kept. Unless it is named here, they are.
    keep: dict[str, bool] = {}
    attachments: bool = True
    # A larger attachment is named, and left out.
    max_attachment_mb: Annotated[float, Meta(ge=0, le=1000)] = 50


def original_settings(settings: Settings) -> OriginalSettings:
    chosen = settings.section("originals", OriginalSettings)
    try:
        keep = {registry.importer_named(name).name: value for name, value in chosen.keep.items()}
    except BadInput as error:
        raise BadSettings(f"{settings.path}: the setting originals.keep is wrong: {error}") from None
    return structs.replace(chosen, keep=keep)


class OriginalKeeper:
    """For the conversations of one import, in the order in which they were read."""

    def __init__(self, settings: OriginalSettings, snapshot: Callable[[], Snapshot]) -> None:
        self._settings = settings
        self._snapshot = snapshot
        self._max_attachment = max_attachment_bytes(settings)
        # By key, for the file that is being read.
        self._row_redactors: dict[str, RowRedactor] = {}
        # The last conversation, to which the next attachments belong.
        self._last: tuple[OfferedOriginal, SourceFile, Redactor | None] | None = None
        self.attachments_left_out = 0

    def offer(self, key: str, copy: Copy, found: Found, redactor: Redactor | None) -> OfferedOriginal:
        """`copy` is what will be stored of `found`, and `redactor` is the one that redacted it."""
        offered = OfferedOriginal(key, [], copy.identities())
        session = found.session
        listing = SourceFile(Form.ATTACHMENT, session.importer or "", session.importer_version, "")
        self._last = offered, listing, redactor
        verbatim = [entry_of(message) for message in session.messages]
        usable = [
            _UNUSABLE if index in copy.reworded or (found.extends and entry.id is None) else entry
            for index, entry in enumerate(verbatim)
        ]
        encoder = Encoder(usable, self._max_attachment)
        for original in found.originals:
            assert original.file
            rows = [
                self._row(encoder, *pair, original.form)
                for pair in zip(original.rows, original.checksums, strict=True)
            ]
            if self._settings.keep.get(original.file.importer, True):
                offered.chunks.append(
                    _chunk(key, original, rows, session.updated_at or copy.spoken_at() or 0)
                )
        if redactor:
            rows_redactor = self._row_redactor(key, found, redactor)
            rows_redactor.learn(verbatim, copy.entries)
            rows_redactor.survey(encoder)
            offered.chunks = [rows_redactor.redacted(chunk) for chunk in offered.chunks]
        return offered

    def offer_attachment(self, attached: Attached) -> OfferedOriginal:
        assert self._last
        before, listing, redactor = self._last
        offered = OfferedOriginal(before.key, [], before.identities)
        self._last = offered, listing, redactor
        blob = None if attached.data is None else Blob.of(attached.data)
        self._attach(
            attached.name, attached.size, blob, 0 if attached.message is None else attached.message + 1
        )
        return offered

    def _row(self, encoder: Encoder, row: object, checksum: int, form: Form) -> Row:
        try:
            value = msgspec.json.decode(row) if isinstance(row, bytes) else row
        except (ValueError, RecursionError):
            value = row
        encoded = encoder.row(value, checksum)
        numbers = encoded.numbers if encoder.attachments else []
        for blob, earlier in encoder.attachments:
            # A transcript's row names its parent before itself, and its own id may come after the image.
            number = max(numbers, default=0) if form is Form.ROWS else numbers[earlier - 1] if earlier else 0
            self._attach(None, len(blob.data), blob, number)
        return encoded

    def _attach(self, name: str | None, size: int, blob: Blob | None, number: int) -> None:
        """`name` is None for one that was in a row, which refers to those very bytes."""
        assert self._last
        offered, listing, redactor = self._last
        verbatim = blob
        if name is None:
            assert blob
            name = blob.hash.hex()[:8] + _suffix(blob.data)
        elif redactor:
            name, blob = redactor.text(name), blob and redacted_file(blob, redactor)
        kept = [blob] if blob and size <= self._max_attachment else []
        self.attachments_left_out += not kept
        text = msgspec.json.encode({"name": name, "size": size, "type": mimetypes.guess_type(name)[0]})
        checksum = zlib.crc32(text + (offered.identities[number - 1] if number else b""), len(kept))
        row = Row(
            checksum, text, [number] if number else [], [one.hash for one in kept], int(blob is not verbatim)
        )
        offered.chunks.append(Chunk(offered.key, ATTACHMENTS, listing, [row], source_bytes=size * len(kept)))
        offered.blobs += kept

    def _row_redactor(self, key: str, found: Found, redactor: Redactor) -> RowRedactor:
        if not found.extends:
            self._row_redactors.pop(key, None)
        if key not in self._row_redactors:
            if len(self._row_redactors) > 100:
                del self._row_redactors[next(iter(self._row_redactors))]
            # The rows that were read before may have had a call whose result comes only now.
            stored = self._snapshot().originals.of_conversation(key) if found.resumed else []
            last = max(stored, key=lambda located: located.summary.end).read(ignore) if stored else None
            self._row_redactors[key] = RowRedactor(redactor, last.secret_calls if last else ())
        return self._row_redactors[key]


def max_attachment_bytes(settings: OriginalSettings) -> int:
    """-1 if none is kept."""
    return int(settings.max_attachment_mb * limits.MB) if settings.attachments else -1


def store_original(transaction: Transaction, offered: OfferedOriginal, patches: RedactionPatches) -> None:
    """Add the rows that are new, and note in `patches` where a stored one should give way."""
    if not offered.chunks or (tree := transaction.existing(offered.key)) is None:
        return
    numbers = [0, *(tree.number_of(known) if known else 0 for known in offered.identities)]
    lacks_messages = None in numbers

    def renumbered(position: int, row: Row) -> Row | None:
        own = [numbers[number] for number in row.numbers]
        # Some messages were purged. A row that refers to no message may well repeat one of those.
        if lacks_messages and (None in own or not own):
            return None
        return row.renumbered(number or 0 for number in own) if own else row

    blobs = {blob.hash: blob for blob in offered.blobs}
    for chunk in (part for whole in offered.chunks for part in whole.revised(renumbered)):
        originals = transaction.originals
        stored = originals.stored_rows(chunk)
        needed = [
            h
            for position, row in enumerate(chunk.rows, chunk.first)
            if position not in stored
            for h in row.attachments
        ]
        for position, row in stored.items():
            if row and (better := better_row(row, chunk.rows[position - chunk.first])):
                patches.replace_row(chunk, position, row := better)
            needed += (row or chunk.rows[position - chunk.first]).attachments
        new = chunk.revised(lambda position, row: None if position in stored else row) if stored else [chunk]  # noqa: B023
        missing = [
            blobs[hash] for hash in dict.fromkeys(needed) if hash in blobs and not originals.has_blob(hash)
        ]
        transaction.add_originals(tree, [*new, *missing])


def _chunk(key: str, original: Original, rows: list[Row], updated_at: int) -> Chunk:
    assert original.file
    # A side file's name is unique only within its conversation.
    name = f"{key}/{original.name}" if original.relative else original.name
    series = name_hash(name) if name else WHOLE
    return Chunk(
        key, series, original.file, rows, updated_at, original.first, original.previous, [], original.size
    )


def _suffix(data: bytes) -> str:
    if data[8:12] == b"WAVE":
        return ".wav"
    return next((suffix for start, suffix in _SIGNATURES.items() if data.startswith(start)), "")
