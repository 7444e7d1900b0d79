from typing import Annotated

import typer

from cryo_daemon.cli.hooks import Input, hook_call
from cryo_daemon.cli.invocation import Invocation


def hook(
    cli: Invocation,
    event: Annotated[str, typer.Argument(metavar="EVENT", help="The event, as Claude Code names it.")],
    part: Annotated[
        int, typer.Option(min=1, help="Which part of the context to restore after a compaction.")
    ] = 1,
    of: Annotated[int, typer.Option(min=1, max=32, help="How many parts that context is split into.")] = 1,
    given: Input = "",
) -> None:
    """Answer one of Claude Code's hooks.

    The plug-in from `cryo setup --plugin` runs this, with the hook's JSON on standard input. The exit code is
    always 0, so use `cryo doctor` to see failures.

    Examples:
        cryo hook Stop < payload.json
        cryo hook SessionStart --part 2 --of 6 < payload.json
    """
    from cryo_daemon.vault.claude_hooks.api import EVENTS

    if event not in EVENTS:
        cli.fail(f"No such event. There are {', '.join(EVENTS)}.")
    if part > of:
        cli.fail("--part is more than --of.")
    call = hook_call(cli, event, given, part, of)
    answer = call.answer()
    if "." in event:
        cli.out.json(answer)
    elif answer.instructions:
        cli.out.write(answer.instructions, "\n")
    elif answer.context:
        output = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": answer.context}}
        cli.out.json({**output, "systemMessage": answer.text} if answer.text else output)
    for problem in call.problems:
        cli.error(problem)
