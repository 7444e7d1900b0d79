"""Rows of a Claude Code transcript, and ways to look at what a vault made of them."""

import io
import json

from cryo_daemon.ingest.findings import Options
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.query.search import search_archive
from cryo_daemon.vault.write.import_path import import_stream
from cryo_protocol.archive import Filters, Query

KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def row(n, content, session="live", role="user", **more):
    message = {"role": role, "content": content}
    time = f"2026-01-01T{n // 3600 % 24:02}:{n // 60 % 60:02}:{n % 60:02}Z"
    fields = {"type": role, "sessionId": session, "uuid": f"u{n}", "timestamp": time, "message": message}
    return json.dumps(fields | more) + "\n"


def call(n, command, name="call-1"):
    return row(
        n, [{"type": "tool_use", "id": name, "name": "Bash", "input": {"command": command}}], role="assistant"
    )


def result(n, output, name="call-1"):
    return row(n, [{"type": "tool_result", "tool_use_id": name, "content": output}])


def append(path, *rows):
    with path.open("a") as file:
        file.writelines(rows)
    return path


def add(store, value, **how):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return import_stream(store.vault, io.BytesIO(data), "it", Options(), **how).tally


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def said(vault):
    """By id: the text of every message, hidden ones and branches too."""
    reader = vault.reader()
    return {
        name: [
            m.content or "".join(o.content for o in m.tool_outputs or ())
            for m in reader.session(name).messages
        ]
        for name in listing.select_ids(reader)
    }


def thread(vault, id):
    """The text that `cryo show` prints."""
    return [message.content for message in vault.reader().messages(id)]


def found(vault, text, mode="auto", **filters):
    hits = search_archive(vault.reader(), Query(text, mode, filters=Filters(**filters))).hits
    return sorted(hit.session.id for hit in hits)
