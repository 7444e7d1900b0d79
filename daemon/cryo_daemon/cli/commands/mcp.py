from typing import Annotated, Any, Literal

import typer

from cryo_daemon.cli import commands
from cryo_daemon.cli.argparser.parsing import HelpWanted
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import as_text
from cryo_protocol.errors import BadInput


# The shim does the serving, so this only declares its flags. Each is a field of `mcp.toolbox.Access`.
def mcp(
    cli: Invocation,
    read_only: Annotated[bool, typer.Option("--read-only", help="Offer no tool that writes.")] = False,
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--sources",
            "--source",
            metavar="A,B",
            help="Show only these sources. Repeatable; * is a wildcard.",
        ),
    ] = None,
    tools: Annotated[
        Literal["archive", "memory", "all"],
        typer.Option(metavar="SET", case_sensitive=False, help="Which tools to offer."),
    ] = "archive",
    tier: Annotated[
        Literal["T0", "T1", "T2", "T3"],
        typer.Option(
            metavar="TIER",
            case_sensitive=False,
            help="How far this client's memories are trusted, from T0 (most) to T3.",
        ),
    ] = "T2",
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="Limit this client to one project's memories.")
    ] = None,
) -> None:
    """Serve the archive to an AI client over MCP.

    `cryo setup` configures your clients to run this, under its other name, cryo-vault-mcp. It speaks the
    Model Context Protocol on standard input and output. Secrets are masked, and private conversations are
    left out.

    Examples:
        claude mcp add --scope user cryo-vault -- cryo-vault-mcp
        cryo mcp --read-only --sources claude-code,codex
        cryo mcp --tools all --tier T1 --project kiln
    """
    cli.fail("Only the `cryo` and `cryo-vault-mcp` launchers can serve MCP.")


def parse_flags(arguments: list[str]) -> dict[str, Any]:
    """The flags that were given, by the names of the parameters above. Raises `BadInput`."""
    try:
        values = commands.load("mcp").make_context("mcp", [*map(as_text, arguments)]).params
    except HelpWanted:
        raise BadInput("Try 'cryo mcp --help'.") from None
    except typer.TyperException as misuse:
        raise BadInput(f"{misuse.format_message()}\nTry 'cryo mcp --help'.") from None
    if given := values.get("sources"):
        values["sources"] = [name.strip() for names in given for name in names.split(",") if name.strip()]
        if not values["sources"]:
            # An unset shell variable gives an empty value, which must not mean every source.
            raise BadInput("--sources names no source.")
    if (project := values.get("project")) is not None:
        values["project"] = project.strip()
        if not 0 < len(values["project"]) <= 200:
            raise BadInput("--project takes a name of 1 to 200 characters.")
    return {name: value for name, value in values.items() if value is not None}
