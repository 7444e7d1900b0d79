"""Small writes, of sessions and of stream events. They go through the log, and can be searched on return."""

import itertools
from collections.abc import Sequence

import msgspec

from cryo_daemon.ingest.findings import Found
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.records import CONVERSATION, conversation_key, id_of
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.tool_call_lookback import Lookback
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.write import admission
from cryo_daemon.vault.write.admission import AdmissionPolicy, Sender
from cryo_daemon.vault.write.rereading import Aligner
from cryo_protocol.archive import Problem, StreamTally, Tally
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Session, StreamEvent, StreamFinalize, StreamMessage, StreamStart

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


def add_sessions(vault: Vault, sessions: Sequence[Session], sender: Sender = Sender.USER) -> Tally:
    """A session that cannot be stored is reported in the tally, and the others are still stored."""
    policy, tally, batch = AdmissionPolicy(vault.settings, sender), Tally(), []
    aligner = Aligner(lambda: vault.snapshot)
    for position, session in enumerate(sessions, start=1):
        try:
            _check_metadata(session.metadata_json, *(message.metadata_json for message in session.messages))
            batch.append(policy.prepare(session))
            batch[-1].count_into(tally)
            aligner.align(batch[-1].key, batch[-1].copy, Found(session))
        except BadInput as error:
            tally.failed += 1
            tally.problems.append(Problem(f"session {position}", str(error)))
    tally.ids = [id_of(prepared.key) for prepared in batch]
    outcomes = vault.commit(lambda transaction: policy.store_all(transaction, batch))
    policy.patches.apply(vault, UNATTENDED)
    return admission.count_outcomes(outcomes, tally, sender)


def add_events(vault: Vault, events: Sequence[StreamEvent]) -> StreamTally:
    """The events are durable on return, whether or not their sessions are finalised."""
    policy = AdmissionPolicy(vault.settings)
    policy.lookback, prepared_events = Lookback(lambda: vault.snapshot), list[StreamEvent]()
    for event in events:
        if isinstance(event, StreamStart):
            admission.checked_id(event.session.id)
            _check_metadata(event.session.metadata_json)
            # Messages sent with a start are ignored. `prepare` may add some, to hold long labels.
            session = msgspec.structs.replace(event.session, messages=[])
            event = StreamStart(policy.prepare(session).copy.session)
        elif isinstance(event, StreamMessage):
            _check_metadata(event.message.metadata_json)
            policy.check_message(event.message)
            event = StreamMessage(event.session_id, policy.prepare_streamed(event.session_id, event.message))
        prepared_events.append(event)
    return vault.commit(lambda transaction: _apply(transaction, prepared_events))


def flush_log(vault: Vault) -> list[str]:
    """Pack the log into a segment. Returns the ids that it held, except those of open streams."""
    flushed = vault.store.flush()
    vault.changed()
    return [
        id_of(key)
        for key, deltas in flushed.by_key.items()
        if key.startswith(CONVERSATION) and deltas[-1].head.streamed is None and deltas[-1].head.deleted <= 0
    ]


def _apply(transaction: Transaction, events: Sequence[StreamEvent]) -> StreamTally:
    tally = StreamTally()
    for (kind, id), run in itertools.groupby(events, key=lambda event: (type(event), _session_id(event))):
        tree, group = transaction.tree(conversation_key(id)), list(run)
        if isinstance(group[0], StreamStart):
            existed = tree.exists and tree.head.deleted <= 0
            tombstone = None if existed else tombstones.active_tombstone(transaction, tree.key)
            transaction.add(tree.open_stream(group[0].session))
            if long_labels := group[0].session.messages:
                transaction.add(tree.extend(Copy.of(Session(id, messages=long_labels))))
            tombstones.undelete(transaction, tree, tombstone)
        elif not tree.exists:
            tally.orphans += len(group) * (kind is StreamMessage)
        elif kind is StreamFinalize:
            transaction.add(tree.amend(streamed=None))
            tally.finalised.append(id)
        else:
            messages = [event.message for event in group if isinstance(event, StreamMessage)]
            transaction.add(tree.stream(messages))
    return tally


def _session_id(event: StreamEvent) -> str:
    return event.session.id if isinstance(event, StreamStart) else event.session_id


def _check_metadata(*values: str) -> None:
    try:
        for value in filter(None, values):
            _OBJECT.decode(value)
    except (msgspec.DecodeError, RecursionError):
        raise BadInput("metadata_json must be empty or hold a JSON object") from None
