"""Why a search or a listing found nothing."""

import contextlib

from msgspec.structs import replace

from cryo_daemon.text.printable import one_line
from cryo_daemon.text.projects import short_project
from cryo_daemon.vault.core.addresses import Address, resolve_address
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.listing import NO_FILTERS, labels_in_use
from cryo_daemon.vault.query.operators import split_filters
from cryo_daemon.vault.query.search import search_archive
from cryo_protocol.archive import Filters, Query
from cryo_protocol.errors import BadInput, NotFound

_MAX_LABELS = 12
_MAX_LABEL_LENGTH = 80
_MIN_PASTED_ID = 6


def matches_unfiltered(reader: Reader, query: Query) -> bool:
    """Whether the query's text matches conversations that its filters or exclusions leave out."""
    text = split_filters(query.text, query.mode)[0]
    bare = replace(query, text=text, filters=NO_FILTERS, exclude=())
    return bare != query and bool(search_archive(reader, Query(text, query.mode, limit=1, count=False)).hits)


def id_in_query(reader: Reader, typed: str) -> Address | None:
    """What the query names, if it is a pasted id or address. A few letters begin some id by chance."""
    text = typed.strip()
    with contextlib.suppress(NotFound, BadInput):
        return resolve_address(reader, text) if len(text) >= _MIN_PASTED_ID else None
    return None


def explain_labels(reader: Reader, filters: Filters) -> dict[str, str]:
    """By "source", "model" or "project": a sentence for each filter that no conversation passes."""
    sentences = {}
    for kind in ("source", "model", "project"):
        wanted = getattr(filters, f"{kind}s")
        if not wanted or reader.passing(replace(NO_FILTERS, **{f"{kind}s": wanted})).any():
            continue
        known = labels_in_use(reader, kind)
        if kind == "project":
            mask = reader.masking.text if reader.masking else str
            known = [*dict.fromkeys(filter(None, (short_project(mask(path)) for path in known)))]
        alike = [one for one in known if any(part.casefold() in one.casefold() for part in wanted)]
        offered = alike or known
        listed = ", ".join(one_line(one[:_MAX_LABEL_LENGTH]) for one in offered[:_MAX_LABELS])
        listed += ", …" * (len(offered) > _MAX_LABELS)
        offer = f" Did you mean: {listed}" if alike else f" The archive has: {listed}" if known else ""
        sentences[kind] = f"No conversation has the {kind} {' or '.join(map(repr, wanted))}.{offer}"
    return sentences
