"""Memories and audit events as `cryo memory` prints them."""

import textwrap
from collections.abc import Sequence
from datetime import UTC
from typing import Any, Literal

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import BOLD, CYAN, DIM, GREEN, RED, YELLOW, Styled
from cryo_daemon.cli.render.formatting import caller_zone, local_time
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_daemon.vault.memory.api import (
    SECOND,
    MemoryHistory,
    Record,
    admission_obstacles,
    describe_memory,
    event_envelope,
    parse_event,
    state_of,
)

_COLOURS = {"active": GREEN, "pending": YELLOW, "quarantined": RED}
_LISTED_LINES = 3
_SHORT_ID = 8
_MAX_IDS_SHOWN = 3


def plain_line(record: Record) -> str:
    facts = f"{one_line(record.project)} {record.layer} {record.tier.name} {state_of(record)}"
    return f"[{record.id}] {facts}: {one_line(record.summary)}"


def write_list(cli: Invocation, records: Sequence[Record], as_json: bool, if_none: str | None = None) -> None:
    for record in records:
        if as_json:
            cli.out.json(describe_memory(record))
        elif cli.out.is_terminal:
            _write_card(cli, record, _LISTED_LINES)
            cli.out.line()
        else:
            cli.out.line(plain_line(record))
    if not (records or as_json) and cli.out.is_terminal and if_none != "":
        cli.out.line(if_none or "No memories yet. Agents get the tools from: cryo-vault-mcp --tools all")


def write_queue(cli: Invocation, records: Sequence[Record], as_json: bool) -> None:
    if as_json or not cli.out.is_terminal or not records:
        return write_list(cli, records, as_json, "Nothing awaits review.")
    for record, obstacle in zip(records, admission_obstacles(cli.reader(), records), strict=True):
        # Show the whole summary, because nobody should accept words that they have not seen.
        _write_card(cli, record, None)
        cli.out.line(Styled(f"  {_sentence(obstacle or 'will be admitted by the next Dream')}\n", DIM))
    return cli.out.line(Styled("Decide with: cryo memory review ID --accept, or --reject", DIM))


def write_added(cli: Invocation, reply: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return cli.out.json(reply)
    cli.out.line(f"{'Merged into' if reply['status'] == 'merged' else 'Added'} {reply['id']}.")
    if reason := reply.get("reason"):
        cli.out.line(f"It is not recallable yet: it {reason}.")
        cli.out.line(f"To admit it now: cryo memory review {reply['id'][:_SHORT_ID]} --accept")
    return cli.warn(_sentence(reply["summary_size"])) if "summary_size" in reply else None


def write_history(cli: Invocation, history: MemoryHistory, as_json: bool) -> None:
    record, closure = history.record, history.record.closure
    if as_json:
        more = {
            "duplicates": [*map(describe_memory, history.duplicates)],
            "earlier": [*map(describe_memory, history.earlier)],
        }
        return cli.out.json(
            describe_memory(record) | more | {"cites": history.addresses, "payload": history.payload}
        )
    ends = closure.valid_to if closure else record.expires_at
    rows = [
        ("Id", record.id),
        ("Project", record.project),
        ("Layer", record.layer),
        (
            "State",
            state_of(record) + (f": {history.obstacle}" if history.obstacle else ", stale" * record.is_stale),
        ),
        ("From", _origin(cli, record)),
        *(("Also from", f"{_origin(cli, one)}: {one.summary}") for one in history.duplicates),
        ("Valid", f"from {_time(cli, record.valid_from)}" + (f" to {_time(cli, ends)}" if ends else "")),
        ("Successor", closure and (closure.superseded_by or closure.merged_into)),
        ("Reason", record.reason),
        *(("Earlier", f"{one.id[:_SHORT_ID]} ({state_of(one)}) {one.summary}") for one in history.earlier),
        *(("Source", f"{one.id[:_SHORT_ID]} {one.summary}") for one in history.sources),
        ("Cites", " ".join(history.addresses)),
        ("Tags", ", ".join(record.tags)),
        ("Visible to", record.visibility),
        ("Verifier", record.skill_id),
        ("Recalled", counted(record.accesses, "time")),
        ("Payload", history.payload),
    ]
    for label, value in rows:
        if value:
            cli.out.line(Styled(f"{label + ':':12}", DIM), one_line(value), hang=12)
    return cli.out.line("\n", Styled(record.summary, BOLD))


def write_audit(cli: Invocation, lines: Sequence[str], form: Literal["text", "json", "ecl"]) -> None:
    for line in lines:
        if form == "json":
            cli.out.raw_json(line.encode() + b"\n")
        elif form == "ecl":
            cli.out.json(event_envelope(line))
        else:
            event = parse_event(line)
            ids = [*event.ids]
            if cli.out.is_terminal:
                ids = [id[:_SHORT_ID] for id in ids[:_MAX_IDS_SHOWN]] + ["…"] * (len(ids) > _MAX_IDS_SHOWN)
            facts = filter(None, (event.project, *ids, event.reason and f"({event.reason})"))
            text = one_line(" ".join([f"{event.tier} {event.action} {event.outcome}", *facts]))
            cli.out.line(Styled(f"{event.time[:19]}Z ", DIM), text, hang=2)


def _write_card(cli: Invocation, record: Record, max_lines: int | None) -> None:
    state = state_of(record)
    cli.out.line(
        Styled(record.id[:_SHORT_ID], CYAN),
        Styled(f"  {one_line(record.project)} · {record.layer} · {record.tier.name} · ", DIM),
        Styled(state, _COLOURS.get(state, DIM)),
        Styled(" · ", DIM),
        Styled(_time(cli, record.recorded_at), DIM, whole=True),
        hang=2,
    )
    lines = textwrap.wrap(record.summary, cli.out.width - 3, max_lines=max_lines, placeholder=" …")
    cli.out.lines(f"  {line}" for line in lines)


def _origin(cli: Invocation, record: Record) -> str:
    provenance = record.provenance
    facts = (
        record.tier.name,
        provenance.source,
        provenance.author_agent,
        provenance.task_id and f"task {provenance.task_id}",
    )
    return ", ".join([*filter(None, facts), _time(cli, record.recorded_at)])


def _time(cli: Invocation, moment: int) -> str:
    if cli.out.is_terminal:
        return local_time(moment // SECOND, caller_zone(cli.surroundings))
    return local_time(moment // SECOND, UTC, "%Y-%m-%d %H:%M:%S UTC")


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
