"""Writing Claude Code transcripts that have tool calls and token counts."""

import json
from datetime import UTC, datetime

from cryo_daemon.ingest.findings import Options
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.write.import_path import import_path

MODEL = "claude-sonnet-4-5"
START = 1_767_225_600  # Thursday, 1 January 2026


class Transcript:
    def __init__(self, folder, id, *, cwd="/work/kiln", start=START):
        self.path, self.id, self.cwd, self.clock, self.rows = folder / f"{id}.jsonl", id, cwd, start, []

    def row(self, kind, **fields):
        self.clock += 1
        time = datetime.fromtimestamp(self.clock, UTC).isoformat()
        self.rows.append({"type": kind, "uuid": f"{self.id}-{len(self.rows)}", "timestamp": time, **fields})
        return self

    def prompt(self, text):
        return self.row("user", message={"role": "user", "content": text})

    def reply(self, content, id=None, model=MODEL, **usage):
        message = {"id": id or f"msg-{self.id}-{len(self.rows)}", "model": model, "content": content}
        return self.row("assistant", message=message | {"role": "assistant", "usage": usage})

    def call(self, name, **arguments):
        self.called = f"call-{self.id}-{len(self.rows)}"
        return self.reply([{"type": "tool_use", "id": self.called, "name": name, "input": arguments}])

    def result(self, text):
        return self.prompt([{"type": "tool_result", "tool_use_id": self.called, "content": text}])

    def run(self, command, output="ok"):
        return self.call("Bash", command=command).result(output)

    def edit(self, path, old="a", new="b", output="The file has been updated."):
        return self.call("Edit", file_path=path, old_string=old, new_string=new).result(output)

    def read(self, path, output="text"):
        return self.call("Read", file_path=path).result(output)

    def fork(self, id):
        copy = Transcript(self.path.parent, id, cwd=self.cwd, start=self.clock + 100)
        copy.rows = [row | {"forkedFrom": {"sessionId": self.id}} for row in self.rows]
        return copy

    def save(self):
        rows = (row | {"sessionId": self.id, "cwd": self.cwd} for row in self.rows)
        self.path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return self.path

    def add_to(self, vault):
        add(vault, self.save())
        return self


def add(vault, path):
    assert not import_path(vault, path, str(path), Options(), UNATTENDED).tally.problems
