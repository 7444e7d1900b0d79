"""Invented source files, and ways to get them into a vault and back out."""

import base64
import io
import json
import random

from cryo_daemon.ingest import reading
from cryo_daemon.ingest.findings import Attached, Found, Options
from cryo_daemon.vault.admin import redact
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete.delete import WITH_DELETED
from cryo_daemon.vault.originals.attachments import attachment_data, attachments_of
from cryo_daemon.vault.originals.stored_files import files_of
from cryo_daemon.vault.write import incremental
from cryo_daemon.vault.write.admission import AdmissionPolicy, Sender
from cryo_daemon.vault.write.import_coordinator import run_import
from cryo_daemon.vault.write.import_path import import_path
from cryo_daemon.vault.write.import_worker import ImportJob
from cryo_protocol.archive import Filters

EPOCH = 1767225600  # The start of 2026.
VERBATIM = '[privacy.redact]\n"claude-code" = false\n'


def picture(seed, size=90):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + random.Random(seed).randbytes(size)


def image(data):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}


def row(n, content, id="s", role="user", **more):
    """Row `n` of a Claude Code transcript, which is dated `n` seconds after `EPOCH`."""
    return {
        "type": role,
        "sessionId": id,
        "uuid": f"{id}-row-{n:04}",
        "parentUuid": f"{id}-row-{n - 1:04}" if n else None,
        "timestamp": f"2026-01-01T{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}Z",
        "message": {"role": role, "content": content},
        **more,
    }


def pictured(n, text, data, id="s", **more):
    return row(n, [{"type": "text", "text": text}, image(data)], id, **more)


def call(n, arguments, call_id="toolu_0001"):
    return row(n, [{"type": "tool_use", "id": call_id, "name": "Bash", "input": arguments}], role="assistant")


def result(n, output, call_id="toolu_0001", **more):
    return row(n, [{"type": "tool_result", "tool_use_id": call_id, "content": output}], **more)


def note(text, id="s"):
    """A row that gives no message."""
    return {"type": "last-prompt", "sessionId": id, "lastPrompt": text}


def chatgpt(id, *texts, **more):
    """A conversation of an export. Its first node has no message, as in a real one."""
    names = ["client-created-root", *(f"{id}-node-{n:04}" for n in range(len(texts)))]
    mapping = {}
    for n, name in enumerate(names):
        content = {"content_type": "text", "parts": [texts[n - 1]]}
        message = {"id": name, "author": {"role": "user" if n % 2 else "assistant"}, "content": content}
        links = {"parent": names[n - 1] if n else None, "children": names[n + 1 : n + 2]}
        mapping[name] = {"id": name, "message": message if n else None, **links}
    return {
        "id": id,
        "title": "Kiln",
        "update_time": len(texts),
        "mapping": mapping,
        "current_node": names[-1],
        **more,
    }


def jsonl(rows):
    """A row that is bytes is written as it is."""
    return b"".join((one if isinstance(one, bytes) else json.dumps(one).encode()) + b"\n" for one in rows)


def parsed(content):
    def value(line):
        try:
            return json.loads(line, parse_constant=lambda name: [name, "is no number"])
        except ValueError:
            return line.strip()

    return [value(line) for line in content.split(b"\n") if line.strip()]


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(jsonl(rows))
    return path


def add(vault, path, rows=None, options=None, **how):
    """As `cryo add` does, after writing `rows` to the file."""
    if rows is not None:
        write(path, rows)
    tally = import_path(vault, path, path.name, options or Options(), **how).tally
    assert not tally.problems
    return tally


def append(vault, path, content):
    """As a watch does, after the file has grown."""
    with path.open("ab") as file:
        file.write(content if isinstance(content, bytes) else jsonl(content))
    return incremental.catch_up(vault, path).tally


def pipe(vault, rows, sender=Sender.USER, files=()):
    """The user's goes to files of its own, and any other sender's to the log. `files` are attached to it."""

    def findings():
        for finding in reading.read_stream(io.BytesIO(jsonl(rows)), "input", Options()):
            yield finding
            if isinstance(finding, Found):
                yield from (Attached(0, name, len(data), data) for name, data in files)

    job = ImportJob(None, "input", Options(), AdmissionPolicy(vault.settings, sender), read_findings=findings)
    return run_import(vault, job, UNATTENDED, is_small=True).tally


def content_of(vault, id="s"):
    reader = vault.reader(audience=WITH_DELETED)
    return b"".join(piece for file in files_of(reader, "c" + id) for piece in file.content())


def restored(vault, id="s"):
    return parsed(content_of(vault, id))


def attached(vault, id="s"):
    """The bytes of each attachment, or None for one that is only named."""
    reader = vault.reader(audience=WITH_DELETED)
    return [attachment_data(reader, one) for one in attachments_of(reader, id)]


def redact_all(vault, known=()):
    reader = vault.reader(audience=WITH_DELETED)
    found = redact.find_secrets(reader, redact.keys_to_redact(reader, [], Filters()), known)
    redact.redact_stored(vault, found, UNATTENDED)
    return found


def configure(vault, toml):
    (vault.folder / "config.toml").write_text(toml)
