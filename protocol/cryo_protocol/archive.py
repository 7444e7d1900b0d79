"""What is asked of the archive and what it answers, whichever front end asks."""

from typing import Literal, cast

from msgspec import Struct, structs

from cryo_protocol.sessions import Marks, Role

Mode = Literal["auto", "words", "meaning", "exact", "regex"]


class Filters(Struct, frozen=True, omit_defaults=True):
    """Labels ignore case and may hold `*`. Several values of one filter are alternatives."""

    # Inclusive Unix seconds. Text such as "last week" or "2025-03" is turned into them at once.
    # A conversation passes if any of its times is within them. So does an undated one in the native format.
    after: int | str | None = None
    before: int | str | None = None
    sources: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    # A project's whole name, or the last part of its path.
    projects: tuple[str, ...] = ()
    # Only messages in these roles can match.
    roles: tuple[Role, ...] = ()
    starred: bool = False
    tags: tuple[str, ...] = ()
    # An agent edited one of these files. Each is a whole path or its last parts. A folder ends in "/".
    edited: tuple[str, ...] = ()
    # An agent read or edited one of these.
    files: tuple[str, ...] = ()
    # The synced machines on which conversations began. "here" is the one that the store is on.
    machines: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("after", "before"):
            if isinstance(text := getattr(self, name), str):
                from cryo_protocol.times import parse_bound

                structs.force_setattr(self, name, parse_bound(text, end=name == "before"))

    @property
    def period(self) -> tuple[int | None, int | None]:
        """`after` and `before`, with the type that they have once the filters are made."""
        return cast("int | None", self.after), cast("int | None", self.before)


class Query(Struct, frozen=True, omit_defaults=True):
    text: str
    mode: Mode = "auto"
    filters: Filters = Filters()
    # Conversations that hold any of these words or phrases are left out.
    exclude: tuple[str, ...] = ()
    # None gives every hit of a query of up to three words, and the best 20 and exact matches of a longer one.
    limit: int | None = None
    offset: int = 0
    snippets: bool = False
    explain: bool = False
    # False spares the work of counting the hits beyond `limit`; `Results.total` then leaves them out.
    count: bool = True
    # For a reader who can act on advice: suggest a spelling, and say if search by meaning is off.
    advise: bool = False
    # Correct typos, and let meaning add to the few hits of a short query. `Results` says what was corrected.
    fuzzy: bool = False
    # The text is still being typed: its last word is a prefix, and meaning is left out.
    as_you_type: bool = False
    # Give subagents' hits under their parent's. `limit` and `offset` then count the parents.
    fold_subagents: bool = False
    # The filters that the text names, such as `after:today`, if the caller has read them in its time zone.
    text_filters: Filters | None = None
    # If it has not: its TZ variable and its offset, as `times.zone_of_process` takes them.
    caller_zone: tuple[str | None, int] | None = None


class Summary(Struct, gc=False):
    """A conversation as a listing shows it."""

    id: str
    title: str | None
    source: str | None
    model: str | None
    project: str | None
    created_at: int | None
    # The time of its latest message, where one is known.
    latest_at: int | None
    # The messages that `show` shows by default.
    message_count: int
    # The start of the first message shown. Listings fill it in, and searches do not.
    preview: str | None = None
    # How many subagents' transcripts a listing folded under it.
    subagents: int = 0
    marks: Marks | None = None


class MarkChange(Struct, frozen=True, omit_defaults=True):
    """What to change of a conversation's marks. None leaves a mark as it is, and "" removes it."""

    starred: bool | None = None
    add_tags: tuple[str, ...] = ()
    remove_tags: tuple[str, ...] = ()
    title: str | None = None
    note: str | None = None
    # A line for the end of the note.
    add_to_note: str = ""


class Snippet(Struct):
    """One line cut from the best message of a hit."""

    # The N of the message's address.
    number: int
    role: Role
    hidden: bool
    text: str
    # The (start, end) character ranges of `text` that matched.
    highlights: list[tuple[int, int]]


class Hit(Struct):
    session: Summary
    score: float
    # None unless asked for, or if only the title matched.
    snippet: Snippet | None = None
    # With `explain`: each signal's share of the score.
    signals: dict[str, float] | None = None
    # With `explain`: how it matched. That decides the order before the score does.
    tier: str | None = None
    # With `fold_subagents`: the best hits among its subagents. If it is no hit itself, it has no snippet.
    subagents: list["Hit"] = []
    # Without it, for a subagent's transcript: the conversation that started it.
    parent: Summary | None = None


class Results(Struct):
    hits: list[Hit]
    # How many conversations match, before `limit` and `offset`.
    total: int
    # False if some were never checked for a phrase; `total` is then an upper bound.
    total_is_exact: bool = True
    # Remarks for whoever asked, such as how many messages still await their vectors.
    notes: list[str] = []
    # True if an inexact `total` is a lower bound instead. A masked reader gets one, because an upper bound
    # would count matches inside secrets.
    total_is_least: bool = False
    # With `advise`, if a lookup found nothing: the nearest spelling that finds something.
    suggestion: str | None = None
    # With `fuzzy`: the text that was searched for instead of the query's, and words that were added to it.
    corrected: str | None = None
    also_searched: list[str] = []
    # A word with a minus sign before it that was searched for, but was probably meant to be excluded.
    negated: str | None = None


class Stats(Struct, kw_only=True):
    # The file that was written last.
    active_file: str
    session_count: int
    message_count: int
    text_bytes: int
    # Log and segments.
    stored_bytes: int
    index_bytes: int
    min_time: int | None
    max_time: int | None
    # Conversations by source; those without one are under "".
    sources: dict[str, int]
    # What the originals and the attachments take, and what they took in their sources.
    original_bytes: int = 0
    attachment_bytes: int = 0
    source_bytes: int = 0

    @property
    def total_bytes(self) -> int:
        return self.stored_bytes + self.index_bytes + self.original_bytes + self.attachment_bytes


class Problem(Struct):
    where: str
    cause: str


class Tally(Struct):
    """What became of the conversations in an add or an import."""

    new: int = 0
    grown: int = 0
    unchanged: int = 0
    failed: int = 0
    # Why conversations or files failed. Any entry makes the command exit 1.
    problems: list[Problem] = []
    # The ids of sessions that were added one by one, in order. An import leaves it empty.
    ids: list[str] = []
    # What redaction took out of the text that was read: single secrets, and whole results of tool calls.
    secrets_removed: int = 0
    results_removed: int = 0
    # The attachments that were new to the store, their bytes, and those that were only named.
    attachments: int = 0
    attachment_bytes: int = 0
    attachments_left_out: int = 0


class StreamTally(Struct):
    # The sessions that these events finalised.
    finalised: list[str] = []
    # Messages passed over because no `session_start` had named their session.
    orphans: int = 0
