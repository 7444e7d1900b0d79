from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.marking import change_marks, marks_of
from cryo_daemon.cli.named_ids import named_ids
from cryo_daemon.cli.options import OptionalId, as_text
from cryo_protocol.archive import MarkChange


def tag(
    cli: Invocation,
    id: OptionalId = None,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="TAG", help="Tags to add. Each is one word.")
    ] = None,
    off: Annotated[bool, typer.Option("--off", help="Remove these tags.")] = False,
) -> None:
    """Tag a conversation, or list tags.

    With no TAG it lists the conversation's tags. With no ID it lists every tag, and how often it is used.

    Examples:
        cryo tag 6f1c2a pottery to-read
        cryo tag 6f1c2a to-read --off
        cryo last --tag pottery
    """
    from cryo_daemon.vault.marks.api import tags_in_use

    if off and not names:
        cli.fail("Name the conversation, and the tags to take away.")
    if id is None:
        counts = tags_in_use(cli.reader())
        cli.out.lines(
            [f"{count:>7}  {name}" for name, count in counts.items()] or ["No conversation has a tag."]
        )
        return
    [chosen] = named_ids(cli, [id])
    if not names:
        cli.out.lines(tags := marks_of(cli, chosen).tags)
        if not tags:
            cli.out.hint("It has no tags.")
        return
    given = tuple(one for name in names for one in as_text(name).strip(",").split(","))
    change_marks(cli, [chosen], MarkChange(remove_tags=given) if off else MarkChange(add_tags=given))
    cli.out.line(f"Its tags: {', '.join(marks_of(cli, chosen).tags) or 'none'}")
