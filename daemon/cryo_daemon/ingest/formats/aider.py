"""aider's .aider.chat.history.md. Each run is a conversation.

aider begins the user's lines with `####` and its own output with `>`, and ends both with two spaces. The
rest is the reply, which stands between blank lines and can have headings and quotations of its own.

A run is first cut into blocks by those marks, and a block's number is its id. A block may then give several
messages: commands are written like prompts, and only the first line of a longer output has a mark.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePath

from cryo_daemon.ingest import originals
from cryo_daemon.ingest.findings import Finding, Found
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Importer, Kind
from cryo_daemon.ingest.markup import without_colours
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import headline
from cryo_protocol.sessions import Message, Role, Session

_START = re.compile(r"#\saider\schat\sstarted\sat\s")
_MODEL = re.compile(r"^(?:Main\smodel|Models?):\s(\S+)", re.MULTILINE)
_MARK = re.compile(r"(####|>)(?:[ \xa0]|$)")
_COMMAND = re.compile(r"/[a-z][a-z-]*(?:\s|$)|!")
# These commands send their argument to the model.
_ASKING = re.compile(r"/(?:ask|code|architect|context|help)\s+(?=\S)")

Block = tuple[Role, list[str]]


class Aider(Importer):
    name = "aider"
    description = "aider's .aider.chat.history.md"
    source = "aider"
    path_pattern = r"\.aider\.chat\.history\.md"
    kind: Kind = "agent"
    version = 2
    suffixes = (".md",)
    path_parts = 1

    def recognises(self, head: Head) -> bool:
        return bool(_START.match(without_colours(head.text[:4096]).lstrip()))

    def read(self, source: Source) -> Iterator[Finding]:
        for stamp, written in _runs(source):
            lines = [without_colours(line) for line in (written[1:] if stamp is not None else written)]
            blocks = [(role, block) for role, block in _blocks(lines) if any(block)]
            opening = next((block for role, block in blocks if role != "tool"), None)
            if opening is None:
                continue
            messages = _messages(blocks)
            prompt = next((m.content for m in messages if m.role == "user" and not m.hidden), "")
            model = _MODEL.search(messages[0].content)
            name = source.derived_id("aider", stamp or "", " ".join(opening).split())
            yield Found(
                Session(
                    name,
                    headline(_argument(prompt) or prompt) or None,
                    model=model[1] if model else None,
                    created_at=moment(stamp, source.zone, source.options.date_order),
                    messages=messages,
                    project=_project(source.path, name),
                ),
                originals=[originals.of_text("\n".join([*written, ""]))],
            )


def _project(path: PurePath, name: str) -> str | None:
    """The file's folder, unless that is in a zip or is one that `cryo restore` made."""
    is_zipped = any(part.lower().endswith(".zip") for part in path.parts)
    return str(path.parent) if path.is_absolute() and not is_zipped and path.parent.name != name else None


def _runs(source: Source) -> Iterator[tuple[str | None, list[str]]]:
    """The time in each run's heading, and its lines with that heading. The first may have none."""
    stamp = None
    lines: list[str] = []
    for line in source.lines():
        if start := _START.match(without_colours(line)):
            yield stamp, lines
            stamp, lines = " ".join(start.string[start.end() :].split()), [line]
        else:
            lines.append(line)
    yield stamp, lines


def _is_closed(line: str) -> bool:
    return line[-2:].replace("\xa0", " ") == "  "


def _blocks(lines: list[str]) -> list[Block]:
    """Neighbouring lines of one role, without their marks. A reply's block keeps the blank line before it."""
    # An editor may have trimmed the spaces from the ends of the lines.
    is_trimmed = not any(_is_closed(line) and _MARK.match(line) for line in lines)
    blocks: list[Block] = [("tool", [])]
    in_code = after_blank = False
    for line in lines:
        previous, mark = blocks[-1][0], _MARK.match(line)
        role: Role = "model"
        if mark and (
            _is_closed(line) or (is_trimmed and not in_code and (previous != "model" or mark[1] == ">"))
        ):
            role, in_code = "tool" if mark[1] == ">" else "user", False
            line = line[mark.end() : -2 if _is_closed(line) else None]
        elif line.strip() or previous == "model":
            in_code ^= line.startswith("```")
        else:
            after_blank = True
            continue
        if role != previous:
            blocks.append((role, [""] if after_blank and role == "model" else []))
        elif after_blank and role == "user":
            line = "\n" + line  # It begins another entry.
        blocks[-1][1].append(line)
        after_blank = False
    return blocks


def _messages(blocks: list[Block]) -> list[Message]:
    messages = []
    for number, (role, lines) in enumerate(blocks):
        if role == "user":
            pieces = _typed(lines)
        elif role == "model":
            pieces = _unmarked(lines, after_output=number > 0 and blocks[number - 1][0] == "tool")
        else:
            pieces = [(role, lines)]
        texts = [(role, text) for role, lines in pieces if (text := "\n".join(lines).strip("\n"))]
        for index, (role, text) in enumerate(texts):
            is_command = role == "user" and bool(_COMMAND.match(text)) and not _argument(text)
            name = f"turn-{number}/{index}" if index else f"turn-{number}"
            messages.append(Message(role, text, id=name, hidden=role == "tool" or is_command))
    # aider writes `/ask X`, and then X again.
    for command, prompt in pairwise(message for message in messages if message.role != "tool"):
        command.hidden |= (
            command.role == prompt.role == "user" and _argument(command.content) == prompt.content
        )
    return messages


def _argument(text: str) -> str | None:
    asking = _ASKING.match(text)
    return text[asking.end() :] if asking else None


def _typed(lines: list[str]) -> list[Block]:
    """Each command is a message of its own."""
    pieces: list[Block] = []
    for line in lines:
        text, opening = line.removeprefix("\n"), pieces[-1][1][0] if pieces else ""
        is_entry = line != text
        if _COMMAND.match(opening):
            begins = is_entry or _argument(opening) in (None, text)
        else:
            begins = not pieces or (is_entry and bool(_COMMAND.match(text)))
        if begins:
            pieces.append(("user", []))
        pieces[-1][1].append(text)
    return pieces


def _unmarked(lines: list[str], *, after_output: bool) -> list[Block]:
    """A reply, and the outputs of several lines before and after it.

    Such an output begins with `>` and ends with two spaces. A reply never ends so.
    """
    start, end = 0, len(lines)
    while start < end and lines[start].startswith(">"):
        closing = next((at for at in range(start, end) if _is_closed(lines[at])), None)
        if closing is None:
            break
        start = closing + 1
    if after_output and not start:
        start = next((at for at in range(end) if not lines[at].strip()), end)
    last = max((at for at in range(start, end) if lines[at].strip()), default=None)
    if last is not None and _is_closed(lines[last]):
        openings = (at for at in range(last, start, -1) if lines[at].startswith(">") and not lines[at - 1])
        end = next(openings, end)
    return [("tool", _output(lines[:start])), ("model", lines[start:end]), ("tool", _output(lines[end:]))]


def _output(lines: list[str]) -> list[str]:
    return [line.removeprefix("> ").rstrip() for line in lines]


IMPORTER = Aider()
