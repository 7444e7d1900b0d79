"""What `verify` and `repair` found, as lines."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cryo_daemon.cli.render.formatting import plain_title
from cryo_daemon.store import files
from cryo_daemon.store.records import id_of
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line

if TYPE_CHECKING:
    from cryo_daemon.vault.admin.api import VerifyReport


def findings(report: "VerifyReport", lost: str, *, explained: bool) -> Iterator[str]:
    """`lost` introduces each conversation with unreadable text. `explained` adds a line for a person."""
    faults = [f"{name}: {fault}" for name, faults in report.faults.items() for fault in faults]
    yield from (f"Damaged: {finding}" for finding in dict.fromkeys([*faults, *map(str, report.losses)]))
    names = [*report.faults, *(loss.file for loss in report.losses)]
    if explained and any(name.endswith(f".{files.ORIGINALS}") for name in names):
        yield f"Files that end in .{files.ORIGINALS} hold originals and attachments, and no messages."
    if explained and report.lacks_segment:
        yield "Whole conversations may be gone with a missing file. They cannot be named here."
    for damaged in report.damaged:
        extent = f"{damaged.lost_messages} of {counted(damaged.messages, 'message')}"
        yield f"{lost}: [{one_line(id_of(damaged.key))}] {plain_title(damaged.title)} ({extent})"
    for key in report.damaged_originals:
        yield f"{lost}: [{one_line(id_of(key))}] (some of its original or attachments, and no message)"
