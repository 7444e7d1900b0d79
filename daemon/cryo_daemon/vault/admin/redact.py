"""Redacts what is already stored, in two steps, so that the user can see the secrets' places first."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import Struct, field, structs

from cryo_daemon.store import files, marks
from cryo_daemon.store.conversation import StoredConversation
from cryo_daemon.store.originals.records import Blob
from cryo_daemon.store.records import MEMORY, Entry, conversation_key, entry_of, id_of, message_of
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.vault.core import privacy
from cryo_daemon.vault.core.addresses import resolve_address
from cryo_daemon.vault.core.filter_masks import filter_mask
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.known_backups import known_backups
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.memory.redact import MemoryText, every_text, replace_texts
from cryo_daemon.vault.rewrite.redaction_patches import HEAD_TEXTS, MARK, RedactionPatches, whole_text
from cryo_daemon.vault.rewrite.row_redaction import RowRedactor, redacted_file, surveyed
from cryo_daemon.vault.write.file_cache import file_cache_of
from cryo_protocol.archive import Filters

_CONTEXT = 30
_PROGRESS_STEP = 200


class SecretLocation(Struct):
    """A message. Without a number, it is a memory, an original, or a title, note or other label."""

    id: str
    number: int | None
    # Its first new mark, with a little of what leads up to it.
    excerpt: str = ""
    is_memory: bool = False
    is_original: bool = False


class FoundSecrets(Struct):
    patches: RedactionPatches = field(default_factory=RedactionPatches)
    # The redacted text of each memory, by id.
    memories: dict[str, MemoryText] = {}
    kinds: Counter[str] = field(default_factory=Counter)
    places: list[SecretLocation] = []

    def note(self, place: SecretLocation, changes: Iterable[tuple[str, str]]) -> None:
        """`changes` are the place's texts, before and after. They may repeat one another's secrets."""
        marks: Counter[str] = Counter()
        for old, new in changes:
            fresh = Counter(MARK.findall(new)) - Counter(MARK.findall(old))
            marks |= fresh
            if not place.excerpt and (mark := next((m for m in MARK.finditer(new) if m[0] in fresh), None)):
                place.excerpt = new[max(0, mark.start() - _CONTEXT) : mark.end()]
        self.kinds.update({mark[1:-1].partition(":")[2]: count for mark, count in marks.items()})
        self.places.append(place)


class Redacted(Struct):
    # Set-aside damage that was removed, because it may have held the secrets.
    set_aside: list[str]
    backups: list[str]


def keys_to_redact(reader: Reader, ids: Sequence[str], filters: Filters) -> list[str]:
    """The keys of these conversations, or of all that pass. Memories have a project, but no source."""
    ids = [resolve_address(reader, one).id for one in ids]  # The preview lists places as `ID#N`.
    keys = [conversation_key(summary.id) for summary in delete.select_with_subagents(reader, ids, filters)]
    if ids or filters.sources or filters.edited or filters.files:
        return keys
    catalog = reader.snapshot.catalog
    memories = catalog.where(lambda labels: labels.space == MEMORY and not labels.deleted)
    return keys + catalog.keys(filter_mask(catalog, memories, filters))


def find_secrets(reader: Reader, keys: Sequence[str], known_secrets: Collection[str]) -> FoundSecrets:
    """Looks at everything in them: hidden messages, branches, earlier titles and payloads."""
    redactor, snapshot = privacy.redactor(reader.vault.settings, known_secrets), reader.snapshot
    for damage in snapshot.damage_to_originals():
        reader.note(damage)
    if (
        snapshot.catalog.text_bytes[snapshot.convs.assign(keys)].sum() + snapshot.originals_bytes
        > INLINE_BYTES
    ):
        return reader.offload(_find_secrets, keys, redactor, host=reader.task)
    return _find_secrets(reader, reader.task, keys, redactor)


def redact_stored(vault: Vault, found: FoundSecrets, task: Task) -> Redacted:
    if any(place.number is None and not (place.is_memory or place.is_original) for place in found.places):
        with files.io_errors(vault.disk):
            file_cache_of(vault).clear()  # Its checkpoints name projects.
    set_aside = found.patches.apply(vault, task)
    if found.memories:
        set_aside += replace_texts(vault, found.memories, task)
    return Redacted(set_aside, known_backups(vault))


def _find_secrets(reader: Reader, host: Task, keys: Sequence[str], redactor: Redactor) -> FoundSecrets:
    found = FoundSecrets()
    for done, key in enumerate(keys):
        reader.task.check()
        if done % _PROGRESS_STEP == 0:
            host.progress("Looking for secrets", done, len(keys))
        if stored := reader.snapshot.conversation(key, reader.note):
            (_examine_memory if key.startswith(MEMORY) else _examine)(stored, redactor, found)
    with_originals = reader.snapshot.originals.in_stored_order(keys)
    for done, key in enumerate(with_originals):
        reader.task.check()
        host.progress("Looking for secrets in originals", done, len(with_originals))
        _examine_original(reader, key, redactor, found)
    return found


def _examine_original(reader: Reader, key: str, redactor: Redactor, found: FoundSecrets) -> None:
    rows, originals, patches = RowRedactor(redactor), reader.snapshot.originals, found.patches
    stored, marks_in_messages = reader.snapshot.conversation(key, reader.note), set[str]()
    for number, entry in stored.entries(range(1, stored.count + 1)) if stored else ():
        rows.learn([entry], [clean := patches.entry(key, number) or entry])
        marks_in_messages.update(MARK.findall(whole_text(clean)) if clean is not entry else ())
    changes: list[tuple[str, str]] = []
    for chunk in filter(None, (located.read(reader.note) for located in originals.of_conversation(key))):
        rows.survey(surveyed(chunk.rows))
        redacted = rows.redacted(chunk)
        if redacted.file.path != chunk.file.path:
            patches.replace_path(key, chunk.file.path, redacted.file.path)
            changes.append((chunk.file.path, redacted.file.path))
        for position, (old, new) in enumerate(zip(chunk.rows, redacted.rows, strict=True), chunk.first):
            for hash in dict.fromkeys(old.attachments):
                blob = Blob(hash, originals.blob(hash, reader.note) or b"")
                if (clean_blob := redacted_file(blob, redactor)) is not blob:
                    hashes = [clean_blob.hash if one == hash else one for one in new.attachments]
                    new = structs.replace(new, attachments=hashes, file_redactions=old.file_redactions + 1)
                    patches.add_blob(key, clean_blob)
                    changes.append((blob.data.decode(), clean_blob.data.decode()))
            if new is not old:
                patches.replace_row(chunk, position, new)
                changes.append((old.text.decode(errors="replace"), new.text.decode(errors="replace")))
    # An original repeats its messages' secrets, which are reported there.
    if changes := [pair for pair in changes if not marks_in_messages.issuperset(MARK.findall(pair[1]))]:
        found.note(SecretLocation(id_of(key), None, is_original=True), changes)


def _examine_memory(memory: StoredConversation, redactor: Redactor, found: FoundSecrets) -> None:
    pairs = [(words, words.redacted(redactor)) for words in every_text(memory)]
    if any(old != new for old, new in pairs):
        found.memories[id_of(memory.key)] = pairs[0][1]
        changes = (change for old, new in pairs for change in zip(old.texts, new.texts, strict=True))
        found.note(SecretLocation(id_of(memory.key), None, is_memory=True), changes)


def _examine(conversation: StoredConversation, redactor: Redactor, found: FoundSecrets) -> None:
    key, texts = conversation.key, set[str]()

    def entries() -> Iterator[tuple[int, Entry]]:
        for delta in filter(None, map(conversation.read, conversation.locations)):
            texts.update(filter(None, (getattr(delta.head, name) for name in HEAD_TEXTS)))
            texts.update(marks.texts(delta.head.marks))
            yield from enumerate(delta.entries, delta.first)

    identities: dict[int, bytes] = {}
    redacted = redactor.for_conversation()
    for number, entry in entries():
        message = message_of(entry)
        if (clean := redacted(message)) is not message:
            identities = identities or conversation.identities()
            new = structs.replace(entry_of(clean), identity=identities[number])
            found.patches.replace_entry(key, number, entry, new)
            found.note(SecretLocation(id_of(key), number), [(whole_text(entry), whole_text(new))])
    for text in sorted(texts):
        if (clean_text := redactor.json_text(text)) != text:
            found.patches.replace_text(key, text, clean_text)
            found.note(SecretLocation(id_of(key), None), [(text, clean_text)])
