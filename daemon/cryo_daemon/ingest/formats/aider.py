"""aider's .aider.chat.history.md. Each run is a conversation."""

import re
from collections.abc import Iterator
from itertools import groupby

from cryo_daemon.ingest.blocks import first_prompt
from cryo_daemon.ingest.findings import Finding, Found
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Importer, Kind
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import digest
from cryo_protocol.sessions import Message, Role, Session

_START = "# aider chat started at "
_MODEL = re.compile(r"^(?:Main model|Models?): (\S+)", re.MULTILINE)
_MARK = re.compile(r"(####|>)(?: |$)")


class Aider(Importer):
    name = "aider"
    description = "aider's .aider.chat.history.md"
    source = "aider"
    path_pattern = r"\.aider\.chat\.history\.md"
    kind: Kind = "agent"
    suffixes = (".md",)

    def recognises(self, head: Head) -> bool:
        return head.opener == "#" and head.text.lstrip().startswith(_START)

    def read(self, source: Source) -> Iterator[Finding]:
        for stamp, lines in _runs(source):
            messages: list[Message] = []
            for role, group in groupby(_labelled(lines), key=lambda labelled: labelled[0]):
                if text := "\n".join(line for _, line in group).strip("\n"):
                    messages.append(Message(role, text, id=f"turn-{len(messages)}", hidden=role == "tool"))
            prompt = next((message.content for message in messages if not message.hidden), None)
            if prompt is not None:
                model = _MODEL.search(messages[0].content)
                yield Found(
                    Session(
                        f"aider-{digest(stamp, prompt.split())}",
                        first_prompt(messages),
                        model=model[1] if model else None,
                        created_at=moment(stamp, source.zone, source.options.date_order),
                        messages=messages,
                        project=str(source.path.parent) if source.file else None,
                    )
                )


def _runs(source: Source) -> Iterator[tuple[str, list[str]]]:
    stamp = ""
    lines: list[str] = []
    for line in source.lines():
        if line.startswith(_START):
            yield stamp, lines
            stamp, lines = line.removeprefix(_START).strip(), []
        else:
            lines.append(line)
    yield stamp, lines


def _labelled(lines: list[str]) -> Iterator[tuple[Role, str]]:
    """Replies have headings and quotations too. aider ends its own lines with two spaces, unless trimmed."""
    trimmed = not any(line.endswith("  ") and _MARK.match(line) for line in lines)
    role: Role = "tool"
    fenced = False
    for line in lines:
        mark = _MARK.match(line)
        if mark and (line.endswith("  ") or (trimmed and not fenced and (role != "model" or mark[1] == ">"))):
            role, fenced = "tool" if mark[1] == ">" else "user", False
            yield role, line[mark.end() :].removesuffix("  ")
        elif line.strip() or role == "model":
            role = "model"
            fenced ^= line.startswith("```")
            yield role, line


IMPORTER = Aider()
