"""The answers about what coding agents did. See docs/guide/agents.md."""

from typing import Literal

from msgspec import Struct

from cryo_protocol.archive import Summary
from cryo_protocol.sessions import Role

StepKind = Literal["command", "read", "edit", "search", "subagent", "other"]
Grouping = Literal["day", "week", "month", "model", "project", "source", "session"]

# The most characters that a hand-over has, unless another number is given.
HANDOVER_BUDGET = 8_000


class Step(Struct, gc=False):
    """One thing that a tool call did, in the same shape for every client. A patch gives one for each file."""

    session_id: str
    # The N of the call's address.
    number: int
    kind: StepKind
    # The client's own name for the tool.
    tool: str
    # The command line, the file's path, what was searched for, or the subagent's task.
    subject: str
    created_at: int | None = None
    # The N of the result's address, if there is a result.
    result_number: int | None = None
    # Whether the result reports an error, or that the user refused the call.
    failed: bool = False
    # Only if the client recorded it. Claude Code records none for a command that succeeds.
    exit_status: int | None = None
    # For an edit: the lines added and removed, and if it was asked for, a diff without line numbers.
    added: int = 0
    removed: int = 0
    diff: str | None = None

    @property
    def address(self) -> str:
        return f"{self.session_id}#{self.number}"


class Turn(Struct, gc=False):
    """A message, which may have been shortened."""

    number: int
    role: Role
    text: str


class TouchedFile(Struct, gc=False):
    """Calls that failed or were refused are not counted."""

    path: str
    reads: int
    edits: int
    sessions: int
    # The time and address of the latest edit, or else of the latest read.
    latest_at: int | None
    address: str
    # Lines, summed over the edits. They are counted only for a single session.
    added: int | None = None
    removed: int | None = None


class FileEdit(Struct):
    step: Step
    session: Summary
    # The user's last message before the edit.
    prompt: Turn | None


class FileHistory(Struct):
    # The latest edits, ending with the newest.
    edits: list[FileEdit]
    # How many there are in all.
    total: int


class Fix(Struct):
    """An error, and what was run and edited next."""

    session: Summary
    # The message that has the error, and the line of it that matched.
    error: Turn
    created_at: int | None
    # The call that gave the error. None if the user pasted it.
    cause: Step | None
    # What the agent said before it ran or edited anything.
    remark: Turn | None
    steps: list[Step]
    # Whether the last of `steps` is the command of `cause`, run again without the error.
    resolved: bool = False
    # How many steps were left out before that last one.
    steps_left_out: int = 0


class UsageRow(Struct, gc=False):
    # A day or a week's Monday as YYYY-MM-DD, a month as YYYY-MM, a label or an id. None if there is none.
    group: str | None
    replies: int = 0
    # Input that was neither read from the cache nor written to it.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # At list prices, for the replies whose model has a price. None if none has.
    estimated_cost_usd: float | None = None
    unpriced_replies: int = 0
    # By session: its title.
    title: str | None = None

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens


class Usage(Struct):
    by: Grouping
    # Periods are in order of time. Other groups have the most tokens first.
    rows: list[UsageRow]
    total: UsageRow
    unpriced_models: list[str]


class Project(Struct, gc=False):
    # As the source gives it, which for a coding agent is a folder.
    path: str
    name: str
    # Subagents' transcripts are not counted as sessions.
    session_count: int
    message_count: int
    latest_at: int | None
    sources: list[str]


class Handover(Struct):
    """A masked account of one session, for another agent."""

    session: Summary
    # The first prompt and the latest ones, and how many there are in all.
    prompts: list[Turn]
    prompt_count: int
    # The files that were edited last, and how many were edited in all.
    files: list[TouchedFile]
    file_count: int
    commands: list[Step]
    turns: list[Turn]
    # All of the above as Markdown.
    text: str = ""
