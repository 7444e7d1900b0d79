"""Pairs tool results with their calls, and withholds those that came from a secret source."""

from msgspec.structs import replace

from cryo_daemon.text.secrets.json_strings import is_json, redact_strings
from cryo_daemon.text.secrets.sources import reads_secrets
from cryo_protocol.sessions import Message

WITHHELD = "[redacted:secret-source]"


class SecretResults:
    """Follows one conversation, a message at a time."""

    def __init__(self) -> None:
        self._secret_by_call: dict[str | None, bool] = {}
        # A result that names no known call may answer any call of the latest round.
        self._round_is_secret = False
        self._round_is_answered = True

    def withhold(self, message: Message) -> Message:
        """The message without its secret results; the same object if it has none."""
        for call in message.tool_calls or ():
            secret = reads_secrets(call.arguments)
            self._round_is_secret = secret or (self._round_is_secret and not self._round_is_answered)
            self._round_is_answered = False
            if call.id:
                self._secret_by_call[call.id] = secret
        outputs = message.tool_outputs or []
        if not outputs and (message.role != "tool" or message.tool_calls):
            if message.role == "user" and not message.hidden and self._round_is_answered:
                self._round_is_secret = False
            return message
        self._round_is_answered = True
        secrets = [self._secret_by_call.get(output.tool_call_id, self._round_is_secret) for output in outputs]
        if not (any(secrets) if outputs else self._round_is_secret):
            return message
        withheld = replace(
            message,
            content=WITHHELD if message.role == "tool" and message.content else message.content,
            tool_outputs=message.tool_outputs
            and [
                replace(output, content=WITHHELD) if secret else output
                for output, secret in zip(outputs, secrets, strict=True)
            ],
            metadata_json=_without_copies(message.metadata_json),
        )
        return message if withheld == message else withheld


def _without_copies(metadata_json: str) -> str:
    """Some agents repeat a result in its metadata."""
    if not is_json(metadata_json):
        return metadata_json
    return redact_strings(metadata_json, lambda name, text: WITHHELD if may_be_a_result(name, text) else text)


def may_be_a_result(name: str, text: str) -> bool:
    names = ("content", "stdout", "stderr", "output", "result", "text", "display", "file", "string")
    return "\n" in text or bool(text and name.lower().endswith(names))
