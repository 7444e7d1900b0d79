import contextlib
from typing import TYPE_CHECKING, Annotated

import typer

from cryo_daemon.cli.advice import explain_unknown_id, unknown_id
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Masked, Pager, as_text
from cryo_daemon.cli.output import DIM, Styled
from cryo_daemon.cli.render.steps import StepsBetween
from cryo_daemon.cli.render.transcript import Transcript
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.errors import BadInput, NotFound

if TYPE_CHECKING:
    from cryo_daemon.vault.core.addresses import Address
    from cryo_daemon.vault.core.reader import Reader


_LINES_WORTH_A_PAGER = 100


def show(
    cli: Invocation,
    address: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="A conversation's id, or its start. ID#7 is one message, and ID#3-7 a range."
        ),
    ],
    extra: Annotated[
        str | None, typer.Argument(metavar="K", help="With --code, print only code block K.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", "-a", help="Include hidden messages, tool calls and abandoned branches.")
    ] = False,
    numbers: Annotated[
        str | None, typer.Option("--range", metavar="N-M", help="Only these messages: 7, 3-7, 3- or -7.")
    ] = None,
    code: Annotated[bool, typer.Option("--code", help="Print the code blocks and nothing else.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Do not render Markdown or wrap lines.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the session as one line of JSON.")] = False,
    masked: Masked = False,
    pager: Pager = False,
) -> None:
    """Read a conversation, or part of one.

    Examples:
        cryo show 6f1c2a --pager
        cryo show 6f1c2a#12
        cryo show 6f1c2a#10-20 --all
        cryo show 6f1c2a#12 --code 2 > fix.py
    """
    from cryo_daemon.vault.core.addresses import Address, parse_range, resolve_address
    from cryo_daemon.vault.core.settings import BadSettings

    ends = None if numbers is None else parse_range(numbers)
    if numbers is not None and ends is None:
        cli.fail(f"Invalid value for '--range': {numbers!r} is not like 7, 3-7, 3- or -7.")
    block = None if extra is None else _block_number(cli, extra, code=code)
    if block and not code:
        cli.fail(f"Got an extra argument. For message {block}, write {address}#{block}.")
    reader = cli.reader(masked=masked)
    try:
        wanted = resolve_address(reader, as_text(address))
    except BadSettings:
        raise
    except (NotFound, BadInput) as unknown:
        if code:  # The message must not end up in a file or the clipboard.
            raise
        # Scripts written for Cryo Vault 0.2 expect exit 0, also where an id happens to begin several others.
        out = cli.err if as_json else cli.out
        if isinstance(unknown, NotFound) or not out.is_terminal:
            out.line(unknown_id(address, out))
        if isinstance(unknown, BadInput):
            cli.err.line(str(unknown), hang=2)
        else:
            explain_unknown_id(cli, as_text(address))
        return
    if ends:
        wanted = Address(wanted.id, *ends)
    if code:
        _write_code(cli, reader, wanted, block, everything=everything, as_json=as_json)
        return
    _write(cli, reader, wanted, everything=everything, raw=raw, as_json=as_json)


def _block_number(cli: Invocation, text: str, *, code: bool) -> int:
    number = 0
    with contextlib.suppress(ValueError):
        number = int(text)
    if number < 1:
        cli.fail(
            "Invalid value for 'K': it must be a whole number, at least 1."
            if code
            else "Got an extra argument. Give one id. To look for words, use `cryo search`."
        )
    return number


def _write_code(
    cli: Invocation,
    reader: "Reader",
    wanted: "Address",
    block: int | None,
    *,
    everything: bool,
    as_json: bool,
) -> None:
    from cryo_daemon.vault.query.api import code_blocks

    found = code_blocks(reader, wanted, hidden=everything)
    if not found:
        raise NotFound("There is no code block there.")
    if block and block > len(found):
        raise NotFound(f"There is no code block {block}: it has {len(found)}.")
    for position, one in enumerate(found[block - 1 : block] if block else found):
        if as_json:
            cli.out.json(one)
        else:
            cli.out.write("\n" if position else "", one.code.removesuffix("\n"), "\n")
    if len(found) > 1 and not block and not as_json:
        cli.err.hint(f"These are {len(found)} blocks. For only the first: --code 1.")


def _write(
    cli: Invocation, reader: "Reader", wanted: "Address", *, everything: bool, raw: bool, as_json: bool
) -> None:
    name, first, last = wanted
    is_part = cli.out.is_terminal and not as_json and (first, last) != (None, None)
    total = len(reader.numbers(name, hidden=everything, branches=everything)) if is_part else 0
    # An address from a search may be that of a hidden message, and whoever names one message wants it.
    everything |= wanted.number is not None
    if as_json:
        cli.out.json(reader.session(name, hidden=everything, branches=everything, first=first, last=last))
        return
    count = len(reader.numbers(name, hidden=everything, branches=everything, first=first, last=last))
    transcript = Transcript(cli, reader.header(name), tools=everything, raw=raw)
    transcript.write_heading(count, total)
    steps = StepsBetween(reader, name, first, last) if cli.out.is_terminal and not everything else None
    for message in reader.messages(name, hidden=everything, branches=everything, first=first, last=last):
        transcript.write_steps(steps.before(message.number) if steps else ())
        transcript.write_message(message, steps.at(message.number) if steps else ())
    transcript.write_steps(steps.before(None) if steps else ())
    if not cli.out.is_terminal:
        return
    left_out = len(reader.numbers(name, hidden=True, branches=True, first=first, last=last)) - count
    deleted = reader.deleted_count(name, first, last)
    if left_out:
        cli.out.line(Styled(f"{counted(left_out, 'message')} hidden or on other branches: add --all.", DIM))
    elif not count and not deleted and (every := reader.numbers(name, hidden=True, branches=True)):
        cli.out.line(Styled(f"Its messages are numbered from {min(every)} to {max(every)}.", DIM))
    if deleted:
        advice = f"`cryo undelete {one_line(name)}` lists those that can come back."
        cli.out.line(Styled(f"{counted(deleted, 'message')} deleted. {advice}", DIM))
    if cli.out.lines_shown > _LINES_WORTH_A_PAGER and not cli.surroundings.in_pager:
        cli.out.hint("To read it from the top, a screen at a time: add --pager.")
