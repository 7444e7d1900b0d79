"""WhatsApp's "Export chat", from iOS and Android. Its dates follow the phone's locale and have no zone."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from cryo_daemon.ingest import originals
from cryo_daemon.ingest.export_files import Reference
from cryo_daemon.ingest.findings import Finding, Found
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Importer, Kind
from cryo_daemon.ingest.markup import without_colours
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import date_order, moment
from cryo_daemon.ingest.values import digest
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Session

_DIRECTION_MARKS = "\u200e\u200f\u202a\u202c"
_MARKS = f"[{_DIRECTION_MARKS}\u061c]*"
_DATE = rf"\d{{1,4}}{_MARKS}[-./]\s?\d\d?{_MARKS}[-./]\s?\d{{1,4}}"
_STAMP = _DATE + r"[^\d\]]{1,12}\d\d?[:.]\d\d(?:[:.]\d\d)?[^\d\]:]{0,12}?"
_LINE = re.compile(rf"{_MARKS}(?:\[({_STAMP})\]|({_STAMP})\s[-–])\s")
# A colon between quotation marks is part of a notice, such as a group's new name.
_SENDER = re.compile(r'((?:[^:"“]|["“][^:"”]*+["”]){1,80}):(?!//)\s?')
_INVISIBLE = re.compile("[\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_LOG_LEVEL = re.compile(r"(?i)\W*(trace|debug|info|notice|warn|warning|error|fatal|critical)\b")
_CHAT_NAME = re.compile(r"WhatsApp[ -]Chat(?: with| mit| -)? (.+?)(?: \(\d+\))?(?:\.txt|\.zip)?")
# In every language, iOS writes `<attached: NAME>` and Android begins with `NAME (file attached)`.
_ATTACHED = re.compile(r"<[^<>:\n]{1,40}: ([^<>\n]+)>|\A([^\n]{1,255}\.\w{1,8}) \([^()\n]{1,40}\)")


class _Entry(Struct):
    stamp: str
    sender: str | None
    lines: list[str]


class WhatsApp(Importer):
    name = "whatsapp"
    description = "WhatsApp's exported chats: the .txt or its zip"
    source = "whatsapp"
    path_pattern = r"(_chat|WhatsApp Chat [^/]*)\.txt"
    kind: Kind = "people"
    version = 2
    suffixes = (".txt",)
    path_parts = 2

    def recognises(self, head: Head) -> bool:
        lines = without_colours(head.text[:8000]).lstrip().splitlines() or [""]
        if not _LINE.match(lines[0]):
            return False
        # Programs' logs look much the same.
        rests = [line[found.end() :] for line in lines if (found := _LINE.match(line))]
        log_lines = sum(bool(_LOG_LEVEL.match(rest)) for rest in rests)
        return any(map(_SENDER.match, rests)) and log_lines * 2 < len(rests)

    def attachment_patterns(self, source: Source) -> tuple[str, ...]:
        folder = source.path.parent.name
        has_own_folder = source.file is None or source.path.name == "_chat.txt" or "WhatsApp" in folder
        # Among other files, only those that WhatsApp named are the chat's.
        return ("*",) if has_own_folder else ("???-????????-WA*",)

    def read(self, source: Source) -> Iterator[Finding]:
        lines = list(source.lines())
        entries = _entries(lines)
        times = _times([entry.stamp for entry in entries], source)
        messages = []
        repeats: Counter[str] = Counter()
        for entry, time in zip(entries, times, strict=True):
            # The id stays the same in a later export, even if earlier messages were deleted.
            name = digest(re.findall(r"\d+", entry.stamp), entry.sender)
            repeats[name] += 1
            text = "\n".join(entry.lines).lstrip(_DIRECTION_MARKS).rstrip()
            speaker = entry.sender and _plain(entry.sender)
            message = Message("user", text, id=f"{name}-{repeats[name]}", created_at=time, speaker=speaker)
            if entry.sender is None:
                message.role, message.hidden = "system", True
            messages.append(message)
            for file in _ATTACHED.finditer(text):
                source.references.append(Reference(message.id, _INVISIBLE.sub("", file[1] or file[2])))
        if not messages:
            raise BadInput("no line begins with a date and a time")
        # The opening notice is the same in every chat, so the first real message gives the id.
        first = next((m for m in messages if m.speaker), messages[0])
        name = source.derived_id("whatsapp", first.id, first.content)
        session = Session(name, _title(source, messages), created_at=times[0], messages=messages)
        yield Found(session, originals=[originals.of_text("\n".join([*lines, ""]))])


def _plain(text: str) -> str:
    """A name or a date, with ordinary spaces and without invisible marks."""
    return " ".join(_INVISIBLE.sub("", text).split())


def _entries(lines: list[str]) -> list[_Entry]:
    entries: list[_Entry] = []
    for line in map(without_colours, lines):
        if found := _LINE.match(line):
            sender = _SENDER.match(line, found.end())
            name = sender[1].strip(_DIRECTION_MARKS + " ") if sender else None
            entries.append(_Entry(_plain(found[1] or found[2]), name, [line[(sender or found).end() :]]))
        elif entries:
            entries[-1].lines.append(line)
    return entries


def _times(stamps: list[str], source: Source) -> list[int | None]:
    zone = source.zone
    if order := source.options.date_order or date_order(stamps):
        times = [moment(stamp, zone, order) for stamp in stamps]
        if source.options.date_order and times.count(None) > len(times) // 100:
            raise BadInput(f"its dates cannot be read in the order {order}")
        return times
    readings = [[moment(stamp, zone, order) for stamp in stamps] for order in ("dmy", "mdy")]
    rising = [times for times in readings if all((a or 0) <= (b or 0) + 86400 for a, b in pairwise(times))]
    if readings[0] != readings[1] and len(rising) != 1:
        raise BadInput("its dates can be read day first or month first: give --date-order dmy or mdy")
    return (rising or readings)[0]


def _title(source: Source, messages: list[Message]) -> str:
    for part in (source.path.name, source.path.parent.name):
        if found := _CHAT_NAME.fullmatch(part):
            return found[1]
    speakers = list(dict.fromkeys(message.speaker for message in messages if message.speaker))
    return ", ".join(speakers[:3]) + (" and others" if len(speakers) > 3 else "")


IMPORTER = WhatsApp()
