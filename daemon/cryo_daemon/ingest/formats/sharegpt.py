"""ShareGPT's data sets."""

from cryo_daemon.ingest.blocks import first_prompt, flat_text, tool_call
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents
from cryo_daemon.ingest.markup import html_text
from cryo_daemon.ingest.native import ROLE_NAMES
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.values import Object, as_label, as_object, as_text, digest, embedded, objects
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Session


class ShareGPT(Documents):
    name = "sharegpt"
    description = "ShareGPT data sets: conversations of `from` and `value`"
    source = "sharegpt"

    def recognises(self, head: Head) -> bool:
        return any("from" in turn for item in head.objects for turn in objects(item.get("conversations")))

    def convert(self, document: Object, source: Source) -> Session:
        listed = document.get("conversations")
        if not isinstance(listed, list) or not all("value" in as_object(turn) for turn in listed):
            raise BadInput('its "conversations" is not a list of turns that each have a "value"')
        turns = [{"from": "system", "value": document.get("system")}, *listed]
        messages = [_message(turn) for turn in turns if turn.get("value")]
        # Data sets number their entries from 0, so an id alone would join strangers.
        name, title = as_label(document.get("id")), first_prompt(messages)
        name = name and f"{name}-{digest(title)[:8]}"
        model = as_label(document.get("model"))
        return Session(name or "", as_label(document.get("title")) or title, model=model, messages=messages)


def _message(turn: Object) -> Message:
    speaker, text = as_text(turn.get("from")).strip().lower(), flat_text(turn["value"])
    if speaker == "function_call":
        call = as_object(embedded(text))
        return tool_call(call.get("name"), call.get("arguments", text))
    # Any other name is a model's: bing, bard.
    role = ROLE_NAMES.get(speaker, "model")
    if role == "model" and text.startswith('<div class="markdown'):
        text = html_text(text)
    return Message(role, text, hidden=role not in ("user", "model"))


IMPORTER = ShareGPT()
