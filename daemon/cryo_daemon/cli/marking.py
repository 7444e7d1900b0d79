"""What `star`, `tag`, `rename` and `note` share."""

from collections.abc import Sequence

from cryo_daemon.cli.invocation import Invocation
from cryo_protocol.archive import MarkChange
from cryo_protocol.sessions import Marks


def marks_of(cli: Invocation, id: str) -> Marks:
    return cli.reader().header(id).marks or Marks()


def change_marks(cli: Invocation, ids: Sequence[str], change: MarkChange) -> None:
    from cryo_daemon.vault.marks.api import set_marks

    set_marks(cli.vault(write=True), ids, change)
