"""The log database of the `llm` command.

Older versions write a row of `responses` for each prompt and its reply. Newer ones write a row of `turns`,
which points into one tree of `messages` that all conversations share. An upgraded database has both, and a
conversation that was continued after the upgrade repeats its older part at the start of its messages.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PureWindowsPath

from cryo_daemon.ingest.blocks import first_prompt, injected, stamped, thought, tool_call, tool_result
from cryo_daemon.ingest.chats import attachment, chat_session
from cryo_daemon.ingest.database import Database, TableRows
from cryo_daemon.ingest.importer import Kind
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.sqlite import Connection
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.values import Object, as_object, as_text, embedded, objects
from cryo_protocol.sessions import Message, Role, Session

_OWNER = "coalesce(r.conversation_id, r.id)"
_OWNED = "select row from temp.owned where conversation = ?1 and source = '{}'"
_RESPONSES = f"select id from responses where rowid in ({_OWNED.format('responses')})"
_HASHES = """
    with recursive chain(hash) as (
        select tip_message_hash from turns where thread_id = ?1
        union select tip_message_hash from threads where id = ?1
        union select parent_hash from messages join chain using (hash)
    ) select hash from chain
"""
_FILES = "a.*"
_QUERIES = {
    **{
        table: f"select * from {table} where rowid in ({_OWNED.format(table)}) order by rowid"
        for table in ("responses", "tool_calls", "tool_results")
    },
    **{
        table: f"select response_id, f.* from {table} join fragments f on f.id = fragment_id"
        f' where response_id in ({_RESPONSES}) order by "order"'
        for table in ("prompt_fragments", "system_fragments")
    },
    "prompt_attachments": f"select response_id, {_FILES} from prompt_attachments"
    f' join attachments a on a.id = attachment_id where response_id in ({_RESPONSES}) order by "order"',
    "conversations": "select * from conversations where id = ?1",
    "threads": "select * from threads where id = ?1",
    "turns": "select * from turns where thread_id = ?1 order by id",
    "messages": f"select * from messages where hash in ({_HASHES}) order by rowid",
    "part_fragments": "select f.* from parts p join part_fragments on part_id = p.id"
    f" join fragments f on f.id = fragment_id where message_hash in ({_HASHES})",
    "part_attachments": f"select part_id, {_FILES} from parts p join part_attachments on part_id = p.id"
    f" join attachments a on a.id = attachment_id where message_hash in ({_HASHES})",
    "parts": f"select * from parts where message_hash in ({_HASHES}) order by position",
}
_ROLES: dict[str, Role] = {"user": "user", "assistant": "model"}


class Llm(Database):
    name = "llm"
    description = "The llm command's logs.db"
    source = "llm"
    kind: Kind = "agent"
    suffixes = ("logs.db",)
    path_pattern = r"io\.datasette\.llm/logs\.db"
    schemas = ({"_llm_migrations": {"name"}, "responses": {"prompt", "response", "conversation_id"}},)

    def conversation_ids(self, db: Connection) -> list[str]:
        # The older tables have no index on their conversation, so each one would cost a scan of them all.
        owned = [f"select {_OWNER} as conversation, 'responses' as source, r.rowid as row from responses r"]
        owned += [
            f"select {_OWNER}, '{table}', t.rowid from {table} t join responses r on r.id = t.response_id"
            for table in db.schema.keys() & {"tool_calls", "tool_results"}
        ]
        db.select(f"create temp table owned as {' union all '.join(owned)}")
        db.select("create index temp.owned_by on owned (conversation, source)")
        threads = " union select id from threads" if "threads" in db.schema else ""
        return [row["conversation"] for row in db.select(f"select distinct conversation from owned{threads}")]

    def rows_of(self, db: Connection, conversation_id: str) -> TableRows:
        tables = db.schema.keys() - (set() if "turns" in db.schema else {"messages", "parts"})
        return {
            table: db.select(query, conversation_id) if table in tables else []
            for table, query in _QUERIES.items()
        }

    def convert(self, document: Object, source: Source) -> Session | None:
        turns = {turn["id"] for turn in document["turns"]}
        # Some versions wrote each reply both ways.
        responses = [row for row in document["responses"] if row["id"] not in turns]
        older = list(_older_messages(responses, document))
        nodes: dict[str, Node] = {"": (None, older), **_nodes(document, is_continued=bool(responses))}
        thread = as_object(next(iter(document["threads"]), None))
        messages = arrange(nodes, thread.get("tip_message_hash") or "")
        if not messages:
            return None
        name = thread.get("id") or responses[0]["conversation_id"] or responses[0]["id"]
        # The program's own name for a conversation is only the start of its prompt.
        return chat_session(name, first_prompt(messages) or thread.get("name"), messages, None)


def _grouped(rows: list[Object], column: str) -> dict[object, list[Object]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def _attachment(role: Role, file: Object) -> Message:
    # A Windows path knows both separators.
    return attachment(role, PureWindowsPath(file["path"] or "").name or file["url"] or file["type"])


def _older_messages(responses: list[Object], rows: TableRows) -> Iterator[Message]:
    tables = ("system_fragments", "prompt_fragments", "prompt_attachments", "tool_calls", "tool_results")
    related = [_grouped(rows[table], "response_id") for table in tables]
    instructions = None
    for row in responses:
        system, fragments, files, calls, results = (groups[row["id"]] for groups in related)
        pieces = [injected(as_text(each["content"])) for each in system + fragments]
        if row["system"] and row["system"] != instructions:
            pieces.insert(0, injected(instructions := row["system"]))
        pieces += [
            *(tool_result(each["output"], each["tool_call_id"]) for each in results),
            Message("user", as_text(row["prompt"])),
            *(_attachment("user", file) for file in files),
            thought(as_text(row.get("reasoning"))),
            Message("model", as_text(row["response"])),
            *(tool_call(each["name"], each["arguments"], each["tool_call_id"]) for each in calls),
        ]
        yield from stamped(pieces, row["id"], moment(row["datetime_utc"]), row["model"])


def _nodes(rows: TableRows, *, is_continued: bool) -> dict[str, Node]:
    records = {row["hash"]: row for row in rows["messages"]}
    # A message has no time or model of its own. It takes those of the first turn that reaches it.
    turn_of: dict[str, Object] = {}
    repeated = set()
    for number, turn in enumerate(rows["turns"]):
        name, in_prompt, in_history = turn["tip_message_hash"], False, False
        while name in records and name not in turn_of:
            in_prompt |= name == turn["parent_message_hash"]
            in_history |= in_prompt and records[name]["role"] == "assistant"
            if in_history and is_continued and number == 0:
                repeated.add(name)
            turn_of[name], name = turn, records[name]["parent_hash"]
    parts, files = _grouped(rows["parts"], "message_hash"), _grouped(rows["part_attachments"], "part_id")
    fragments = {row["id"]: as_text(row["content"]) for row in rows["part_fragments"]}
    nodes: dict[str, Node] = {}
    for name, record in records.items():
        role, turn = _ROLES.get(record["role"], "system"), turn_of.get(name, {})
        pieces = []
        for part in () if name in repeated else parts[name]:
            pieces += [*_pieces(role, part, fragments), *(_attachment(role, f) for f in files[part["id"]])]
        for piece in pieces:
            piece.hidden |= piece.role == "system"
        messages = stamped(pieces, name, moment(turn.get("datetime_utc")), turn.get("model"))
        nodes[name] = (record["parent_hash"] or "", messages)
    return nodes


def _pieces(role: Role, part: Object, fragments: dict[int, str]) -> list[Message]:
    kind, fields = part["type"], as_object(embedded(part["payload"]))
    if kind == "tool_call":
        return [tool_call(fields.get("name"), fields.get("arguments"), fields.get("tool_call_id"))]
    if kind == "tool_result":
        return [tool_result(fields.get("output") or fields.get("exception"), fields.get("tool_call_id"))]
    # A text that includes files ("fragments") is a list of references and literal pieces.
    pieces = objects(fields.get("text_ref"))
    text = part["text"] or "".join(as_text(piece.get("literal")) for piece in pieces).strip()
    included = [injected(fragments.get(piece["fragment"], "")) for piece in pieces if "fragment" in piece]
    return [*included, thought(text) if kind == "reasoning" else Message(role, text)]


IMPORTER = Llm()
