"""What `verify` and `repair` found, as lines."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cryo_daemon.cli.render.formatting import plain_title
from cryo_daemon.store.records import id_of
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line

if TYPE_CHECKING:
    from cryo_daemon.vault.admin.api import VerifyReport


def findings(report: "VerifyReport", lost: str) -> Iterator[str]:
    """`lost` introduces each conversation with text that cannot be read."""
    faults = [f"{name}: {fault}" for name, faults in report.faults.items() for fault in faults]
    yield from (f"Damaged: {finding}" for finding in dict.fromkeys([*faults, *map(str, report.losses)]))
    for damaged in report.damaged:
        extent = f"{damaged.lost_messages} of {counted(damaged.messages, 'message')}"
        yield f"{lost}: [{one_line(id_of(damaged.key))}] {plain_title(damaged.title)} ({extent})"
    for key in report.damaged_originals:
        yield f"{lost}: [{one_line(id_of(key))}] (some of its original or attachments, and no message)"
