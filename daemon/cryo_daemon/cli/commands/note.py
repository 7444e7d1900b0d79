from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.marking import change_marks, marks_of
from cryo_daemon.cli.named_ids import named_ids
from cryo_daemon.cli.options import OptionalId, as_text
from cryo_daemon.cli.render.formatting import listing_line
from cryo_protocol.archive import MarkChange


def note(
    cli: Invocation,
    id: OptionalId = None,
    words: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="The note.")] = None,
    append: Annotated[bool, typer.Option("--append", "-a", help="Add a line to the note.")] = False,
    off: Annotated[bool, typer.Option("--off", help="Remove the note.")] = False,
) -> None:
    """Write a note on a conversation, or read notes.

    Each conversation can have one note, and searches look in it. Without TEXT, this prints the note. Without
    an ID, it prints every note.

    Examples:
        cryo note 6f1c2a "The second recipe worked."
        cryo note 6f1c2a --append "It crazed after a week."
        cryo note 6f1c2a --off
    """
    text = as_text(" ".join(words or ())).strip()
    if off and (id is None or words or append):
        cli.fail("--off takes an ID and nothing else.")
    if (words or append) and not text:
        cli.fail("Give the note's text. To remove a note, use --off.")
    if id is None:
        _write_every_note(cli)
        return
    [chosen] = named_ids(cli, [id])
    before = marks_of(cli, chosen).note
    if text or off:
        change_marks(cli, [chosen], MarkChange(add_to_note=text) if append else MarkChange(note=text))
        if before and before != text and not append:  # This is the last chance to copy it.
            cli.out.write(f"{'Removed' if off else 'Replaced'} this note:\n{before}\n")
        else:
            cli.out.line("It has no note." if off else "Noted.")
    elif before:
        cli.out.write(before, "\n")
    else:
        cli.out.hint("It has no note.")


def _write_every_note(cli: Invocation) -> None:
    from cryo_daemon.vault.marks.api import marked_sessions

    notes = [(one, one.marks.note) for one in marked_sessions(cli.reader()) if one.marks and one.marks.note]
    for summary, text in notes:
        cli.out.line(listing_line(summary))
        cli.out.lines(f"  {line}" for line in text.splitlines())
    if not notes:
        cli.out.line("No conversation has a note.")
