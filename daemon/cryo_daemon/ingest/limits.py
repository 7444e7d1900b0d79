"""How much input is too much. docs/reference/limits.md states the same figures."""

from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message

MB = 1 << 20

# Formats are recognised from this much of a file, or from up to MAX_HEAD if that does not decide it.
HEAD = 256 << 10
MAX_HEAD = 16 * MB
# In characters: one message with its tool traffic, and one JSON element, line or text file.
MESSAGE = 128 * MB
ELEMENT = 1024 * MB
# Roughly the bytes that a message in memory takes beside its text.
BESIDE_TEXT = 200

ZIP_DEPTH = 3
# Packed input may expand to the greater of these. Real chats pack about 4 to 30 times.
EXPANSION_FLOOR = 256 * MB
EXPANSION_RATIO = 500

# The parser sets this limit, and that of a later Python is higher.
TOO_DEEP = "its JSON is nested too deep (over 900 levels)"
TOO_LONG = "it is over the limit of 1 GB for one JSON element, line or text file"
NOT_UTF8 = "it is not UTF-8 or UTF-16 text: save it as UTF-8"


def checked_size(message: Message) -> int:
    size = len(message.content)
    if message.tool_calls:
        size += sum(len(call.arguments) for call in message.tool_calls)
    if message.tool_outputs:
        size += sum(len(output.content) for output in message.tool_outputs)
    if size > MESSAGE:
        raise BadInput("a message is over the limit of 128 MB")
    return size


class Expansion:
    """What one packed file may still unpack to, nested zips included."""

    def __init__(self, packed_size: int) -> None:
        self._left = max(EXPANSION_FLOOR, EXPANSION_RATIO * packed_size)

    def allow(self, packed_size: int) -> None:
        """For a stream, whose size is learnt as it is read."""
        self._left += EXPANSION_RATIO * packed_size

    def spend(self, size: int) -> None:
        if size > self._left:
            raise BadInput(f"it unpacks to over {EXPANSION_RATIO} times its size, like a zip bomb")
        self._left -= size
