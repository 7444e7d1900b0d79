"""Writing a file that the caller named. It appears whole or not at all, and only its owner can read it."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from cryo_daemon.cli.caller_paths import names_a_stream
from cryo_daemon.text.os_errors import reason
from cryo_protocol.errors import BadInput


@contextlib.contextmanager
def replacing(path: Path, store: Path) -> Iterator[Callable[[bytes], object]]:
    target = Path(os.path.realpath(path))
    if names_a_stream(path) or (os.path.exists(target) and not os.path.isfile(target)):
        raise BadInput(f"Cannot write {path}: it is not a plain file.")
    if target.is_relative_to(store):
        raise BadInput(f"Cannot write {path}: it is inside the store.")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise BadInput(f"Cannot write {path}: it is read-only.")
    temp = None
    try:
        descriptor, temp = tempfile.mkstemp(dir=target.parent, prefix=".cryo-", suffix=".part")
        with open(descriptor, "wb") as file:
            yield file.write
            file.flush()
            os.fsync(descriptor)
        os.replace(temp, target)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {reason(error)}") from None
    finally:
        if temp:
            Path(temp).unlink(missing_ok=True)
