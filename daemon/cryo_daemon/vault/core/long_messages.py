"""Keeps the masked form of a message that is being read in pages, so that it is decoded and masked once.

A message is masked whole, because a secret may lie across any cut. The key names all that the result depends
on, so after a change to the rules or the conversation, or a rewrite of the store, it is masked afresh.
"""

import sys
from collections.abc import Hashable, Iterable

from msgspec import structs

from cryo_daemon.store.cache import Cache
from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.sessions import Message

MESSAGES: Cache[Message] = Cache(16 << 20)


def keep(reader: Reader, id: str, message: Message, texts: Iterable[str]) -> None:
    """`message` is as this reader gave it, and `texts` are those that make up its size."""
    size = sum(map(sys.getsizeof, (*texts, message.metadata_json)))
    MESSAGES.put(_key(reader, id, message.number), message, size)


def take(reader: Reader, id: str, number: int) -> Message | None:
    """The kept message, if any. It is kept no longer, so the last page gives the memory back."""
    message = MESSAGES.get(key := _key(reader, id, number))
    MESSAGES.drop(key)
    return message and structs.replace(message)


def _key(reader: Reader, id: str, number: int | None) -> Hashable:
    snapshot, rules = reader.snapshot, reader.masking and reader.masking.rules
    files = snapshot.memtable.logs, *(segment.token for segment in snapshot.segments)
    return files, id, reader.conversation(id).revision, number, reader.audience, rules
