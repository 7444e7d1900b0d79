"""Which conversations an export holds, and how much of each may be shared."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import structs

from cryo_daemon.text.projects import project_name
from cryo_daemon.vault.core.addresses import Address, resolve_address
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.settings import BadSettings
from cryo_daemon.vault.query.listing import select_ids
from cryo_daemon.vault.query.search import search_archive
from cryo_protocol.archive import Query
from cryo_protocol.errors import BadInput, CryoError, NotFound, Refused
from cryo_protocol.exports import ExportChoice
from cryo_protocol.sessions import Message, Session


def choose_for_export(
    reader: Reader, choice: ExportChoice, on_unusable: Callable[[CryoError], None] | None = None
) -> list[Address]:
    """An id that cannot be used is passed to `on_unusable`, or raised if there is none."""
    if choice.search or choice.among.roles:
        query = structs.replace(choice.search or Query(""), filters=choice.among)
        passing = [hit.session.id for hit in search_archive(reader, query).hits]
    else:
        passing = select_ids(reader, choice.among)
    if choice.ids is None:
        return list(map(Address, passing))
    named: dict[object, Address] = {}
    for text in choice.ids:
        try:
            address = _shareable(reader, text) if choice.share else resolve_address(reader, text)
            named.setdefault(address if choice.share else address.id, address)
        except (NotFound, BadInput) as fault:
            if on_unusable is None or isinstance(fault, BadSettings):
                raise
            on_unusable(fault)
    allowed = set(passing)
    return [address for address in named.values() if address.id in allowed]


def count_unshown(reader: Reader, chosen: Sequence[Address]) -> int:
    """How many of these conversations' messages are hidden or on other branches."""
    catalog = reader.snapshot.catalog
    convs = [reader.conv(address.id) for address in chosen]
    return int((catalog.message_counts[convs] - catalog.shown_counts[convs]).sum())


def shared_part(reader: Reader, address: Address) -> tuple[Session, Iterator[Message]]:
    """What `show` shows at the address. Fields are copied by name, so a new one is not shared by default."""
    if not reader.masking:
        raise Refused("Only a masked view can be shared.")
    whole = reader.header(address.id)
    # The rest of a project's path often holds the user's name.
    project = whole.project and project_name(whole.project)
    header = Session(whole.id, whole.title, whole.source, whole.model, whole.created_at, project=project)
    # Whoever names one message wants all of it, even if it is hidden.
    is_named = address.number is not None
    messages = reader.messages(
        address.id, hidden=is_named, branches=is_named, first=address.first, last=address.last
    )
    return header, (
        Message(
            message.role,
            message.content,
            message.tool_calls if is_named else None,
            message.tool_outputs if is_named else None,
            created_at=message.created_at,
            model=message.model,
            speaker=message.speaker,
            number=message.number,
        )
        for message in messages
    )


def _shareable(reader: Reader, text: str) -> Address:
    try:
        address = resolve_address(reader, text)
    except NotFound as unknown:
        raise NotFound(f"{unknown}. Private conversations and chats between people are not shared.") from None
    if next(shared_part(reader, address)[1], None) is None:
        raise BadInput(f"{text} has no visible message, so there is nothing to share.")
    return address
