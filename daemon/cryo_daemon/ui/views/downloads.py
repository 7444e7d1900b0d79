"""Attachments and exports."""

from collections.abc import Callable

from cryo_daemon.ui.visit import Download, Visit
from cryo_daemon.vault.originals.api import attachment_data, attachments_of
from cryo_daemon.vault.query.api import choose_for_export, export_sessions, file_opening
from cryo_protocol.errors import BadInput, NotFound
from cryo_protocol.exports import ExportChoice, Format

_FORMATS: dict[str, Format] = {"md": "markdown", "html": "html", "jsonl": "jsonl", "csv": "csv"}
_NAME_LENGTH = 80


def attachment(visit: Visit) -> Download:
    reader = visit.reader()
    for one in attachments_of(reader, visit.text("id")):
        if one.hash == visit.text("hash") and (data := attachment_data(reader, one)) is not None:
            return Download(one.name, lambda write: write(data))
    raise NotFound("This attachment is not in the archive.")


def export(visit: Visit) -> Download:
    suffix, share, ids = visit.text("as"), bool(visit.text("share")), visit.fields.getlist("id")
    if suffix not in _FORMATS or not ids:
        raise BadInput(f"Name a conversation, and one of the formats {', '.join(_FORMATS)}.")
    first, last = visit.number("first"), visit.number("last")
    if first or last:
        if not share:
            raise BadInput("Only a shared copy can be cut to a range. A full export holds every message.")
        ids = [f"{id}#{first or ''}-{last or ''}" for id in ids]
    reader = visit.reader(masked=share)
    chosen = choose_for_export(reader, ExportChoice(tuple(ids), share=share))

    def produce(write: Callable[[bytes], object]) -> None:
        write(file_opening(_FORMATS[suffix]))
        export_sessions(reader, chosen, write, _FORMATS[suffix], share=share)

    title = reader.header(chosen[0].id).title if len(chosen) == 1 else f"{len(chosen)} conversations"
    return Download(f"{(title or 'Untitled')[:_NAME_LENGTH]}.{suffix}", produce)
