"""`cryo recall`, which keeps the contract of resonant-archive's command. See docs/reference/commands.md."""

from typing import Annotated, Literal

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import as_text
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput, Cancelled, CryoError, NotFound

Action = Literal["search", "around", "overview", "associate", "drill", "stats"]
_USAGE, _DB = 2, 1


def _names(flag: str, help: str) -> object:
    return typer.Option(flag, metavar="A,B", help=help)


def _count(help: str) -> object:
    return typer.Option(metavar="N", min=0, help=help)


def recall(
    cli: Invocation,
    action: Annotated[Action, typer.Argument(metavar="ACTION", case_sensitive=False, help="What to ask.")],
    words: Annotated[
        list[str] | None, typer.Argument(metavar="TEXT", help="The query, a message's id or a memory's key.")
    ] = None,
    sources: Annotated[list[str] | None, _names("--source", "Only these sources.")] = None,
    speakers: Annotated[
        list[str] | None, _names("--speaker", "Only these of user, agent, assistant, peer, system, tool.")
    ] = None,
    contexts: Annotated[list[str] | None, _names("--context", "Only these projects.")] = None,
    since: Annotated[
        str | None, typer.Option("--from", metavar="DAY", help="From this day on, in local time.")
    ] = None,
    until: Annotated[
        str | None, typer.Option("--to", metavar="DAY", help="Up to and including this day.")
    ] = None,
    limit: Annotated[int, _count("For search: how many hits, at most 40.")] = 10,
    mode: Annotated[
        Literal["hybrid", "fts", "vector", "anchor"],
        typer.Option("--mode", metavar="MODE", case_sensitive=False, help="How to match."),
    ] = "hybrid",
    hidden: Annotated[bool, typer.Option("--hidden", help="Include tool calls and summaries.")] = False,
    recent: Annotated[bool, typer.Option("--recent", help="Include a live session's last hours.")] = False,
    before: Annotated[int, _count("For around: how many messages before, at most 30.")] = 4,
    after: Annotated[int, _count("For around: how many messages after, at most 30.")] = 4,
    k: Annotated[
        int, typer.Option("--k", metavar="N", min=0, help="For associate: how many hits, at most 20.")
    ] = 8,
    memories_only: Annotated[
        bool, typer.Option("--memories-only", help="For overview: list only memories.")
    ] = False,
    no_memories: Annotated[
        bool, typer.Option("--no-memories", help="For overview: leave out memories.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, with ok, action, text and data.")
    ] = False,
) -> None:
    """Answer queries from tools written for another chat archive.

    resonant-archive is a separate program that also archives chats. This command takes the same arguments as
    its recall command, and answers in the same form. That lets chronicle, a memory add-on for Claude Code,
    use Cryo Vault in its place. Secrets are masked, and replies are cut at about 6,000 characters.

    If you use neither, you want `cryo search`.

    Examples:
        cryo recall --json search --source chronicle -- retry logic
        cryo recall around 6f1c2a#12 --before 2
        cryo recall overview --from 2025-03-01 --to 2025-03-14
    """
    from cryo_daemon.cli.commands.recall.replies import Answers
    from cryo_daemon.vault.core.settings import BadSettings
    from cryo_daemon.vault.recall_compat.api import MessageFilter

    text = as_text(" ".join(words or ()))
    try:
        if text.strip() == "" and action not in ("overview", "stats"):
            raise BadInput(f"{action} needs {'a query' if action == 'search' else 'an id'}.")
        if memories_only and no_memories:
            raise BadInput("--memories-only and --no-memories exclude each other.")
        filters = Filters(sources=_split(sources), projects=_split(contexts))
        chosen = MessageFilter(filters, tuple(map(str.lower, _split(speakers))), hidden, recent)
        answers = Answers(cli, chosen, since, until)
        lines, data = {
            "search": lambda: answers.search(text, mode, min(max(limit, 1), 40)),
            "around": lambda: answers.around(text, min(before, 30), min(after, 30)),
            "overview": lambda: answers.overview(
                "only" if memories_only else "none" if no_memories else "include"
            ),
            "associate": lambda: answers.associate(text, min(max(k, 1), 20)),
            "drill": lambda: answers.drill(text),
            "stats": answers.stats,
        }[action]()
    except Cancelled:
        raise
    except CryoError as failure:
        is_misuse = isinstance(failure, BadInput | NotFound) and not isinstance(failure, BadSettings)
        _fail(cli, str(failure), _USAGE if is_misuse else _DB, as_json)
        return
    if as_json:
        cli.out.json({"ok": True, "action": action, "text": "\n".join(lines), "data": data})
    else:
        cli.out.write(*(f"{line}\n" for line in lines))


def on_misuse(cli: Invocation, arguments: list[str], message: str) -> None:
    """The contract wants JSON even for arguments that cannot be parsed."""
    if "--json" in arguments[: arguments.index("--") if "--" in arguments else None]:
        _fail(cli, message, _USAGE, as_json=True)


def _fail(cli: Invocation, message: str, code: int, as_json: bool) -> None:
    if as_json:
        cli.out.json({"ok": False, "error": as_text(message), "kind": "usage" if code == _USAGE else "db"})
    else:
        cli.error(message)
    cli.exit_code = code


def _split(values: list[str] | None) -> tuple[str, ...]:
    return tuple(filter(None, (as_text(name).strip() for value in values or () for name in value.split(","))))
