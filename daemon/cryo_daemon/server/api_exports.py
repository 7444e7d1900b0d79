"""Answers the Python client's exports."""

import os
from pathlib import Path

from cryo_daemon.cli.atomic_file import replacing
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.obsidian.api import export_notes
from cryo_daemon.vault.query.api import choose_for_export, export_format, export_sessions, file_opening
from cryo_protocol.errors import BadInput
from cryo_protocol.requests import ExportFile, ExportNotes, ExportText

# An answer is held in memory, and must fit in one frame.
_MAX_TEXT_BYTES = 200_000_000


def answer_export(request: ExportText | ExportFile | ExportNotes, reader: Reader) -> object:
    chosen, share = choose_for_export(reader, request.choice), request.choice.share
    if isinstance(request, ExportNotes):
        return export_notes(reader, chosen, Path(os.fsdecode(request.path)), share=share)
    if isinstance(request, ExportFile):
        path = Path(os.fsdecode(request.path))
        format = export_format(request.format, path, share=share)
        if chosen:
            with replacing(path, reader.vault.folder) as save:
                save(file_opening(format))
                export_sessions(reader, chosen, save, format, share=share)
        return len({address.id for address in chosen})
    text = bytearray()

    def keep(data: bytes) -> None:
        text.extend(data)
        if len(text) > _MAX_TEXT_BYTES:
            raise BadInput(f"This export is over {_MAX_TEXT_BYTES // 10**6} MB. Use export_file.")

    export_sessions(reader, chosen, keep, request.format, share=share)
    return text.decode()
