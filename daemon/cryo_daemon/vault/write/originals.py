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
from cryo_daemon.ingest.values import valid_text
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.originals.lookup import Originals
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
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.vault.core.settings import BadSettings, Settings
from cryo_daemon.vault.rewrite.better_rows import better_row
from cryo_daemon.vault.rewrite.redaction_patches import RedactionPatches
from cryo_daemon.vault.rewrite.row_redaction import RowRedactor, redacted_file, surveyed
from cryo_daemon.vault.write.deleted_messages import eraser_of_arrivals
from cryo_protocol.errors import BadInput

# Stands in for a message that a row must not refer to.
_UNUSABLE = Entry(0, "")
_SIGNATURES = {
    b"\x89PNG": ".png",
    b"\xff\xd8": ".jpg",
    b"GIF8": ".gif",
    b"%PDF": ".pdf",
    b"RIFF": ".webp",
    b"<svg": ".svg",
}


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


class _ReadOriginal(OfferedOriginal, kw_only=True):
    """Its rows number the messages of `copy`, whose identities may never be needed."""

    copy: Copy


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
        offered = _ReadOriginal(key, [], [], copy=copy)
        offered.redacted = {number: entry for number, entry in enumerate(copy.entries, 1) if entry.redacted}
        session = found.session
        listing = SourceFile(Form.ATTACHMENT, session.importer or "", session.importer_version, "")
        self._last = offered, listing, redactor
        is_kept = self._settings.keep.get(listing.importer, True)
        if not (is_kept or self._settings.attachments):
            return offered
        verbatim = copy.entries if copy.session is session else list(map(entry_of, session.messages))
        usable = [_UNUSABLE if found.extends and entry.id is None else entry for entry in verbatim]
        for index in copy.reworded:
            usable[index] = _UNUSABLE
        for index in copy.markers:
            usable[index] = structs.replace(_UNUSABLE, id=verbatim[index].id)
        encoder = Encoder(usable, self._max_attachment)
        for original in found.originals:
            assert original.file
            rows = [
                self._row(encoder, *pair, original.form)
                for pair in zip(original.rows, original.checksums, strict=True)
            ]
            if is_kept:
                offered.chunks.append(
                    _chunk(key, original, rows, session.updated_at or copy.spoken_at() or 0)
                )
        if redactor and is_kept:
            rows_redactor = self._row_redactor(key, found, redactor)
            rows_redactor.learn(verbatim, copy.entries)
            rows_redactor.survey(encoder)
            offered.chunks = [rows_redactor.redacted(chunk) for chunk in offered.chunks]
        return offered

    def offer_attachment(self, attached: Attached) -> OfferedOriginal:
        assert self._last
        before, listing, redactor = self._last
        offered = OfferedOriginal(before.key, [], _identities_of(before))
        self._last = offered, listing, redactor
        blob = None if attached.data is None else Blob.of(attached.data)
        number = 0 if attached.message is None else attached.message + 1
        if self._attach(attached.name, attached.size, blob, number).attachments:
            offered.chunks[-1].source_bytes = attached.size  # One that was in a row is counted with the row.
        return offered

    def _row(self, encoder: Encoder, row: object, checksum: int, form: Form) -> Row:
        try:
            value = msgspec.json.decode(row) if isinstance(row, bytes) else row
        except (ValueError, RecursionError):
            value = row
        encoded = encoder.row(value, checksum)
        if not encoder.attachments:
            return encoded
        numbers, kept = encoded.numbers, list[Row]()
        for blob, earlier in encoder.attachments:
            if form is Form.ROWS:
                number = min(encoder.introduced, default=0)
            else:
                number = numbers[earlier - 1] if earlier else 0
            kept.append(self._attach(blob.hash.hex()[:8] + _suffix(blob.data), len(blob.data), blob, number))
        encoded.attachments = [hash for one in kept for hash in one.attachments]
        encoded.file_redactions = max(one.file_redactions for one in kept)
        return encoded

    def _attach(self, name: str, size: int, verbatim: Blob | None, number: int) -> Row:
        """Offers the attachment, and returns its description."""
        assert self._last
        offered, listing, redactor = self._last
        name, blob = valid_text(name), verbatim if size <= self._max_attachment else None
        # Like any row, it is known by what it was before redaction.
        known = name.encode() + (blob.hash if blob else b"")
        known += _identities_of(offered)[number - 1] if number else b""
        if redactor:
            name, blob = redactor.text(name), blob and redacted_file(blob, redactor)
        self.attachments_left_out += not blob
        text = msgspec.json.encode({"name": name, "size": size, "type": mimetypes.guess_type(name)[0]})
        row = Row(zlib.crc32(known, size), text, [number] if number else [])
        if blob:
            row.attachments, row.file_redactions = [blob.hash], int(blob is not verbatim)
            offered.blobs.append(blob)
        offered.chunks.append(Chunk(offered.key, ATTACHMENTS, listing, [row]))
        return row

    def _row_redactor(self, key: str, found: Found, redactor: Redactor) -> RowRedactor:
        if not found.extends:
            self._row_redactors.pop(key, None)
        if key not in self._row_redactors:
            if len(self._row_redactors) > 100:
                del self._row_redactors[next(iter(self._row_redactors))]
            # The rows that were read before may have had a call whose result comes only now.
            calls = self._stored_secret_calls(key, found.originals[-1]) if found.resumed else []
            self._row_redactors[key] = RowRedactor(redactor, calls)
        return self._row_redactors[key]

    def _stored_secret_calls(self, key: str, original: Original) -> list[str]:
        """Those of the conversation's last rows before these, in the same version of the file if possible."""
        series = series_of(key, original)
        last = max(
            (one for one in self._snapshot().originals.of_conversation(key) if one.summary.series == series),
            key=lambda one: (one.summary.last_checksum == original.previous, one.summary.end),
            default=None,
        )
        return chunk.secret_calls if last and (chunk := last.read(ignore)) else []


def max_attachment_bytes(settings: OriginalSettings) -> int:
    """-1 if none is kept."""
    return int(settings.max_attachment_mb * limits.MB) if settings.attachments else -1


def store_original(
    transaction: Transaction,
    offered: OfferedOriginal,
    patches: RedactionPatches,
    redactor: Callable[[], Redactor],
    copy: Copy | None,
    *,
    exactly: bool = False,
) -> None:
    """Add the rows that are new, and note in `patches` where a stored one should give way.

    `copy` is what was read from these rows. It has the text of any purged message that they repeat.
    """
    if not offered.chunks or (tree := transaction.existing(offered.key)) is None:
        return
    if isinstance(offered, _ReadOriginal) and offered.copy is tree.unidentified:
        chunks, redacted = offered.chunks, offered.redacted
    else:
        numbers = {at: tree.number_of(known) for at, known in enumerate(_identities_of(offered), 1) if known}
        redacted = {number: entry for at, entry in offered.redacted.items() if (number := numbers.get(at))}
        chunks = _renumbered(offered.chunks, numbers)
    blobs = {blob.hash: blob for blob in offered.blobs}
    if eraser := eraser_of_arrivals(transaction, tree, copy):
        eraser.survey(chunks)
        chunks = [part for whole in chunks for part in eraser.erased(whole)]
    for chunk in chunks:
        originals = transaction.originals
        may_be_stored = chunk.key in originals.pending.by_key or transaction.was_stored(chunk.key)
        stored = originals.stored_rows(chunk, exactly=exactly) if may_be_stored else {}
        needed: list[bytes] = []
        for position, row in enumerate(chunk.rows, chunk.first):
            if (kept := stored.get(position)) and (better := better_row(kept, row, redacted)):
                patches.replace_row(chunk, position, kept := better)
            needed += (kept or row).attachments
        if stored:
            new = chunk.revised(lambda position, row: None if position in stored else row)  # noqa: B023
        elif may_be_stored and _follows_redacted_version(originals, chunk):
            rows = RowRedactor(redactor())
            rows.survey(surveyed(chunk.rows))
            new = [rows.redacted(chunk)]
        else:
            new = [chunk]
        missing = [
            blobs[hash] for hash in dict.fromkeys(needed) if hash in blobs and not originals.has_blob(hash)
        ]
        transaction.add_originals(tree, [*new, *missing])


def _identities_of(offered: OfferedOriginal) -> list[bytes]:
    return offered.copy.identities() if isinstance(offered, _ReadOriginal) else offered.identities


def _renumbered(chunks: list[Chunk], numbers: dict[int, int | None]) -> list[Chunk]:
    """The chunks with the numbers that their messages have in the store."""
    lacks_messages = None in numbers.values()

    def revise(position: int, row: Row) -> Row | None:
        own = [numbers.get(number, 0) for number in row.numbers]
        # Some messages were purged. A row that refers to no message may well repeat one of those.
        if lacks_messages and (None in own or not own):
            return None
        return row.renumbered(number or 0 for number in own) if own else row

    return [part for whole in chunks for part in whole.revised(revise)]


def series_of(key: str, original: Original) -> int:
    # A side file's name is unique only within its conversation.
    name = f"{key}/{original.name}" if original.relative else original.name
    return name_hash(valid_text(name)) if name else WHOLE


def _follows_redacted_version(originals: Originals, chunk: Chunk) -> bool:
    """A later export repeats the whole conversation, and so would bring back what `cryo redact` took out."""
    if chunk.file.form in (Form.ROWS, Form.ATTACHMENT):
        return False
    earlier = (one for one in originals.of_conversation(chunk.key) if one.summary.series == chunk.series)
    return any(b"[redacted:" in old.rows[0].text for one in earlier if (old := one.read(ignore)))


def _chunk(key: str, original: Original, rows: list[Row], updated_at: int) -> Chunk:
    assert original.file
    file, series = original.file, series_of(key, original)
    if not file.path.isascii():
        file = structs.replace(file, path=valid_text(file.path))
    return Chunk(key, series, file, rows, updated_at, original.first, original.previous, [], original.size)


def _suffix(data: bytes) -> str:
    if data[8:12] == b"WAVE":
        return ".wav"
    return next((suffix for start, suffix in _SIGNATURES.items() if data.startswith(start)), "")
