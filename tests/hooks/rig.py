"""A stand-in for Claude Code: it writes a transcript and runs the hooks with their documented payloads."""

import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

PLUGIN = Path(__file__).parents[2] / "packaging/claude-code"
HOOKS = json.loads((PLUGIN / "hooks/hooks.json").read_text())["hooks"]
LIMIT = 10_000


class Transcript:
    def __init__(self, folder):
        self.id = str(uuid.uuid4())
        self.path = folder / ".claude/projects/-work-kiln" / f"{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._clock = datetime(2026, 3, 14, tzinfo=UTC)
        self._parent = None

    def row(self, kind, **fields):
        self._clock += timedelta(milliseconds=1250)
        moment = self._clock.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        row = {"parentUuid": self._parent, "isSidechain": False, "type": kind, "timestamp": moment}
        return self.write(row | {"sessionId": self.id, "cwd": "/work/kiln"} | fields)

    def write(self, row):
        """Under a new uuid."""
        self._parent = str(uuid.uuid4())
        with self.path.open("a") as file:
            file.write(json.dumps(row | {"uuid": self._parent}) + "\n")
        return row

    def user(self, content, **fields):
        return self.row("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, block):
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        message = {
            "id": f"msg_{uuid.uuid4().hex}",
            "role": "assistant",
            "model": "claude",
            "content": [block],
        }
        return self.row("assistant", message=message)

    def tool(self, name, arguments, result):
        call = f"toolu_{uuid.uuid4().hex}"
        return [
            self.assistant({"type": "tool_use", "id": call, "name": name, "input": arguments}),
            self.user([{"type": "tool_result", "tool_use_id": call, "content": result}]),
        ]

    def boundary(self, summary):
        self.row("system", subtype="compact_boundary", compactMetadata={"trigger": "auto"}, parentUuid=None)
        self.user(f"This session is being continued. Summary: {summary}", isCompactSummary=True)


class Claude(Transcript):
    def __init__(self, cryo, *, cold=False):
        super().__init__(cryo.home)
        # On a busy machine, a start can take longer than a hook waits.
        if not (cold or cryo.status()):
            cryo.ok("daemon", "start", "--db", cryo.db)
        self.cryo = cryo
        self.shown_to_user = []
        self.instructions = ""

    def payload(self, event, **fields):
        common = {"session_id": self.id, "transcript_path": str(self.path), "cwd": "/work/kiln"}
        return json.dumps(common | {"permission_mode": "default", "hook_event_name": event} | fields)

    def outputs(self, event, **fields):
        """What the event's hooks print. They run at once, and none may fail."""
        commands = [
            hook["args"]
            for group in HOOKS[event]
            if re.fullmatch(group.get("matcher", ".*"), fields.get("source", ""))
            for hook in group["hooks"]
        ]
        with ThreadPoolExecutor(len(commands)) as pool:
            done = list(
                pool.map(lambda args: self.cryo.run(*args, stdin=self.payload(event, **fields)), commands)
            )
        assert [(each.returncode, each.stderr) for each in done] == [(0, "")] * len(done)
        return [each.stdout for each in done if each.stdout]

    def contexts(self, event, **fields):
        """What the model is given."""
        texts = []
        for output in map(json.loads, self.outputs(event, **fields)):
            assert output.keys() <= {"hookSpecificOutput", "systemMessage"}
            assert output["hookSpecificOutput"]["hookEventName"] == event
            texts.append(output["hookSpecificOutput"]["additionalContext"])
            assert len(texts[-1].encode("utf-16-le")) <= 2 * LIMIT
            self.shown_to_user += filter(None, [output.get("systemMessage")])
        return texts

    def inject(self, event, texts):
        if texts:
            self.row(
                "attachment",
                attachment={"type": "hook_additional_context", "content": texts, "hookEvent": event},
            )
        return "\n".join(texts)

    def fire(self, event, **fields):
        return self.inject(event, self.contexts(event, **fields))

    def prompt(self, text):
        texts = self.contexts("UserPromptSubmit", prompt=text)
        self.user(text)
        return self.inject("UserPromptSubmit", texts)

    def stop(self, reply="Done.", again=False):
        self.assistant(reply)
        return self.fire("Stop", stop_hook_active=again, last_assistant_message=reply)

    def compact(self, summary="We worked on the kiln."):
        """In Claude Code's order: the transcript gets the summary only after all the hooks have run."""
        self.instructions = "".join(self.outputs("PreCompact", trigger="auto", custom_instructions=None))
        texts = self.contexts("SessionStart", source="compact", model="claude")
        as_written = f"<analysis>Thinking.</analysis>\n<summary>\n{summary}\n</summary>"
        assert self.outputs("PostCompact", trigger="auto", compact_summary=as_written) == []
        self.boundary(summary)
        return self.inject("SessionStart", texts)

    def status(self, percent, *arguments):
        window = {"context_window_size": 200_000, "used_percentage": percent, "current_usage": None}
        return self.cryo.ok("statusline", *arguments, stdin=self.payload("Status", context_window=window))

    def archived(self):
        [session] = map(json.loads, self.cryo.ok("export", self.id).splitlines())
        return session["messages"]
