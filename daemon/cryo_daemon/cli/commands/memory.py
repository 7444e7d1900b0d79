"""List, review and edit what agents remember.

Agents save memories with the tools that `cryo setup --memory` gives them. Each memory is in one of four
layers: episodic (events), semantic (facts), procedural (recipes) or execution (plans). Its tier says how far
its writer is trusted, from T0 (you) to T3 (untrusted). These commands act as T0.

Examples:
    cryo memory list
    cryo memory review
"""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Yes, as_text, input_name
from cryo_daemon.text.plurals import counted

if TYPE_CHECKING:
    from cryo_daemon.vault.memory.api import Actor, Layer, Record


_MAX_PROBLEMS = 20

LayerName = StrEnum("LayerName", ["episodic", "semantic", "procedural", "execution"])
Id = Annotated[str, typer.Argument(metavar="ID", help="A memory's id, or its start.")]
Layers = Annotated[
    list[LayerName] | None,
    typer.Option("--layer", metavar="LAYER", case_sensitive=False, help="Only this layer. Repeatable."),
]
AnyProject = Annotated[str | None, typer.Option("--project", metavar="NAME", help="Only this project.")]
OneProject = Annotated[
    str | None, typer.Option("--project", metavar="NAME", help="Default: the repository that you are in.")
]
Texts = list[str] | None


def list_(
    cli: Invocation,
    words: Annotated[
        Texts, typer.Argument(metavar="WORD", help="Only memories whose summary has all these words.")
    ] = None,
    project: AnyProject = None,
    layers: Layers = None,
    everything: Annotated[
        bool, typer.Option("--all", "-a", help="Include superseded, merged, expired and rejected memories.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List memories, the oldest first.

    Examples:
        cryo memory list
        cryo memory list thermocouple --project kiln --all
    """
    from cryo_daemon.cli.render import memories

    records = _select(cli, project, layers, everything, " ".join(words or ()))
    memories.write_list(cli, records, as_json, "No memories match." if words or project or layers else None)


def show(cli: Invocation, id: Id, as_json: Json = False) -> None:
    """Show a memory, with who wrote it and how it has changed.

    Examples:
        cryo memory show 3f2a9c1e
    """
    from cryo_daemon.cli.render import memories
    from cryo_daemon.vault.memory.api import history_of

    memories.write_history(cli, history_of(cli.reader(), as_text(id)), as_json)


def add(
    cli: Invocation,
    words: Annotated[list[str], typer.Argument(metavar="SUMMARY", help="What to remember.")],
    layer: Annotated[
        LayerName, typer.Option(metavar="LAYER", case_sensitive=False, help="Its layer.")
    ] = LayerName.episodic,
    project: OneProject = None,
    force: Annotated[
        bool, typer.Option("--force", help="Accept a fact or a procedure without review.")
    ] = False,
    cites: Annotated[
        Texts, typer.Option("--cite", metavar="ID#N", help="A message that it came from.")
    ] = None,
    tags: Annotated[Texts, typer.Option("--tag", metavar="TAG", help="A tag for it. Repeatable.")] = None,
    verifier: Annotated[
        str | None, typer.Option(metavar="NAME", help="The registered check that verifies a procedure.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add a memory of your own.

    Examples:
        cryo memory add "Recalibrated the thermocouple at 600 C" --cite 6f1c2a#4
        cryo memory add "The kiln must stay below 1300 C" --layer semantic --force
    """
    from cryo_daemon.cli.render import memories
    from cryo_daemon.vault.memory.api import ClaimedProvenance, commit_memory

    given: dict[str, Any] = {
        "summary": as_text(" ".join(words)),
        "scope": project and {"project": as_text(project)},
        "cites": [*map(as_text, cites or ())],
        "tags": [*map(as_text, tags or ())],
        "skill_id": verifier and as_text(verifier),
    }
    payload = {name: value for name, value in given.items() if value}
    cli.vault(write=True)
    actor, claim = _operator_here(cli), ClaimedProvenance("human", "operator")
    reply = commit_memory(cli.reader(), actor, layer.value, payload, claim, force=force)  # type: ignore[arg-type]
    memories.write_added(cli, reply, as_json)


def review(
    cli: Invocation,
    ids: Annotated[
        Texts, typer.Argument(metavar="ID", help="Memory ids. Default: list those that await review.")
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="Let agents recall them.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="Keep them from ever being recalled.")] = False,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the audit log.")] = None,
    project: AnyProject = None,
    as_json: Json = False,
) -> None:
    """List, accept or reject the memories that await your review.

    These are events recorded by untrusted clients, proposed facts and unverified procedures. You can also
    reject a memory that is already in use. Accepting a memory does not change its tier.

    Examples:
        cryo memory review
        cryo memory review 3f2a9c1e --accept --reason "Checked against the manual"
    """
    from cryo_daemon.cli.render import memories
    from cryo_daemon.vault.memory.api import OPERATOR, review_memories

    if not (ids or accept or reject):
        waiting = [record for record in _select(cli, project) if record.awaits_review]
        return memories.write_queue(cli, waiting, as_json)
    if not ids or accept == reject:
        cli.fail("Name the memories, and either --accept or --reject.")
    vault, why = cli.vault(write=True), reason and as_text(reason)
    records = review_memories(vault, OPERATOR, [*map(as_text, ids)], accept=accept, reason=why)
    if as_json:
        return memories.write_list(cli, records, as_json)
    return cli.out.lines(f"{'Accepted' if accept else 'Rejected'} {record.id}." for record in records)


def forget(
    cli: Invocation,
    id: Id,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. The audit log keeps this text.")],
    yes: Yes = False,
) -> None:
    """Erase a memory for good, with the records that repeat its text.

    Examples:
        cryo memory forget 3f2a9c1e --reason "It held a customer's address"
    """
    from cryo_daemon.cli.render import memories
    from cryo_daemon.vault.memory.api import OPERATOR, derived_memories, forget_memory, memories_to_forget

    targets = memories_to_forget(cli.vault(), OPERATOR, as_text(id))
    warning = f"This will erase {counted(len(targets), 'memory', 'memories')}. It cannot be undone."
    for revision, names in derived_memories(cli.reader(), targets).items():
        cli.warn(f"The later revision {revision} stays, and its payload has the same {', '.join(names)}.")
    if cli.confirm(*map(memories.plain_line, targets), warning, yes=yes):
        gone = forget_memory(cli.vault(write=True), OPERATOR, targets[0].id, as_text(reason), cli.task)
        cli.out.line(f"Forgot {counted(len(gone), 'memory', 'memories')}.")
        cli.out.line("Copies may remain in exports, in archived transcripts, in backups until the next")
        cli.out.line("`cryo backup` to each, and in other stores until they merge this one.")


def dream(
    cli: Invocation,
    force: Annotated[bool, typer.Option("--force", help="Run even if it ran in the last half hour.")] = False,
    as_json: Json = False,
) -> None:
    """Tidy up the memories.

    It proposes facts from recorded events, expires old plans, and marks stale memories.

    Examples:
        cryo memory dream --force
    """
    from cryo_daemon.cli.render import memories
    from cryo_daemon.vault.memory.api import dream_now

    result = dream_now(cli.vault(write=True), cli.task, force=force)
    if as_json:
        return cli.out.json(result)
    counts = {name: len(getattr(result, name)) for name in ("proposed", "admitted", "expired", "stale")}
    cli.out.line("Dreamt: ", ", ".join(f"{count:,} {name}" for name, count in counts.items()), ".")
    proposed = set(result.proposed)
    return memories.write_list(cli, [record for record in _select(cli) if record.id in proposed], False, "")


def audit(
    cli: Invocation,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the last N events.")] = None,
    ecl: Annotated[
        bool,
        typer.Option("--ecl", help="Print each event as an ECL envelope, a JSON record with a checksum."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Print the audit log, and check that it has not been altered.

    Examples:
        cryo memory audit --limit 20
        cryo memory audit --ecl > envelopes.jsonl
    """
    from cryo_daemon.cli.render import memories
    from cryo_daemon.vault.memory.api import audit_log

    lines, tips, breaks = audit_log(cli.reader())
    memories.write_audit(
        cli, lines[-limit:] if limit else lines, "ecl" if ecl else "json" if as_json else "text"
    )
    for found in breaks[:_MAX_PROBLEMS]:
        cli.error(f"The audit log is broken: {found}.")
    if not (breaks or ecl or as_json):
        cli.out.line(f"The chain of {counted(len(lines), 'event')} is whole.")
        cli.out.lines(f"It ends at {tip}." for tip in tips)


def graph(
    cli: Invocation,
    project: OneProject = None,
    format: Annotated[
        Literal["json", "graphml", "cytoscape"],
        typer.Option("--format", "-f", case_sensitive=False, help="What to write."),
    ] = "json",
    layers: Layers = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=10_000, help="Only the newest N memories.")
    ] = 5000,
    everything: Annotated[
        bool, typer.Option("--all", "-a", help="Include quarantined, superseded and deprecated memories.")
    ] = False,
) -> None:
    """Write a project's memories as a graph, with secrets masked.

    Examples:
        cryo memory graph --project kiln --format graphml > kiln.graphml
    """
    from cryo_daemon.vault.memory.api import GraphFilter, MemoryScope, export_graph

    include = GraphFilter(
        include_quarantined=everything, include_deprecated=everything, include_superseded=everything
    )
    scope, actor = MemoryScope(project and as_text(project)), _operator_here(cli)
    text = export_graph(cli.reader(), actor, scope, format, _layers(layers), limit, include)
    (cli.out.raw_text if format == "graphml" else cli.out.raw_json)(text.encode() + b"\n")


def export(cli: Invocation, project: AnyProject = None, layers: Layers = None) -> None:
    """Export memories as JSON Lines, for `cryo memory import`.

    Examples:
        cryo memory export --project kiln > kiln.jsonl
    """
    from cryo_daemon.vault.memory.api import export_memories

    for line in export_memories(cli.reader(), _select(cli, project, layers, everything=True)):
        cli.out.raw_json(line)


def import_(
    cli: Invocation,
    path: Annotated[str, typer.Argument(metavar="FILE", help="Default: standard input.")] = "-",
) -> None:
    """Import memories from `cryo memory export`.

    Each memory keeps the tier and review status in the file, so import only files that you trust.

    Examples:
        cryo memory import kiln.jsonl
    """
    from cryo_daemon.vault.memory.api import OPERATOR, import_memories

    with cli.caller.open(path) as file:
        result = import_memories(cli.vault(write=True), OPERATOR, file, input_name(path), cli.task)
    for problem in result.problems[:_MAX_PROBLEMS]:
        cli.error(problem)
    counts = {name: getattr(result, name) for name in ("new", "changed", "unchanged", "forgotten")}
    counts["failed"] = len(result.problems)
    cli.out.line("Imported memories: ", ", ".join(f"{count:,} {name}" for name, count in counts.items()), ".")


def _operator_here(cli: Invocation) -> "Actor":
    from cryo_daemon.vault.memory.api import Actor, Tier, project_at

    return Actor(Tier.T0, project_at(cli.surroundings.cwd))


def _layers(names: list[LayerName] | None) -> "tuple[Layer, ...]":
    from cryo_daemon.vault.memory.api import LAYERS

    return tuple(layer for layer in LAYERS if not names or layer in names)


def _select(
    cli: Invocation,
    project: str | None = None,
    layers: list[LayerName] | None = None,
    everything: bool = False,
    words: str = "",
) -> "list[Record]":
    from cryo_daemon.vault.memory.api import list_memories

    return list_memories(
        cli.reader(), project and as_text(project), _layers(layers), everything, as_text(words)
    )
