"""`cryo-vault-mcp`: relays an AI client's lines to the MCP server in the daemon, and outlives that daemon.

The shim answers the client's opening itself (see `_mcp_opening.py`), and parses nothing after that. It
numbers the lines and sends one at a time. The daemon says that it has *taken* a line before it starts on it,
and settles each taken line exactly once. So when a daemon goes, a line that it had not taken is sent to the
next one, after the handshake, and the requests that it had taken are failed: they may or may not have
happened. Sending one at a time also means that the two sides can never both be stuck writing. If the daemon
is unresponsive, every request that is waiting is failed, and the next one tries again.
"""

import json
import os
import time

from cryo_client._mcp_opening import LateAnswer, Opening
from cryo_client._shim import BAD_USAGE, Invocation, complain, is_terminal, write
from cryo_protocol import link, lite
from cryo_protocol.errors import BadInput, CryoError, Unresponsive

_ATTEMPTS = 3
# Requests that queued up behind an unresponsive daemon are failed for this long, rather than each waiting.
_FAIL_FAST_SECONDS = 0.5
# The daemon is started once the opening is over, or the client has paused in it for this long.
_OPENING_PAUSE_SECONDS = 1.0
_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603


def serve(invocation: Invocation) -> int:
    relay = _Relay(invocation)
    try:
        relay.answer_opening(invocation.arguments[1:])
        relay.connect()
    except BadInput as error:
        complain(str(error))
        return BAD_USAGE
    if is_terminal(0):
        write(2, b"This is an MCP server, for an AI client to start. See --help. Ctrl-C ends it.\n")
    relay.run()
    return 0


class _Lines:
    """Standard input, cut into lines."""

    def __init__(self) -> None:
        self.ended = False
        self._unread = bytearray()
        self._scanned = 0
        self._overlong = False

    def fill(self) -> None:
        data = link.transport.read(0, 1 << 16)
        self.ended = not data
        self._unread += data or b"\n"

    def put_back(self, line: bytes) -> None:
        self._unread[:0] = line + b"\n"
        self._scanned = 0

    def take(self) -> bytes | None:
        """The next line that is not blank, if one has come. One over the limit is refused and dropped."""
        while (end := self._unread.find(b"\n", self._scanned)) >= 0:
            line = b"" if self._overlong else bytes(self._unread[:end])
            del self._unread[: end + 1]
            self._scanned, self._overlong = 0, False
            if line and not line.isspace():
                return line
        if len(self._unread) > lite.MAX_MCP_LINE or self._overlong:
            if not self._overlong:
                _answer(None, _INVALID_REQUEST, f"A message may hold at most {lite.MAX_MCP_LINE >> 20} MB.")
            self._unread.clear()
            self._overlong = True
        self._scanned = len(self._unread)
        return None


class _Relay:
    def __init__(self, invocation: Invocation) -> None:
        self._store = invocation.store
        self._open_frame = [lite.OPEN_MCP, [*map(os.fsencode, invocation.arguments[1:])], invocation.origin()]
        self._lines = _Lines()
        self._link: link.Link | None = None
        self._handshake: dict[str, bytes] = {}
        self._serial = 0
        self._offered: bytes | None = None
        self._attempts = 0
        self._taken: dict[int, bytes] = {}
        # Until when requests are failed without asking the daemon, and with what message.
        self._fail_fast = 0.0, ""
        # What the client is told if the daemon is late with its answer to the first line.
        self._late_answer: LateAnswer | None = None

    def answer_opening(self, flags: list[str]) -> None:
        opening = Opening(flags)
        while not opening.is_over:
            if line := self._lines.take():
                if (answer := opening.answer(line)) is None:
                    self._lines.put_back(line)
                    break
                write(1, answer)
            elif self._lines.ended or not link.transport.wait(None, 0, _OPENING_PAUSE_SECONDS)[1]:
                break
            else:
                self._lines.fill()
        self._handshake = opening.handshake
        if opening.deferred:
            self._lines.put_back(opening.deferred[0])
            self._late_answer = LateAnswer(opening.deferred[1])

    def connect(self) -> link.Link:
        for attempts_left in reversed(range(_ATTEMPTS)):
            connection = link.request(
                self._store, lite.encode([*self._open_frame, [*self._handshake.values()]])
            )
            if (payload := connection.receive_payload()) is not None or not attempts_left:
                break
            connection.close()
        try:
            connection.understand(payload)
        except CryoError:
            connection.close()
            raise
        self._link = connection
        return connection

    def run(self) -> None:
        """Until the input has ended and all is answered, or nobody is left to read the answers."""
        while True:
            try:
                if self._offered is None and (line := self._lines.take()):
                    self._serial, self._offered, self._attempts = self._serial + 1, line, 0
                    self._offer()
                elif not self._lines.ended or self._offered or self._taken:
                    self._wait()
                else:
                    return
            except Unresponsive as error:
                self._disconnect(error)
                if self._offered:
                    _fail(self._offered, str(error))
                self._offered = None
                self._fail_fast = time.monotonic() + _FAIL_FAST_SECONDS, str(error)

    def _wait(self) -> None:
        if self._link and self._link.has_unread:
            self._receive(self._link)
            return
        busy = self._offered or self._taken
        from_daemon, from_client = link.transport.wait(
            self._link.channel if self._link else None,
            None if self._offered or self._lines.ended else 0,
            1.0 if busy else None,
        )
        if from_daemon and self._link:
            self._receive(self._link)
        elif from_client:
            self._lines.fill()
        elif link.transport.is_unread(1):
            raise BrokenPipeError
        elif busy and self._link:
            self._link.check_daemon()

    def _offer(self) -> None:
        assert self._offered
        self._attempts += 1
        try:
            if time.monotonic() < self._fail_fast[0]:
                raise CryoError(self._fail_fast[1])
            if self._attempts > _ATTEMPTS:
                raise CryoError("The daemon keeps stopping. `cryo daemon run` shows why.")
            (self._link or self.connect()).send(lite.encode([lite.MCP_LINE, self._serial, self._offered]))
        except Unresponsive:
            raise
        except CryoError as error:
            _fail(self._offered, str(error))
            self._offered = None

    def _disconnect(self, error: CryoError) -> None:
        if self._link:
            self._link.close()
        self._link = None
        for line in self._taken.values():
            _fail(line, str(error))
        self._taken.clear()

    def _receive(self, connection: link.Link) -> None:
        try:
            tag, serial, data, *_ = connection.receive()
        except Unresponsive:
            raise
        except CryoError as error:
            self._disconnect(error)
            if self._offered:
                self._offer()
            return
        if tag == lite.MCP_TAKEN and self._offered:
            self._taken[serial] = self._offered
            if data:
                self._handshake[data] = self._offered
            self._offered = None
        elif tag == lite.MCP_REPLY:
            self._taken.pop(serial, None)
            if self._late_answer:
                self._late_answer.cancel()
                if serial == 1 and self._late_answer.is_written:
                    return
            if data:
                write(1, data + b"\n")


def _fail(line: bytes, message: str) -> None:
    """Answer a line with an error, if it is a request."""
    try:
        request = json.loads(line)
    except (ValueError, RecursionError):
        return
    if isinstance(request, dict) and "method" in request and request.get("id") is not None:
        _answer(request["id"], _INTERNAL_ERROR, message)


def _answer(id: object, code: int, message: str) -> None:
    error = {"code": code, "message": message}
    write(1, json.dumps({"jsonrpc": "2.0", "id": id, "error": error}).encode() + b"\n")
