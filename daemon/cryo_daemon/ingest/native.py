"""Cryo Vault's own JSON, in and out.

It has two shapes. What people and scripts write is read generously, and keys that are not
Cryo Vault 0.2's become metadata. The stored shape, known by `metadata_json`, is what
`to_native` writes, and comes back exactly.
"""

from typing import Any

import msgspec

from cryo_daemon.ingest.blocks import flat_text
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import Object, as_label, as_object, as_text, embedded, spelled_out
from cryo_daemon.text.times import storable
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import ROLES, Message, Role, Session, ToolCall, ToolOutput

ROLE_NAMES: dict[str, Role] = {
    **{role: role for role in ROLES},
    **dict.fromkeys(("assistant", "ai", "bot", "gpt", "chatgpt", "agent"), "model"),
    **dict.fromkeys(("function", "observation"), "tool"),
    **dict.fromkeys(("thinking", "reasoning"), "thought"),
    "human": "user",
    "developer": "system",
}

_HEADER_KEYS = {"id", "title", "source", "model", "created_at"}
_MESSAGE_KEYS = {"role", "content", "tool_calls", "tool_outputs", "id", "parent_id"}
_STORED_MESSAGE_KEYS = set(Message.__struct_fields__)
_STORED_SESSION_KEYS = set(Session.__struct_fields__)
# Cryo Vault 0.2's seven fields come first in both classes.
_LATER_MESSAGE_FIELDS = Message.__struct_fields__[7:]
_LATER_SESSION_FIELDS = Session.__struct_fields__[7:]
_NUMBER = Message.__struct_fields__.index("number")


def _written(name: str, model: type[msgspec.Struct], later: tuple[str, ...]) -> Any:
    """A Struct whose leading fields are always written, and whose later ones only when they are set."""
    fields = [
        (field.name, Any, [] if field.default_factory is list else field.default)
        if field.name in later
        else (field.name, Any)
        for field in msgspec.structs.fields(model)
        if field.name != "number"
    ]
    return msgspec.defstruct(name, fields, omit_defaults=True, gc=False)


_WrittenMessage = _written("_WrittenMessage", Message, _LATER_MESSAGE_FIELDS)
_WrittenSession = _written("_WrittenSession", Session, _LATER_SESSION_FIELDS)


def to_native(session: Session) -> bytes:
    """One line of `cryo export`, without the newline."""
    written = _WrittenSession(*msgspec.structs.astuple(session))
    written.messages = list(map(native_message, session.messages))
    return msgspec.json.encode(written)


def native_message(message: Message) -> object:
    """A message of such a line, for msgspec to encode."""
    fields = msgspec.structs.astuple(message)
    return _WrittenMessage(*fields[:_NUMBER], *fields[_NUMBER + 1 :])


def is_bare_header(document: Object) -> bool:
    """Whether it names a session and says nothing else. Cryo Vault 0.2 takes that for an empty one."""
    return bool(document.keys() & {"id", "title"}) and document.keys() <= _HEADER_KEYS


def parse_session(document: Object) -> Session:
    """Raises BadInput with the cause."""
    listed = [] if is_bare_header(document) else document.get("messages")
    if not isinstance(listed, list):
        raise BadInput('it has no "messages" list')
    session = parse_fields(document)
    for index, item in enumerate(listed):
        try:
            message = parse_message(item)
            if message.follows is not None and not 0 <= message.follows < index:
                raise BadInput('its "follows" is not an earlier message')
        except BadInput as fault:
            raise BadInput(f"message {index + 1}: {fault}") from None
        session.messages.append(message)
    return session


def parse_fields(document: Object) -> Session:
    """A session without its messages."""
    rest = {key: value for key, value in document.items() if key != "messages"}
    if "metadata_json" in rest and (stored := _stored(rest, Session, _STORED_SESSION_KEYS)):
        session: Session = stored
        session.updated_at = storable(session.updated_at)
        return session
    session = Session(as_label(rest.get("id")) or "", created_at=moment(rest.get("created_at")))
    for key in ("id", "created_at"):
        if getattr(session, key) not in ("", None) or rest.get(key) in ("", None):
            rest.pop(key, None)
    for key in ("title", "source", "model"):
        if isinstance(rest.get(key), str | None):
            setattr(session, key, rest.pop(key, None))
    session.updated_at = moment(rest.get("updated_at"))
    session.project = as_label(rest.get("project"))
    session.metadata_json = _metadata(rest)
    return session


def parse_message(item: object) -> Message:
    if not isinstance(item, dict):
        raise BadInput("it is not a JSON object")
    if "metadata_json" in item and (stored := _stored(item, Message, _STORED_MESSAGE_KEYS)):
        message: Message = stored
        message.number = None
        if message.key is not None and (not message.key or message.key.strip("0123456789abcdef")):
            raise BadInput('its "key" is not hexadecimal')
        return message
    role = ROLE_NAMES.get(as_text(item.get("role")).strip().lower())
    if role is None:
        raise BadInput(f'its "role" is not one of {", ".join(ROLES)} or assistant')
    content = item.get("content")
    if type(content) is str and len(item) == 2:
        return Message(role, content)
    if "content" not in item and not item.keys() & {"tool_calls", "tool_outputs", "function_call"}:
        raise BadInput('it has no "content"')
    rest = {key: value for key, value in item.items() if key not in _MESSAGE_KEYS}
    calls = _each(item, "tool_calls")
    if calls is None and isinstance(item.get("function_call"), dict):
        calls = [rest.pop("function_call")]
    outputs = _each(item, "tool_outputs")
    return Message(
        role,
        flat_text(content),
        None if calls is None else [_call(call) for call in calls],
        None if outputs is None else [_output(output) for output in outputs],
        as_label(item.get("id")),
        as_label(item.get("parent_id")),
        _metadata(rest),
        created_at=moment(rest.get("created_at", rest.get("timestamp"))),
        model=as_label(rest.get("model")),
        hidden=rest.get("hidden") is True,
    )


def _stored(item: Object, model: type[Message] | type[Session], keys: set[str]) -> Any:
    """The item as that model, or None if it only resembles the stored shape."""
    try:
        value: Any = msgspec.convert(item, model)
    except msgspec.ValidationError:
        return None
    value.created_at = storable(value.created_at)
    unknown = {} if item.keys() <= keys else {key: item[key] for key in item if key not in keys}
    if unknown or (value.metadata_json and not isinstance(embedded(value.metadata_json), dict)):
        value.metadata_json = _metadata({"metadata_json": value.metadata_json, **unknown})
    return value


def _metadata(rest: Object) -> str:
    if "metadata_json" in rest:
        inner = embedded(rest["metadata_json"]) if rest["metadata_json"] else {}
        if isinstance(inner, dict):
            rest = inner | {key: value for key, value in rest.items() if key != "metadata_json"}
    return spelled_out(rest) if rest else ""


def _each(item: Object, key: str) -> list[Object] | None:
    listed = item.get(key)
    if listed is None or (isinstance(listed, list) and all(isinstance(each, dict) for each in listed)):
        return listed
    raise BadInput(f'its "{key}" is not a list of objects')


def _call(call: Object) -> ToolCall:
    function = as_object(call.get("function") or call.get("custom")) or call
    arguments = function.get("arguments", function.get("input", function.get("args")))
    return ToolCall(as_text(function.get("name")), spelled_out(arguments), as_label(call.get("id")))


def _output(output: Object) -> ToolOutput:
    content = flat_text(output.get("content", output.get("output")))
    return ToolOutput(tool_call_id=as_label(output.get("tool_call_id")), content=content)
