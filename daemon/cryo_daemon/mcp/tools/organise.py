from typing import Annotated

from msgspec import Struct

from cryo_daemon.mcp.toolbox import Call, Reply, about, tool
from cryo_daemon.vault.core.addresses import resolve_address
from cryo_daemon.vault.marks.api import set_marks
from cryo_protocol.archive import MarkChange
from cryo_protocol.errors import Refused
from cryo_protocol.sessions import Marks


class MarkSession(Struct):
    """Star, tag or rename a conversation, or add to its note, when the user asks for that. The result is its
    marks as they now are."""

    id: Annotated[str, about("An id, or a unique prefix of one.")]
    starred: bool | None = None
    add_tags: Annotated[tuple[str, ...], about("One word each.")] = ()
    remove_tags: tuple[str, ...] = ()
    title: Annotated[str, about("Empty brings back the source's title.")] | None = None
    add_to_note: str = ""


@tool("Star, tag or rename a conversation", writes=True, returns_archived_text=True)
def mark_session(arguments: MarkSession, call: Call) -> Reply:
    if call.access.tier == "T3":
        raise Refused("A client of tier T3 may not change the user's stars, tags, titles or notes.")
    id = resolve_address(call.reader(), arguments.id).id
    # A model sees the note masked, so it may add to it but never write it back.
    change = MarkChange(
        arguments.starred,
        arguments.add_tags,
        arguments.remove_tags,
        arguments.title,
        None,
        arguments.add_to_note,
    )
    set_marks(call.vault(write=True), [id], change)
    return Reply({"id": id, "marks": call.reader().header(id).marks or Marks()})
