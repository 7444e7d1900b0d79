"""Content as a list of typed blocks, the way Anthropic's and OpenAI's interfaces write it."""

import re
from collections.abc import Iterable

from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_object,
    as_text,
    headline,
    paragraphs,
    placeholder,
    spelled_out,
)
from cryo_protocol.sessions import Message, Role, ToolCall, ToolOutput

_BINARY = {"image", "image_url", "input_image", "document", "file", "input_file", "input_audio", "audio"}
_OPAQUE = {"encrypted_content", "signature", "base64"}
_COMPOUND_TAG = re.compile(r"\s*<([a-z]+[_-][a-z_-]+)[\s>]")
_ONLY_IMAGES = re.compile(r"(?i)(?:\s*+\[image(?: #\d+)?\])++\s*")
_SLASH_COMMAND = re.compile(r"\s*/[A-Za-z][\w:-]*(?:\s+|$)")


def flat_text(content: object) -> str:
    """All the text of a string or of blocks, with a placeholder for what is binary."""
    if isinstance(content, list):
        return paragraphs(*map(flat_text, content))
    if not isinstance(content, dict):
        return spelled_out(content)
    if isinstance(text := content.get("text"), str):
        return text
    kind = as_text(content.get("type"))
    if kind in _BINARY:
        inner = content.get(kind) or content.get("image_url") or content.get("source")
        details = as_object(inner) | content
        if details.get("media_type") == "text/plain":
            return paragraphs(details.get("title"), details.get("data"))
        name = details.get("filename") or details.get("title") or details.get("url")
        return placeholder(kind.removeprefix("input_").removesuffix("_url"), name)
    if kind in ("thinking", "redacted_thinking"):
        return as_text(content.get("thinking"))
    if kind == "tool_result":
        return flat_text(content.get("content"))
    return spelled_out({key: value for key, value in content.items() if key not in _OPAQUE})


def thought(text: str) -> Message:
    return Message("thought", text, hidden=True)


def injected(text: str) -> Message:
    """Text that a program put into the conversation."""
    return Message("system", text, hidden=True)


def boilerplate(text: str) -> Message:
    """Injected text that says nothing of this conversation, such as instructions or a list of tools."""
    return Message("system", text, hidden=True, muted=True)


def is_tagged(text: str) -> bool:
    """Whether the text is only elements with names of several words, which is how programs wrap context."""
    at, last = 0, len(text.rstrip())
    while opening := _COMPOUND_TAG.match(text, at):
        closing = f"</{opening[1]}>"
        if text.endswith(closing, 0, last):
            return True
        if (end := text.find(closing, opening.end())) < 0:
            break
        at = end + len(closing)
    return False


def peeled(text: str, opening: re.Pattern[str]) -> list[Message]:
    """A prompt, split into what was typed and the tagged blocks that a program put on lines of their own.

    The first group of `opening` is the tag's name.
    """
    pieces = []
    at = 0
    while (found := opening.search(text, at)) and (end := text.find(f"</{found[1]}>", found.end())) >= 0:
        end += len(f"</{found[1]}>")
        pieces += [
            Message("user", text[at : found.start()].strip()),
            injected(text[found.start() : end].strip()),
        ]
        at = end
    return [*pieces, Message("user", text[at:].strip() if at else text)]


def tool_call(name: object, arguments: object, call_id: object = None) -> Message:
    call = ToolCall(as_text(name), spelled_out(arguments), as_label(call_id))
    return Message("model", "", tool_calls=[call], hidden=True)


def tool_result(content: object, call_id: object = None) -> Message:
    output = ToolOutput(tool_call_id=as_label(call_id), content=flat_text(content))
    return Message("tool", "", tool_outputs=[output], hidden=True)


def from_block(role: Role, block: Object) -> Message:
    kind = as_text(block.get("type"))
    if kind.endswith("tool_use"):
        return tool_call(block.get("name"), block.get("input"), block.get("id"))
    if kind.endswith("tool_result"):
        return tool_result(block.get("content"), block.get("tool_use_id"))
    if kind.endswith("thinking"):
        return thought(flat_text(block))
    if kind in _BINARY or "text" in block:
        return Message(role, as_text(block["text"]) if "text" in block else flat_text(block))
    return injected(spelled_out(block))


def from_content(role: Role, content: object) -> list[Message]:
    """A message for each block. `stamped` joins those that belong together."""
    blocks = content if isinstance(content, list) else [content]
    return [from_block(role, b) if isinstance(b, dict) else Message(role, spelled_out(b)) for b in blocks]


def stamped(
    pieces: list[Message], name: str | None, time: int | None, model: str | None = None
) -> list[Message]:
    """Drops a turn's empty pieces, joins neighbouring prose, and gives each message an id and the time."""
    runs: list[list[Message]] = []
    for piece in pieces:
        if not (piece.tool_calls or piece.tool_outputs or piece.content.strip()):
            continue
        last = runs[-1][0] if runs else None
        if last and last.role == piece.role and not (last.hidden or piece.hidden):
            runs[-1].append(piece)
        else:
            runs.append([piece])
    for index, run in enumerate(runs):
        message = run[0]
        if len(run) > 1:
            message.content = "\n\n".join(piece.content for piece in run)
        message.id = f"{name}/{index}" if name and index else name
        message.created_at = time
        if message.role in ("model", "thought"):
            message.model = model
    return [run[0] for run in runs]


def common_model(messages: list[Message], default: str | None = None) -> str | None:
    """The session's model, which is the first one named. Messages keep theirs only where it differs."""
    model = None
    for message in messages:
        if message.model:
            model = model or message.model
            if message.model == model:
                message.model = None
    return model or default


def prompt_title(message: Message) -> tuple[str, bool]:
    """The title that a message offers, and whether it is weak: a slash command's arguments, or an image."""
    if message.role != "user" or message.hidden or message.inherited:
        return "", False
    if command := _SLASH_COMMAND.match(message.content):
        # A single word is an option or a name, and says little without its command.
        arguments = headline(message.content[command.end() :])
        return arguments if " " in arguments else "", True
    return headline(message.content), bool(_ONLY_IMAGES.fullmatch(message.content))


def first_prompt(messages: Iterable[Message]) -> str | None:
    """A title for a conversation that has none: its first prompt, else what followed its first command."""
    fallback = None
    for title, is_weak in map(prompt_title, messages):
        if title and not is_weak:
            return title
        fallback = fallback or title
    return fallback or None
