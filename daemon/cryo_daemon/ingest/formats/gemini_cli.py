"""Gemini CLI's chats: one JSON object, or a log of edits to replay.

A row of the log may change any earlier message, so a file that grew is read from its start.
"""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from datetime import UTC, datetime
from itertools import compress, count, takewhile
from pathlib import Path, PurePosixPath, PureWindowsPath

from cryo_daemon.ingest.blocks import (
    boilerplate,
    common_model,
    first_prompt,
    injected,
    is_tagged,
    stamped,
    thought,
    tool_call,
    tool_result,
)
from cryo_daemon.ingest.findings import Finding, Found
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents, Kind
from cryo_daemon.ingest.rows import Rows
from cryo_daemon.ingest.source import Source, decoded
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.usage import gemini_counts, token_usage
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_list,
    as_object,
    as_text,
    embedded,
    metadata,
    objects,
    paragraphs,
    placeholder,
    spelled_out,
)
from cryo_protocol.sessions import Message, Session, TokenUsage

_SNAPSHOT = re.compile(r"(?s)\s*(<scratchpad>.*?</scratchpad>\s*)?(```\w*\s*)?<state_snapshot>")


class GeminiCli(Documents):
    name = "gemini-cli"
    description = "Gemini CLI chats, .json or .jsonl"
    source = "gemini-cli"
    path_pattern = r"chats/session-[^/]*\.jsonl?"
    kind: Kind = "agent"
    version = 2

    def recognises(self, head: Head) -> bool:
        # `read` must be able to tell a whole document from the first row of a log.
        is_undecided = head.can_grow and len(head.objects) == 1 and "messages" not in head.first
        return head.has("sessionId", "projectHash") and not is_undecided

    def place(
        self, path: PurePosixPath, session: Session, project: str | None, home: Path | None
    ) -> PurePosixPath | None:
        inside = path.parts[-2:] if session.parent else (path.name,)
        if not session.parent and not path.name.startswith("session-"):  # It was piped in, or renamed.
            began = datetime.fromtimestamp(session.created_at or 0, UTC)
            inside = (f"session-{began:%Y-%m-%dT%H-%M}-{session.id[:8]}{path.suffix or '.jsonl'}",)
        # Where the project's path is not known, the session's project is the name of this folder.
        folder = project or session.project
        if folder and PureWindowsPath(folder).root:
            folder = _folder_for(folder, home)
        return PurePosixPath("tmp", folder, "chats", *inside) if folder else None

    def convert(self, document: Object, source: Source) -> Session:
        chat = _Chat()
        chat.set(document)
        return chat.session(source)

    def read(self, source: Source) -> Iterator[Finding]:
        if "messages" in source.head.first and len(source.head.objects) == 1:
            yield from super().read(source)
            return
        chat = _Chat()
        rows = Rows(source.utf8(), source.name)
        for row in rows:
            if not chat.replay(row):
                rows.unknown()
        if chat.records:
            session = chat.session(source)
            yield Found(session, originals=[rows.original(f"{session.id}/{source.path.name}")])
        yield from rows.report()


class _Chat:
    """Replays a log. Gemini CLI records what the model is sent, which is not quite the conversation.

    To compress the history or mask old output, it records the turns that it keeps again under new ids, and
    removes all the old ones. So a removal takes a record out of the *context*, and the copies are dropped.
    Only a rewind takes records off the *thread*, and they stay as a branch.
    """

    def __init__(self) -> None:
        self.header: Object = {}
        self.records: dict[str, Object] = {}
        self._thread: dict[str, None] = {}
        self._context: dict[str, None] = {}
        self._parents: dict[str, str | None] = {}
        # The replies that did not come from the model. A streamed one is first recorded as a string.
        self._synthetic: set[str] = set()
        # For each copy, the id of its first record.
        self._originals: dict[str, str] = {}

    def replay(self, row: Object) -> bool:
        if "$rewindTo" in row:
            self._rewind(as_label(row["$rewindTo"]) or "")
        elif "$patch" in row:
            self._patch(as_object(row["$patch"]))
        elif "$set" in row or "sessionId" in row:
            self.set(as_object(row.get("$set", row)))
        elif "id" in row:
            self._put(row)
        else:
            return False
        return True

    def set(self, fields: Object) -> None:
        self.header |= fields
        if isinstance(fields.get("messages"), list):
            before = list(self._context)
            kept = {self._put(record) for record in objects(self.header.pop("messages"))}
            self._remove([name for name in before if name not in kept])

    def _put(self, record: Object) -> str:
        name = as_label(record.get("id")) or f"row-{len(self.records)}"
        self._context[name] = None
        if name in self._originals:
            return name
        if name in self.records:
            _update(self.records[name], record)
        else:
            self.records[name] = record
            if record.get("type") == "gemini" and isinstance(record.get("content"), list):
                self._synthetic.add(name)
        if name not in self._thread:
            self._parents[name] = next(reversed(self._thread), None)
            self._thread[name] = None
        return name

    def _rewind(self, name: str) -> None:
        original = self._originals.get(name, name)
        while original in self._thread:
            self._thread.popitem()
        while name in self._context:
            self._context.popitem()

    def _patch(self, patch: Object) -> None:
        for change in (patch, *objects(patch.get("updates"))):
            name = as_text(change.get("id"))
            if name in self.records and "content" in change:
                self.records[name]["content"] = change["content"]
            if changed := {as_text(call.get("id")): call for call in objects(change.get("toolCalls"))}:
                for record in [self.records[name]] if name in self.records else self.records.values():
                    for call in objects(record.get("toolCalls")):
                        _update_call(call, changed.get(as_text(call.get("id")), {}))
        self._remove(
            [name for name in map(as_text, as_list(patch.get("removeIds"))) if name in self._context]
        )

    def _remove(self, names: list[str]) -> None:
        if not names:
            return
        removed = set(names)
        context = list(self._context)
        self._context = {name: None for name in context if name not in removed}
        if context[-1] in removed and context[0] not in removed:
            # The last turns were undone, in a patch that also changed something else.
            self._rewind([*takewhile(removed.__contains__, reversed(context))][-1])
        else:
            fresh = [*takewhile(lambda name: not self._ends_copies(name, removed), reversed(context))]
            self._drop_copies(fresh, [self._originals.get(name, name) for name in context if name in removed])

    def _ends_copies(self, name: str, removed: Container[str]) -> bool:
        if name in removed or name in self._originals:
            return True
        return self.records[name].get("type") == "gemini" and name not in self._synthetic

    def _drop_copies(self, fresh: list[str], removed: list[str]) -> None:
        """`fresh` has the records that may be copies of the removed ones, the last first."""
        if self._synthetic.isdisjoint(fresh):
            return
        by_text = defaultdict(list)
        for name in removed:
            by_text[_gist(self.records[name])].append(name)
        for name in fresh:
            if originals := by_text.get(_gist(self.records[name])):
                self._originals[name] = originals.pop()
                self._thread.pop(name, None)
                del self.records[name]
        # What is left at the start is the summary, and a made-up reply to it.
        left = [name for name in reversed(fresh) if name in self.records and _gist(self.records[name])[1]]
        if self._synthetic.intersection(left[1:2]) and self.records[left[0]].get("type") == "user":
            self.records[left[0]]["isSummary"] = True

    def session(self, source: Source) -> Session:
        parents = self._parents | dict(zip(self._thread, [None, *self._thread], strict=False))
        is_subagent = self.header.get("kind") == "subagent"
        reader = _Records(is_subagent=is_subagent)
        nodes: dict[str, Node] = {
            name: (parents[name], reader.messages(name, record, name in self._synthetic))
            for name, record in self.records.items()
        }
        # This node marks the end of the thread, so that one which was rewound to nothing stays empty.
        nodes[""] = (next(reversed(self._thread), None), [])
        messages = arrange(nodes, "")
        # A subagent's chat lies in a folder named after its parent.
        nested = source.path.parent.parent.name == "chats"
        times = [moment(self.header.get("lastUpdated")), *map(_time_of, self.records.values())]
        return Session(
            as_label(self.header.get("sessionId")) or "",
            # A subagent's summary is its result.
            (None if is_subagent else as_label(self.header.get("summary"))) or first_prompt(messages),
            model=common_model(messages),
            created_at=moment(self.header.get("startTime")),
            messages=messages,
            updated_at=max(filter(None, times), default=None),
            project=_project(source, 2 if nested else 1),
            parent=source.path.parent.name if nested else None,
            token_usage=[usage for record in self.records.values() for usage in _usage_of(record)],
        )


def _update(record: Object, newer: Object) -> None:
    calls = {as_text(call.get("id")): call for call in objects(record.get("toolCalls"))}
    record |= newer
    for call in objects(newer.get("toolCalls")):
        if _is_masked(call) and (older := calls.get(as_text(call.get("id")), {})).get("result"):
            call["result"] = older["result"]


def _update_call(call: Object, newer: Object) -> None:
    if not (call.get("result") and _is_masked(newer)):
        call.update(newer)


def _is_masked(call: Object) -> bool:
    return "<tool_output_masked>" in _result(call.get("result"), call.get("id"))[:200]


def _gist(record: Object) -> tuple[str, str]:
    """What a record shares with its copy, which has its text in other parts and none of its other fields."""
    return as_text(record.get("type")), "".join(_text(record.get("content")).split())


def _time_of(record: Object) -> int | None:
    return moment(record.get("timestamp"))


def _usage_of(record: Object) -> list[TokenUsage]:
    counts = gemini_counts(record.get("tokens"))
    return token_usage(as_label(record.get("id")), _time_of(record), as_label(record.get("model")), counts)


def _project(source: Source, depth: int) -> str | None:
    if source.path.parts[-depth - 1 : -depth] != ("chats",):
        return None
    folder = source.path.parents[depth].name

    def own_path(registry: bytes) -> str | None:
        return next((path for path, name in _projects(registry).items() if name == folder), None)

    return as_text(source.excerpt("../" * (depth + 2) + "projects.json", folder, own_path)) or folder or None


def _projects(registry: bytes) -> Object:
    """By a project's path, the name of its folder."""
    return as_object(as_object(embedded(registry)).get("projects"))


def _folder_for(project: str, home: Path | None) -> str:
    """The folder that Gemini CLI has given to a project, or else the one that it will give it."""
    owners: dict[str, str] = {}
    if home:
        with contextlib.suppress(OSError):
            owners = {
                as_text(name): path for path, name in _projects((home / "projects.json").read_bytes()).items()
            }
        for marker in home.glob("tmp/*/.project_root"):
            with contextlib.suppress(OSError):
                owners[marker.parent.name] = decoded(marker.read_bytes()).strip()
    for name, path in owners.items():
        if os.path.normcase(path) == os.path.normcase(project):
            return name
    base = re.sub("[^a-z0-9]+", "-", PureWindowsPath(project).name.lower()).strip("-") or "project"
    return next(name for number in count() if (name := f"{base}-{number}" if number else base) not in owners)


class _Records:
    """Turns one chat's records into messages. They must be given in order."""

    def __init__(self, *, is_subagent: bool) -> None:
        self._is_subagent = is_subagent
        self._has_prompt = self._follows_summary = False
        # The ids of the calls and results so far. Other records repeat them as parts of their content.
        self._calls: set[str] = set()
        self._results: set[str] = set()

    def messages(self, name: str, record: Object, is_synthetic: bool) -> list[Message]:
        """A piece's id does not depend on the other pieces, because a rewritten record may gain some."""
        parts = objects(record.get("content"))
        thoughts = [
            paragraphs(t.get("subject"), t.get("description")) for t in objects(record.get("thoughts"))
        ]
        thoughts = thoughts or [as_text(part.get("text")) for part in parts if part.get("thought")]
        pieces = {f"{name}/thought-{index}": thought(text) for index, text in enumerate(thoughts)}
        pieces |= self._speech(name, record, is_synthetic)
        calls = objects(record.get("toolCalls")) or _unseen(parts, "functionCall", self._calls)
        for index, call in enumerate(calls):
            id = as_text(call.get("id"))
            self._calls.add(id)
            pieces[f"{name}/call-{index}"] = tool_call(call.get("name"), call.get("args"), id)
            if result := _result(call.get("result"), id) or spelled_out(call.get("resultDisplay")):
                self._results.add(id)
                pieces[f"{name}/result-{index}"] = tool_result(result, id)
                if call.get("name") == "ask_user":
                    answers = as_object(as_object(embedded(result)).get("answers")).values()
                    pieces[f"{name}/answer-{index}"] = Message("user", paragraphs(*answers))
        for index, response in enumerate(_unseen(parts, "functionResponse", self._results)):
            self._results.add(response["id"])
            pieces[f"{name}/response-{index}"] = tool_result(_output(response), response["id"])
        time, model = _time_of(record), as_label(record.get("model"))
        return [message for key, piece in pieces.items() for message in stamped([piece], key, time, model)]

    def _speech(self, name: str, record: Object, is_synthetic: bool) -> dict[str, Message]:
        kind, content = record.get("type"), record.get("content")
        whole, displayed = _text(content), _text(record.get("displayContent"))
        is_acknowledgement = self._follows_summary and is_synthetic
        self._follows_summary = kind == "user" and bool(record.get("isSummary") or _SNAPSHOT.match(whole))
        if self._follows_summary:
            return {name: Message("system", whole, metadata_json=metadata(compaction="summary"), hidden=True)}
        # After its task, a subagent hears only from the program.
        if (
            is_acknowledgement
            or kind == "info"
            or (kind == "user" and self._is_subagent and self._has_prompt)
        ):
            return {name: boilerplate(whole)}
        if kind != "user":
            return {name: Message("model", displayed or whole) if kind == "gemini" else injected(whole)}
        if displayed and displayed != whole:
            self._has_prompt = True
            return {name: Message("user", displayed), f"{name}/expanded": injected(whole)}
        texts = [_text(part) for part in content] if isinstance(content, list) else [whole]
        is_context = [not displayed and is_tagged(text) for text in texts]
        context = boilerplate(paragraphs(*compress(texts, is_context)))
        typed = paragraphs(*(text for text, skip in zip(texts, is_context, strict=True) if not skip))
        self._has_prompt |= bool(typed)
        return {f"{name}/context": context, name: Message("user", typed)} if typed else {name: context}


def _unseen(parts: list[Object], kind: str, seen: Container[str]) -> list[Object]:
    found = objects([part.get(kind) for part in parts])
    return [each for each in found if as_text(each.get("id")) and each["id"] not in seen]


def _text(parts: object) -> str:
    """What was said, without reasoning or tool traffic."""
    if isinstance(parts, list):
        return paragraphs(*map(_text, parts))
    if not isinstance(parts, dict):
        return as_text(parts)
    if file := as_object(parts.get("inlineData") or parts.get("fileData")):
        return placeholder("attachment", file.get("fileUri") or file.get("mimeType"))
    return "" if parts.get("thought") else as_text(parts.get("text"))


def _result(parts: object, call_id: object) -> str:
    """After a resume, each of several parallel calls lists the results of all of them."""
    listed = parts if isinstance(parts, list) else [parts]
    responses = [as_object(as_object(part).get("functionResponse")) for part in listed]
    has_own = any(response.get("id") == call_id for response in responses)
    return paragraphs(
        *(
            _output(response) or _text(part)
            for part, response in zip(listed, responses, strict=True)
            if not (has_own and response and response.get("id") != call_id)
        )
    )


def _output(response: Object) -> str:
    body = response.get("response") or None
    return spelled_out(as_object(body).get("output", body))


IMPORTER = GeminiCli()
