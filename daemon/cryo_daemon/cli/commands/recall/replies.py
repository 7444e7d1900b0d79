"""The replies of `cryo recall`: lines of text for a model, and the same as data."""

from datetime import UTC

from msgspec import structs

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.render.formatting import caller_zone, local_time
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_daemon.vault.embeddings.api import embedding_coverage
from cryo_daemon.vault.navigate.api import Shape, drill_into, overview_of, size_budget
from cryo_daemon.vault.query.api import excerpt_around
from cryo_daemon.vault.recall_compat.api import (
    MessageFilter,
    MessageHit,
    MessageResults,
    RecallMode,
    associated_messages,
    check_sources,
    search_messages,
)
from cryo_protocol.recall import Excerpt, Memories
from cryo_protocol.times import parse_bound

Answer = tuple[list[str], Shape]

_CAPPED = "[capped: ask for less, or for one message with around --before 0 --after 0]"


class Answers:
    def __init__(self, cli: Invocation, chosen: MessageFilter, since: str | None, until: str | None) -> None:
        self._zone = caller_zone(cli.surroundings)
        self._reader = cli.reader(masked=True)
        check_sources(self._reader, chosen.filters.sources)
        after, before = self._bound(since, end=False), self._bound(until, end=True)
        filters = structs.replace(chosen.filters, after=after, before=before)
        self._filter = structs.replace(chosen, filters=filters)

    def search(self, text: str, mode: RecallMode, limit: int) -> Answer:
        return self._listed(search_messages(self._reader, text, mode, limit, self._filter))

    def associate(self, address: str, count: int) -> Answer:
        return self._listed(associated_messages(self._reader, address, count, self._filter))

    def around(self, address: str, before: int, after: int) -> Answer:
        excerpt = excerpt_around(self._reader, address, before, after, hidden=self._filter.hidden)
        shape = size_budget.of_excerpt(excerpt, self._filter.hidden)
        return self._transcript(excerpt, shape), shape

    def drill(self, key: str) -> Answer:
        drilled = drill_into(self._reader, key, hidden=self._filter.hidden)
        shape = size_budget.of_drilled(drilled, self._filter.hidden)
        lines = [f"Memory {one_line(shape['key'])}: {one_line(shape['memory'])}"]
        for excerpt, brief in zip(drilled.excerpts, shape["excerpts"], strict=False):
            lines += self._transcript(excerpt, brief)
        return lines if drilled.excerpts else [*lines, "The archive holds no messages behind it."], shape

    def overview(self, memories: Memories) -> Answer:
        found = overview_of(self._reader, self._filter.filters, memories, self._zone)
        shape = size_budget.of_overview(found)
        lines = []
        if memories != "only":
            lines = [
                f"{counted(found.message_count, 'message')} in {counted(found.session_count, 'conversation')}"
            ]
            counts = {
                "Sources": "sources",
                "Speakers": "roles",
                "Contexts": "projects",
                "Activity": "activity",
            }
            lines += [f"{heading}: {_counts(shape[name])}" for heading, name in counts.items() if shape[name]]
            lines += [
                f"Busy: {one_line(one['id'])}#{one['first']} | {one['messages']} | {_title(one)}"
                for one in shape["busiest"]
            ]
        for memory, brief in zip(found.memories, shape["memories"], strict=False):
            lines.append(
                f"Memory {brief['key']} | {self._time(memory.created_at)} | {one_line(brief['text'])}"
            )
        if left_out := shape.get("memories_left_out"):
            lines.append(f"[capped: {left_out} later memories are left out; narrow the dates]")
        return lines or ["No memories."], shape

    def stats(self) -> Answer:
        reader = self._reader
        whole = overview_of(reader, self._filter.filters)
        vectors = embedding_coverage(reader.vault, reader.visible)
        sources: dict[str, Shape] = {}
        for name in list(filter(None, whole.sources))[:30]:
            one = overview_of(reader, structs.replace(self._filter.filters, sources=(name,)), "none")
            dates = {"from": self._time(one.min_time)[:10], "to": self._time(one.max_time)[:10]}
            sources[name[:80]] = {"messages": one.message_count, "conversations": one.session_count, **dates}
        lines = [
            f"{counted(whole.message_count, 'message')} in {counted(whole.session_count, 'conversation')}, "
            f"and {counted(len(whole.memories), 'memory', 'memories')}",
            *(
                f"{one_line(name)}: {counted(one['messages'], 'message')}, {one['from']} to {one['to']}"
                for name, one in sources.items()
            ),
            f"Speakers: {_counts(whole.roles)}",
            f"Embeddings: {vectors.embedded} done, {vectors.pending} pending",
        ]
        return lines, {
            "messages": whole.message_count,
            "conversations": whole.session_count,
            "memories": len(whole.memories),
            "sources": sources,
            "speakers": {_speaker(role): count for role, count in whole.roles.items()},
            "embeddings": vectors,
        }

    def _listed(self, found: MessageResults) -> Answer:
        hits = size_budget.first_that_fit([self._hit(hit) for hit in found.hits])
        lines = []
        for hit, match in zip(hits, found.hits, strict=False):
            how = _counts(match.ranks) if match.cosine is None else f"cosine {match.cosine}"
            facts = hit["id"], hit.get("source"), hit["time"], _title(hit), hit["speaker"], how
            lines += [one_line(" | ".join(filter(None, facts))), f"  {one_line(hit['snippet'])}"]
        lines = lines or ["No matches."]
        if left_out := len(found.hits) - len(hits):
            lines.append(f"[capped: {left_out} more did not fit]")
        if found.withheld:
            where = counted(found.withheld, "live session")
            lines.append(f"Withheld: matches in the last hours of {where}; --recent gives them.")
        return [*lines, *found.notes], {"hits": hits, "capped": bool(left_out), "withheld": found.withheld}

    def _hit(self, hit: MessageHit) -> Shape:
        return size_budget.of_session(hit.session) | {
            "id": f"{hit.session.id}#{hit.snippet.number}",
            "time": self._time(hit.created_at),
            "speaker": _speaker(hit.speaker),
            "snippet": hit.snippet.text,
            **({"ranks": hit.ranks} if hit.cosine is None else {"cosine": hit.cosine}),
        }

    def _transcript(self, excerpt: Excerpt, shape: Shape) -> list[str]:
        """Stored text is indented, so that it cannot be mistaken for the reply's own lines."""
        # As in a hit, a message without a time has its conversation's start.
        times = {one.number: one.created_at or excerpt.session.created_at for one in excerpt.messages}
        lines = [one_line(f"{shape['id']} | {shape.get('source', '-')} | {_title(shape)}")]
        lines += ["[start of the conversation]"] * ("at_start" in shape)
        for one in shape["messages"]:
            if passed := one.get("hidden_before"):
                lines.append(f"[{counted(passed, 'hidden message')}]")
            who = one.get("speaker") or _speaker(one["role"])
            lead = ">>> " * ("target" in one)
            lines.append(one_line(f"{lead}#{one['number']} | {self._time(times[one['number']])} | {who}"))
            lines += [f"  {line}" for line in one["text"].splitlines()]
            lines += [f"[{one['cut']:,} more characters]"] if "cut" in one else []
        return (
            lines
            + ["[end of the conversation]"] * ("at_end" in shape)
            + [_CAPPED] * size_budget.is_cut(shape)
        )

    def _time(self, seconds: int | None) -> str:
        return "undated" if seconds is None else local_time(seconds, self._zone)

    def _bound(self, text: str | None, *, end: bool) -> int | None:
        """A day or a month begins and ends in the caller's time zone."""
        if text is None:
            return None
        is_moment = parse_bound(text, end=False) >= parse_bound(text, end=True)
        return parse_bound(text, end=end, zone=self._zone, written_zone=UTC if is_moment else self._zone)


def _speaker(role: str) -> str:
    return "assistant" if role == "model" else role


def _title(shape: Shape) -> str:
    return one_line(shape.get("title", "Untitled"))


def _counts(counts: dict[str, int]) -> str:
    return one_line(", ".join(f"{_speaker(name) or '(none)'} {count}" for name, count in counts.items()))
