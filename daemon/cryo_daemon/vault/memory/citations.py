"""The archived messages that a memory came from. A caller can cite and see only what its reader shows."""

from collections.abc import Iterable, Sequence

import numpy as np

from cryo_daemon.vault.core.addresses import parse_range
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.memory import repository_of
from cryo_daemon.vault.memory.masking import masker
from cryo_daemon.vault.memory.rules.errors import Malformed, Missing
from cryo_daemon.vault.memory.rules.record_index import RecordIndex
from cryo_daemon.vault.memory.rules.records import SECOND, Citation, Record
from cryo_daemon.vault.memory.rules.trust import Actor, Tier
from cryo_daemon.vault.query.excerpts import excerpt
from cryo_protocol.errors import NotFound
from cryo_protocol.recall import Drilled, Recollection

_MAX_CITED = 200
# Every client has `drill`, even without memory's tools, and must not find memories by trying all short ids.
_MIN_CLIENT_ID_LENGTH = 8


def cite(reader: Reader, addresses: Sequence[str]) -> tuple[Citation, ...]:
    cited: dict[Citation, None] = {}
    known: dict[str, dict[int, bytes]] = {}
    for address in addresses:
        name, _, numbers = address.rpartition("#")
        first, last = parse_range(numbers) or (None, None)
        if not name or first is None or last is None:
            raise Malformed(f"{address[:200]!r} is not a message's address.", "Cite ID#N, or ID#N-M.")
        try:
            id = reader.resolve(name)
        except NotFound as error:
            raise Malformed(f"Cannot cite {address[:200]!r}: {str(error)[:200]}.") from None
        if id not in known:
            known[id] = reader.conversation(id).identities()
        if not (keys := [key for number, key in sorted(known[id].items()) if first <= number <= last]):
            raise Malformed(f"Cannot cite {address[:200]!r}: there is no such message.")
        cited |= dict.fromkeys(Citation(id, key.hex()) for key in keys)
        if len(cited) > _MAX_CITED:
            raise Malformed(f"A memory cites at most {_MAX_CITED} messages.")
    return tuple(cited)


def locate(reader: Reader, citations: Iterable[Citation]) -> dict[str, list[int]]:
    """The cited messages' numbers in this store, by conversation id, without those the reader may not see."""
    keys: dict[str, set[str]] = {}
    for citation in citations:
        keys.setdefault(citation.session, set()).add(citation.key)
    found = {}
    for id, wanted in keys.items():
        try:
            identities = reader.conversation(id).identities()
        except NotFound:
            continue
        if numbers := sorted(number for number, key in identities.items() if key.hex() in wanted):
            found[id] = numbers
    return found


def drill(reader: Reader, id: str) -> Drilled | None:
    """The messages that a memory, its sources and its duplicates cite, even those that are hidden."""
    audience = reader.audience
    if audience.masked and len(id) < _MIN_CLIENT_ID_LENGTH:
        return None
    with repository_of(reader.vault).view(reader) as cache:
        try:
            record = cache.index.find(id, Actor(Tier.T2, audience.project or "", bool(audience.project)))
        except Missing:
            return None
        # Nothing in a drill says how far to trust a text, so it gives a model only what has been admitted.
        if audience.masked and (record.admitted_at is None or record.rejected_at is not None):
            return None
        cited = [citation for one in _with_sources(cache.index, record) for citation in one.cites]
    located = locate(reader, cited).items()
    excerpts = [excerpt(reader, id, np.array(numbers), np.arange(len(numbers))) for id, numbers in located]
    text = masker(reader.vault)(record.summary) if audience.masked else record.summary
    return Drilled(Recollection(record.id, text, record.recorded_at // SECOND), excerpts)


def _with_sources(index: RecordIndex, record: Record) -> list[Record]:
    found, seen = [record], {record.id}
    for one in found:
        for other in (*filter(None, map(index.records.get, one.sources)), *index.duplicates(one.id)):
            # A less trusted duplicate does not get to say where this came from.
            if other.id not in seen and other.tier <= record.tier:
                seen.add(other.id)
                found.append(other)
    return found
