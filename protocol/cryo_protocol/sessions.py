"""The session model: what importers produce, what clients send, and what a read gives back.

The leading fields of each class are Cryo Vault 0.2's, in its order. Times are Unix seconds.
Every string is valid Unicode: whoever parses foreign input replaces lone surrogates.
"""

from typing import Literal

from msgspec import Struct

Role = Literal["user", "system", "model", "thought", "tool"]
ROLES: tuple[Role, ...] = ("user", "system", "model", "thought", "tool")

# The last second of the year 9999. A time outside 0..LATEST_TIME is stored as unknown.
LATEST_TIME = 253_402_300_799


class ToolCall(Struct, gc=False):
    name: str
    arguments: str
    id: str | None = None


class ToolOutput(Struct, kw_only=True, gc=False):
    tool_call_id: str | None = None
    content: str


class Message(Struct, gc=False):
    role: Role
    content: str
    tool_calls: list[ToolCall] | None = None
    tool_outputs: list[ToolOutput] | None = None
    id: str | None = None
    parent_id: str | None = None
    # A JSON object, or "" when there is none.
    metadata_json: str = ""

    created_at: int | None = None
    # Set only where it differs from the session's model.
    model: str | None = None
    # Who spoke, in a chat between people.
    speaker: str | None = None
    # Tool traffic, reasoning and injected context: kept and searchable, but not shown unless asked for.
    hidden: bool = False
    # Off the thread that shows: an abandoned edit or retry. Such a message is never shown unless asked for.
    branch: bool = False
    # On a branch: the index in `Session.messages` of its parent, which comes earlier; None at a root.
    follows: int | None = None
    # The message's identity, in hex, where it no longer follows from its text because that was redacted.
    key: str | None = None
    # An agent's own call to this archive, or the result of one: kept, but never a search hit.
    echo: bool = False
    # The N of the address `SESSION_ID#N`. The store gives it, and ignores it on the way in.
    number: int | None = None
    # Boilerplate, or text that an importer has since read better. Only a search that asks for it finds it.
    muted: bool = False
    # Copied from the conversation that `Session.forked_from` names. It is hidden, and is a hit only there.
    inherited: bool = False


class TokenUsage(Struct, gc=False):
    """The tokens that one reply of a model used, as its source reported them."""

    # Identifies the reply in every conversation that has a copy of it. The store keeps a hash of it.
    reply: str
    created_at: int | None = None
    model: str | None = None
    # Input that was neither read from the vendor's cache nor written to it.
    input_tokens: int = 0
    # Reasoning is included.
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # Those of `cache_write_tokens` that were kept for an hour, which costs more.
    cache_write_1h_tokens: int = 0


class Marks(Struct, omit_defaults=True, gc=False):
    """What the user has put on a conversation. An add sets only the marks that the store has never had."""

    starred: bool = False
    tags: tuple[str, ...] = ()
    # The user's own title. It is then the session's `title` too.
    title: str | None = None
    note: str | None = None
    # The title that the user's stands in for. Only a whole session has this field and the next two.
    source_title: str | None = None
    # The identities, in hex, of the messages that were deleted. The messages themselves are left out.
    deleted_messages: tuple[str, ...] = ()
    # The same for those that were purged.
    purged_messages: tuple[str, ...] = ()


class Session(Struct, gc=False):
    """One copy of a conversation. `messages` holds its thread in order, then any branch messages."""

    # Left empty, it is derived from the content.
    id: str = ""
    title: str | None = None
    source: str | None = None
    model: str | None = None
    created_at: int | None = None
    metadata_json: str = ""
    messages: list[Message] = []

    updated_at: int | None = None
    project: str | None = None
    # The id of the conversation that started this one, as a subagent.
    parent: str | None = None
    # The importer that read it; None for a session in Cryo Vault's own format.
    importer: str | None = None
    # A chat between people rather than with an AI.
    people: bool = False
    # Marked with `cryo private`. An add can set the mark, and never clears it.
    private: bool = False
    # The id of the conversation whose history this one began with.
    forked_from: str | None = None
    # The `version` of the importer that read it. A higher version corrects what a lower one stored.
    importer_version: int = 1
    # Filled in only when the whole conversation is read.
    token_usage: list[TokenUsage] = []
    marks: Marks | None = None


class StreamStart(Struct, tag="session_start"):
    """Opens a streamed session. `session.messages` is ignored."""

    session: Session


class StreamMessage(Struct, tag="message"):
    session_id: str
    message: Message


class StreamFinalize(Struct, tag="finalize"):
    session_id: str


StreamEvent = StreamStart | StreamMessage | StreamFinalize
