"""Memory's tools on a real store, called as the MCP server calls them but without its processes."""

import hashlib
import json

from cryo_daemon.mcp import arguments, tools
from cryo_daemon.mcp.toolbox import Access, Call
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.memory import consolidation_job, inspection, review
from cryo_daemon.vault.memory.rules.trust import LAYERS, OPERATOR
from cryo_protocol.errors import Refused
from tests.store.rig import opened


class Agent:
    def __init__(self, site, tier, **flags):
        self.site = site
        self.access = Access(tools="all", tier=tier, **flags)

    def text(self, tool_name, **given):
        tool = tools.offered(self.access)[tool_name]
        call = Call(lambda write: self.site.vault, self.access, self.site.folder.parent / "kiln", UNATTENDED)
        try:
            return tool.function(arguments.check(tool, given, ignore_unknown=False), call).blocks[0]
        except Refused as failure:
            return str(failure)

    def __call__(self, tool_name, **given):
        return json.loads(self.text(tool_name, **given))

    def commit(self, summary, layer="episodic", author=None, source=None, task=None, **payload):
        provenance = {"author_agent": author, "source": source, "task_id": task}
        return self("commit", layer=layer, payload={"summary": summary, **payload}, provenance=provenance)

    def update(self, id, **patch):
        return self("update", id=id, patch=patch, reason="corrected")

    def recalled(self, query, **more):
        return [record["summary"] for record in self("recall", query=query, **more)["records"]]


class Site:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.vault = opened(folder)
        self.t0, self.t1, self.t2, self.t3 = (Agent(self, f"T{tier}") for tier in range(4))

    def configure(self, toml):
        (self.folder / "config.toml").write_text(f"[memory]\n{toml}\n")

    def restart(self):
        self.vault.close()
        self.vault = opened(self.folder)

    def records(self):
        return {
            record.id: record for record in inspection.list_memories(self.vault.reader(), None, LAYERS, True)
        }

    def story(self, id):
        return inspection.history_of(self.vault.reader(), id)

    def review(self, id, accept=True):
        review.review_memories(self.vault, OPERATOR, [id], accept=accept, reason="looked at it")

    def fact(self, summary):
        id = self.t1.commit(summary, "semantic")["id"]
        self.review(id)
        return id

    def forget(self, id):
        return review.forget_memory(self.vault, OPERATOR, id, "asked to", UNATTENDED)

    def dream(self):
        return consolidation_job.dream_now(self.vault, UNATTENDED, force=True)

    def audit(self):
        lines, _, breaks = inspection.audit_log(self.vault.reader())
        assert breaks == []
        return [json.loads(line) for line in lines]


def envelope(hashed, sender="host", tier="standard", objective="Map the glaze recipes"):
    digest = hashlib.sha256(hashed.encode()).hexdigest()
    return {
        "envelope_version": "2.0",
        "message_id": "m1",
        "thread_id": "thread-7",
        "parent_id": None,
        "from": {"eidolon": sender, "version": "1.0"},
        "to": {"eidolon": "cryo-vault", "version": "1.0"},
        "performative": "INFORM",
        "objective": objective,
        "artifact": {
            "kind": "report",
            "schema_version": "1",
            "path": "r.md",
            "sha256": digest,
            "size_bytes": len(hashed),
        },
        "integrity": {"method": "sha256", "value": digest},
        "trace": {"ts": "2026-01-01T00:00:00Z", "host": "test", "model": "none", "tier": tier},
    }
