"""The ten tools of agent memory."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Struct

from cryo_daemon.mcp.toolbox import Call, Reply, Tool, about, tool
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.settings import BadSettings
from cryo_daemon.vault.memory.api import (
    LAYERS,
    MAX_OUTPUT_BYTES,
    MAX_RUN_SECONDS,
    Actor,
    ClaimedProvenance,
    Encoding,
    GraphFilter,
    Layer,
    MemoryFailure,
    MemoryQuery,
    MemoryScope,
    Tier,
    assemble_memory_context,
    canonical_json,
    checked_argument,
    checkpoint_plan,
    commit_memory,
    end_session,
    export_graph,
    ingest_handoff,
    invoke_skill,
    parse_moment,
    project_at,
    recall_memories,
    replan,
    repository_of,
    update_memory,
)
from cryo_protocol.errors import BadInput, Cancelled, CryoError, Refused

_Object = dict[str, Any]
_Layers = tuple[Layer, ...]
_Time = str | float | None


class AssembleContext(Struct):
    """The few memories worth having before a task. None, unless you set needs_memory or prior_failure."""

    query: str
    scope: MemoryScope | None = None
    k: Annotated[int, about("At most this many records, 1-100.")] = 3
    needs_memory: Annotated[bool, about("The task depends on earlier sessions.")] = False
    prior_failure: Annotated[bool, about("An attempt at it has failed.")] = False
    layers: _Layers = ()


class Recall(Struct):
    """Search this project's memories: events, facts, procedures and plans. trust_tier says who wrote each:
    T0 the user, T1 a trusted agent, T2 an unverified one, T3 a tool."""

    query: str
    scope: MemoryScope | None = None
    k: Annotated[int, about("At most this many records, 1-100.")] = 10
    layers: _Layers = ()
    explain: Annotated[bool, about("Also say what was filtered out, and how the rest was ranked.")] = False
    as_of: Annotated[_Time, about("What was true then: an ISO time, a date or Unix seconds.")] = None
    known_at: Annotated[_Time, about("Leave out what was learned after this time.")] = None


class Commit(Struct):
    """Remember something for later sessions. Use episodic for what happened: a decision, a fix, a dead end.
    A semantic fact waits for witnesses or the user, and a procedure for its verifier."""

    layer: Layer
    payload: Annotated[
        _Object,
        about(
            '{"summary": a sentence or two, the only text that is recalled}, with optional "scope": '
            '{"project"}, "tags", "cites" (archived messages, as "ID#N"), "source_ids" (memories that it '
            'derives from), "links" and, for a procedure, "skill_id". Other keys are kept.'
        ),
    ]
    provenance: ClaimedProvenance | None = None


class Ingest(Struct):
    """Store another agent's handoff as an episode. The payload must match the envelope's SHA-256."""

    envelope: Annotated[_Object, about("An ECL 1.x or 2.x envelope.")]
    payload: str | _Object
    payload_encoding: Encoding = "utf8"
    scope: MemoryScope | None = None


class Update(Struct):
    """Correct a memory. The old revision stays in its history, and one of a higher tier stays in force."""

    id: str
    patch: Annotated[
        _Object, about('Keys of a payload, "t_valid_from", or only "outcome_success_score" (0-1).')
    ]
    reason: Annotated[str, about("Why.", max_length=2000)]
    provenance: ClaimedProvenance | None = None


class SkillInvoke(Struct):
    """Run a verifier that the user registered. If it passes, the procedure that names it is admitted."""

    skill_id: Annotated[str, about("The verifier's name, or the id of a procedure that names it.")]
    args: Annotated[_Object, about("Given to it as JSON. Never a command.")] | None = None
    timeout_s: float = MAX_RUN_SECONDS
    output_cap_bytes: int = MAX_OUTPUT_BYTES
    workdir: Annotated[str, about("A folder inside the verifier's own.")] | None = None


class PlanCheckpoint(Struct):
    """Save where a plan stands. It can be recalled for 24 hours."""

    state: Annotated[_Object, about('{"summary", "plan_name", "phase", "scope"}, and any other keys.')]


class PlanReplan(Struct):
    """Save a changed plan in place of a checkpoint."""

    diff: Annotated[_Object, about('"supersedes_id", and the keys of a checkpoint\'s state.')]


class SessionEnd(Struct):
    """Say that the session is over, so that its episodes are consolidated in the background."""

    reason: str | None = None


class GraphExport(Struct):
    """A project's memories and the edges between them. It can be large: set a limit."""

    scope: MemoryScope | None = None
    format: Literal["json", "graphml", "cytoscape"] = "json"
    layers: _Layers = ()
    limit: int = 5000
    include: Annotated[
        _Object | list[str] | None, about(f"Any of {', '.join(GraphFilter.__struct_fields__)}.")
    ] = None


def actor_of(call: Call) -> Actor:
    access = call.access
    return Actor(Tier[access.tier], access.project or project_at(call.cwd or Path("/")), bool(access.project))


def _memory_tool(title: str, **traits: Any) -> Callable[[Callable[[Any, Reader, Actor], object]], Tool]:
    """As `tool`, for a function of its arguments, the client's reader and the client."""

    def define(function: Callable[[Any, Reader, Actor], object]) -> Tool:
        name, writes = function.__name__, traits.get("writes", False)

        @functools.wraps(function)
        def answer(arguments: Any, call: Call) -> Reply:
            return _counted(
                call, name, lambda actor: function(arguments, call.reader(), actor), writes=writes
            )

        def refuse(fault: BadInput, call: Call) -> Reply:
            def act(actor: Actor) -> object:
                raise fault

            return _counted(call, name, act, writes=False)

        return tool(title, refuse=refuse, **traits)(answer)

    return define


def _counted(call: Call, action: str, act: Callable[[Actor], object], *, writes: bool) -> Reply:
    """Every call counts towards the rate. A failure is audited, and is JSON with a code for programs."""
    actor, repository = actor_of(call), None
    try:
        vault = call.vault(write=writes)  # Held here: a repository does not keep its vault alive.
        repository = repository_of(vault)
        call.access.rate.count(repository.settings.calls_per_minute)
        return Reply(act(actor))
    except Cancelled:
        raise
    except MemoryFailure as failure:
        code, message, advice = failure.code, failure.message, failure.advice
    except CryoError as error:
        is_callers = isinstance(error, BadInput) and not isinstance(error, BadSettings)
        code, message, advice = "INVALID_ARGUMENT" if is_callers else "UNAVAILABLE", str(error), ""
    if repository and code != "RATE_LIMIT":  # Or a flood would fill the log instead.
        repository.note(actor, action, code)
    raise Refused(
        canonical_json({"error": code, "message": message} | ({"advice": advice} if advice else {}))
    )


@_memory_tool("Assemble context from memory", returns_archived_text=True)
def assemble_context(arguments: AssembleContext, reader: Reader, actor: Actor) -> object:
    question = MemoryQuery(arguments.query, arguments.scope or MemoryScope(), arguments.layers or LAYERS)
    signals = {"needs_memory": arguments.needs_memory, "prior_failure": arguments.prior_failure}
    return assemble_memory_context(reader, actor, question, arguments.k, **signals)


@_memory_tool("Recall memories", returns_archived_text=True)
def recall(arguments: Recall, reader: Reader, actor: Actor) -> object:
    times = [
        None if at is None else parse_moment(at, end=True) for at in (arguments.as_of, arguments.known_at)
    ]
    question = MemoryQuery(
        arguments.query, arguments.scope or MemoryScope(), arguments.layers or LAYERS, *times
    )
    return recall_memories(reader, actor, question, arguments.k, explain=arguments.explain)


@_memory_tool("Commit a memory", writes=True)
def commit(arguments: Commit, reader: Reader, actor: Actor) -> object:
    return commit_memory(
        reader, actor, arguments.layer, arguments.payload, arguments.provenance or ClaimedProvenance()
    )


@_memory_tool("Ingest a handoff", writes=True)
def ingest(arguments: Ingest, reader: Reader, actor: Actor) -> object:
    given = (
        arguments.envelope,
        arguments.payload,
        arguments.payload_encoding,
        arguments.scope or MemoryScope(),
    )
    return ingest_handoff(reader, actor, *given)


@_memory_tool("Update a memory", writes=True)
def update(arguments: Update, reader: Reader, actor: Actor) -> object:
    given = arguments.id, arguments.patch, arguments.reason, arguments.provenance or ClaimedProvenance()
    return update_memory(reader, actor, *given)


@_memory_tool("Run a registered verifier", writes=True, destructive=True, aliases={"name": "skill_id"})
def skill_invoke(arguments: SkillInvoke, reader: Reader, actor: Actor) -> object:
    limits = arguments.timeout_s, arguments.output_cap_bytes, arguments.workdir
    return invoke_skill(reader, actor, arguments.skill_id, arguments.args or {}, *limits)


@_memory_tool("Checkpoint a plan", writes=True)
def plan_checkpoint(arguments: PlanCheckpoint, reader: Reader, actor: Actor) -> object:
    return checkpoint_plan(reader, actor, arguments.state)


@_memory_tool("Revise a plan", writes=True)
def plan_replan(arguments: PlanReplan, reader: Reader, actor: Actor) -> object:
    return replan(reader, actor, arguments.diff)


@_memory_tool("End the session", writes=True, idempotent=True)
def session_end(arguments: SessionEnd, reader: Reader, actor: Actor) -> object:
    return end_session(reader.vault, actor)


@_memory_tool("Export the memory graph", returns_archived_text=True)
def graph_export(arguments: GraphExport, reader: Reader, actor: Actor) -> object:
    flags = (
        dict.fromkeys(arguments.include, True) if isinstance(arguments.include, list) else arguments.include
    )
    include, scope = (
        checked_argument(flags or {}, GraphFilter, "include"),
        arguments.scope or MemoryScope(),
    )
    layers = arguments.layers or LAYERS
    return export_graph(reader, actor, scope, arguments.format, layers, arguments.limit, include)
