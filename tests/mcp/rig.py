"""A plain JSON-RPC client of the shim."""

import json

from tests.conftest import Cryo


class Shim:
    def __init__(self, cryo, *flags, revision="2025-06-18", **how):
        self.process = cryo.popen(*flags, program="cryo-vault-mcp", **how)
        self._serial = 0
        if revision:
            self.greet(revision)

    def greet(self, revision):
        client = {"name": "test", "version": "1"}
        self.hello = self.ask("initialize", protocolVersion=revision, capabilities={}, clientInfo=client)
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        out, err = self.process.communicate(timeout=30)
        assert (self.process.returncode, out, err) == (0, b"", b"")

    def send(self, message):
        self.process.stdin.write(
            (message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n"
        )
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def request(self, method, **params):
        self._serial += 1
        self.send({"jsonrpc": "2.0", "id": self._serial, "method": method, "params": params})
        return self._serial

    def ask(self, method, **params):
        id = self.request(method, **params)
        reply = self.receive()
        assert reply["id"] == id
        return reply

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def blocks(self, tool, **arguments):
        result = self.call(tool, **arguments)["result"]
        assert not result.get("isError"), result
        return [block["text"] for block in result["content"]]

    def json(self, tool, **arguments):
        return json.loads(self.blocks(tool, **arguments)[0])

    def refusal(self, tool, **arguments):
        result = self.call(tool, **arguments)["result"]
        assert result["isError"], result
        return result["content"][0]["text"]


def shared_store(tmp_path_factory):
    """For a module's fixture: loading the SDK takes a daemon a second, so tests that can, share one."""
    cryo = Cryo(tmp_path_factory.mktemp("home"))
    cryo.env["HOME"] = str(cryo.home)
    yield cryo
    cryo.stop()
