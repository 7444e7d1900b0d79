"""A note's name, its front matter, and its links to attachments."""

import json
import os
import re
import unicodedata
from urllib.parse import quote

from cryo_daemon.text.printable import one_line
from cryo_daemon.text.times import format_iso
from cryo_daemon.vault.originals.attachments import Attachment
from cryo_daemon.vault.query.documents.markdown import OBSIDIAN, literal
from cryo_protocol.sessions import Marks, Session

# What some file system refuses, and what ends a link in Obsidian.
_NOT_IN_A_NAME = re.compile(r'[/\\:*?"<>|#^\[\]%]')
# Windows ends a whole path at 260 characters.
_MAX_STEM_BYTES = 80
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".bmp")


def note_name(session: Session, key: str) -> str:
    """Such as `2025-03-14 Fixing nginx 1a2b3c4d.md`. The date keeps it clear of Windows's device names."""
    day = "Undated" if session.created_at is None else format_iso(session.created_at)[:10]
    return f"{day} {_stem(session.title or '') or 'Untitled'} {key[:8]}.md"


def attachment_name(attachment: Attachment) -> str:
    """Equal files of one name are stored once. Markdown gets `.txt`, so that it is not a note."""
    stem, suffix = os.path.splitext(attachment.name)
    if not re.fullmatch(r"\.[A-Za-z0-9]{1,10}", suffix):
        stem, suffix = attachment.name, ""
    suffix += ".txt" if suffix.lower() == ".md" else ""
    return f"{(attachment.hash or '')[:12]} {_stem(stem) or 'file'}{suffix}"


def attachment_link(attachment: Attachment, relative_path: str | None) -> str:
    label = literal(attachment.name, OBSIDIAN)
    if relative_path is None:
        return f"{label} (not in the archive)\n\n"
    embed = "!" if relative_path.lower().endswith(_IMAGES) else ""
    return f"{embed}[{label}]({quote(relative_path.replace(os.sep, '/'))})\n\n"


def front_matter(session: Session, updated_at: int | None) -> str:
    """The lines between the two `---`. Values are written as JSON, which YAML reads as it is."""
    marks = session.marks or Marks()
    values = {
        "title": session.title,
        "aliases": [one_line(session.title)] if session.title else None,
        "id": session.id,
        "source": session.source,
        "model": session.model,
        "project": session.project,
        "parent": session.parent,
        "starred": marks.starred,
        # Obsidian's tags cannot hold spaces.
        "tags": ["-".join(tag.split()) for tag in marks.tags],
        "note": marks.note,
    }
    times = {"created": session.created_at, "updated": updated_at}
    lines = [f"{name}: {_yaml(value)}\n" for name, value in values.items() if value]
    lines += [f"{name}: {format_iso(time)}\n" for name, time in times.items() if time is not None]
    return "".join(lines)


def _yaml(value: object) -> str:
    # YAML forbids these characters, or takes them for line breaks.
    forbidden = "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
    return re.sub(forbidden, lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def _stem(text: str) -> str:
    text = unicodedata.normalize("NFC", text[: 4 * _MAX_STEM_BYTES])
    shown = "".join(character if character.isprintable() else " " for character in text)
    words = " ".join(_NOT_IN_A_NAME.sub(" ", shown).split())
    return words.encode()[:_MAX_STEM_BYTES].decode(errors="ignore").strip(". ")
