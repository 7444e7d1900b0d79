"""What `cryo hook` and `cryo statusline` share. Their shim turns a failure into a line in a log."""

import json
import os
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_protocol.errors import BadInput

if TYPE_CHECKING:
    from cryo_daemon.vault.claude_hooks.api import Hook

# The shim has read standard input already, and passes it on here.
Input = Annotated[str, typer.Option("--input", hidden=True)]


def hook_call(cli: Invocation, event: str, given: str, part: int = 1, parts: int = 1) -> "Hook":
    from cryo_daemon.vault.claude_hooks.api import Hook, HookPayload

    try:
        # Not msgspec's parser, which refuses the lone surrogates that JavaScript leaves where it cuts a text.
        payload = msgspec.convert(json.loads(os.fsencode(given)), HookPayload)
    except UnicodeError:
        raise BadInput("The payload is not Unicode text.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BadInput(f"The payload is not the JSON that Claude Code sends: {error}") from None
    # Not `cli.vault`, which would print the daemon's one-time notices where nobody reads them.
    return Hook(cli.caller.vault(write=True), event, payload, part, parts)
