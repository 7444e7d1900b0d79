"""Ways to make inputs and to look at what was read."""

import io
import json
import zipfile

from cryo_daemon.ingest.findings import Failed, Found, Options
from cryo_daemon.ingest.reading import read_path, read_stream


class Pipe(io.RawIOBase):
    """Cannot seek, and gives at most `step` bytes at a time."""

    def __init__(self, data, step=1 << 16):
        self._data, self._step = io.BytesIO(data), step

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[: self._step])

    @property
    def consumed(self):
        return self._data.tell()


def encoded(value):
    if isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value)).encode()


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, value in members.items():
            archive.writestr(name, encoded(value))
    return buffer.getvalue()


def write(folder, members):
    for name, value in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(value))
    return folder / name


def piped(value, **options):
    return list(read_stream(Pipe(encoded(value)), "input", Options(**options)))


def read(path, resume=None, **options):
    return list(read_path(path, path.name, Options(**options), resume))


def only(kind, findings):
    return [finding for finding in findings if isinstance(finding, kind)]


def sessions(findings):
    return [found.session for found in only(Found, findings)]


def one(findings):
    assert not only(Failed, findings)
    (session,) = sessions(findings)
    return session


def shown(session):
    return [(m.role, m.content) for m in session.messages if not m.hidden and not m.branch]


def texts(session):
    return [message.content for message in session.messages]


def native(name, *contents):
    return {"id": name, "messages": [{"role": "user", "content": text} for text in contents]}


def node(parent, role, content, time=None, **more):
    content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
    return {
        "parent": parent,
        "message": {"author": {"role": role}, "content": content, "create_time": time, **more},
    }


def chatgpt(name, *contents):
    """A ChatGPT conversation whose turns are texts, or the arguments of `node` as a dict."""
    mapping = {"0": {"parent": None, "message": None}}
    for index, turn in enumerate(contents):
        turn = turn if isinstance(turn, dict) else {"role": ("user", "assistant")[index % 2], "content": turn}
        mapping[str(index + 1)] = node(str(index), **turn)
    return {"id": name, "title": name.title(), "mapping": mapping, "current_node": str(len(contents))}


def row(uuid, kind, content, **more):
    """A row of a Claude Code transcript."""
    return {
        "type": kind,
        "sessionId": "s",
        "uuid": uuid,
        "message": {"role": kind, "content": content},
        **more,
    }


def hidden(session):
    """The text of everything that does not show, tool traffic included."""
    return [
        text
        for message in session.messages
        if message.hidden or message.branch
        for text in (
            message.content,
            *(call.arguments for call in message.tool_calls or ()),
            *(output.content for output in message.tool_outputs or ()),
        )
        if text
    ]
