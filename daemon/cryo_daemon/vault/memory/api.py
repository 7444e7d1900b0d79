"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.memory import repository_of
from cryo_daemon.vault.memory.consolidation_job import dream_now, end_session
from cryo_daemon.vault.memory.inspection import (
    MemoryHistory,
    admission_obstacles,
    audit_log,
    describe_memory,
    export_graph,
    history_of,
    list_memories,
    state_of,
)
from cryo_daemon.vault.memory.recall import MemoryQuery, assemble_memory_context, recall_memories
from cryo_daemon.vault.memory.review import (
    derived_memories,
    forget_memory,
    memories_to_forget,
    review_memories,
)
from cryo_daemon.vault.memory.rules.audit import event_envelope, parse_event
from cryo_daemon.vault.memory.rules.errors import MemoryFailure
from cryo_daemon.vault.memory.rules.graph import GraphFilter
from cryo_daemon.vault.memory.rules.handoffs import Encoding
from cryo_daemon.vault.memory.rules.payloads import (
    ClaimedProvenance,
    MemoryScope,
    canonical_json,
    checked_argument,
)
from cryo_daemon.vault.memory.rules.projects import project_at
from cryo_daemon.vault.memory.rules.records import SECOND, Record, parse_moment
from cryo_daemon.vault.memory.rules.settings import MAX_OUTPUT_BYTES, MAX_RUN_SECONDS
from cryo_daemon.vault.memory.rules.trust import (
    LAYERS,
    OPERATOR,
    Actor,
    Layer,
    Operation,
    RateLimiter,
    Tier,
    gate,
)
from cryo_daemon.vault.memory.skills import invoke_skill
from cryo_daemon.vault.memory.transfer import export_memories, import_memories
from cryo_daemon.vault.memory.write import (
    checkpoint_plan,
    commit_memory,
    ingest_handoff,
    replan,
    update_memory,
)
