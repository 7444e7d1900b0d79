"""Help pages, made from the commands' docstrings and parameters.

Typer's own page shows Python types (`QUERY <list[str]>`), omits the choices of an option that has a metavar,
and has colour only when it prints to the process's own terminal.
"""

import textwrap

from typer.core import TyperArgument, TyperOption

from cryo_daemon.cli import commands
from cryo_daemon.cli.argparser.parsing import Command, Group, Parameter
from cryo_daemon.cli.output import BOLD, CYAN, Output, Styled

Row = tuple[str, str]

_ABOUT = """One private archive of your AI conversations.

To see a command's options and examples, run `cryo help COMMAND`.

Examples:
    cryo add ~/Downloads/chatgpt-export.zip
    cryo search nginx
    cryo help search"""
_FIRST_STEPS = [
    ("cryo setup", "Connect your AI clients, and archive their chats."),
    ("cryo add PATH", "Archive an export, or a folder of transcripts."),
    ("cryo search WORDS", "Find conversations."),
    ("cryo show ID", "Read a conversation."),
    ("cryo last", "List the latest conversations."),
    ("cryo ui", "Open the archive in your browser."),
    ("cryo help", "List every command."),
]
_STORE = ("    --db DIR", "The store's folder. Default: $CRYO_DB_PATH, or ~/.cryo.")
_HELP = ("-h, --help", "Show this help.")
_VERSION = ("-V, --version", "Show the version.")
_MAX_PAGE_WIDTH = 100
_MAX_TERM_WIDTH = 24
_MIN_DESCRIPTION_WIDTH = 36


def write_welcome(out: Output) -> None:
    """For a bare `cryo` on a terminal, where the whole page would scroll away."""
    out.line(_ABOUT.partition("\n")[0], "\n")
    indent = max(len(usage) for usage, _ in _FIRST_STEPS) + 4
    for usage, description in _FIRST_STEPS:
        out.line("  ", Styled(usage.ljust(indent - 2), CYAN), description, hang=indent)


def write_help(out: Output, path: list[str], command: Command | Group) -> None:
    """The page for `cryo PATH`."""
    about, _, examples = ((command.help or "") if path else _ABOUT).partition("Examples:\n")
    usage, tables = _usage_and_tables(path, command)
    width = min(out.width, _MAX_PAGE_WIDTH) - 1
    for paragraph in about.strip().split("\n\n"):
        out.line(paragraph if paragraph.startswith(" ") else _fill(paragraph, width), "\n")
    out.line(Styled("Usage:", BOLD), " ", " ".join(["cryo", *path, *usage]))
    # On a narrow page, a long term has its description below it.
    widest_term = min(_MAX_TERM_WIDTH, width - _MIN_DESCRIPTION_WIDTH - 4)
    terms = [term for rows in tables.values() for term, _ in rows if len(term) <= widest_term]
    indent = " " * (max([4, *map(len, terms)]) + 4)
    for heading, rows in tables.items():
        if rows:
            out.line("\n", Styled(f"{heading}:", BOLD))
        for term, description in rows:
            text = _fill(description, width, indent)
            out.write("  ", Styled(term, CYAN), text[len(term) + 2 :] if term in terms else f"\n{text}", "\n")
    if examples:
        out.line("\n", Styled("Examples:", BOLD))
        out.write(textwrap.indent(textwrap.dedent(examples), "  "), "\n")


def _usage_and_tables(path: list[str], command: Command | Group) -> tuple[list[str], dict[str, list[Row]]]:
    if isinstance(command, Command):
        shown = [parameter for parameter in command.parameters if not parameter.hidden]
        arguments = [parameter for parameter in shown if isinstance(parameter, TyperArgument)]
        options = [parameter for parameter in shown if isinstance(parameter, TyperOption)]
        return ["[OPTIONS]", *map(_argument_usage, arguments)], {
            "Arguments": [(_metavar(one), _description(command, one)) for one in arguments if one.help],
            "Options": [*((_option_term(one), _description(command, one)) for one in options), _STORE, _HELP],
        }
    if path:
        verbs = [(name, _summary(verb.help)) for name, verb in command.commands.items()]
        return ["COMMAND ..."], {"Commands": verbs, "Options": [_STORE, _HELP]}
    tables = {
        heading: [(name, _summary(commands.load(name).help)) for name in names.split()]
        for heading, names in commands.SECTIONS.items()
    }
    return ["[OPTIONS] COMMAND ..."], {**tables, "Options": [_STORE, _HELP, _VERSION]}


def _fill(text: str, width: int, indent: str = "") -> str:
    return textwrap.fill(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)


def _summary(docstring: str | None) -> str:
    return (docstring or "").partition("\n")[0]


def _metavar(parameter: Parameter) -> str:
    return parameter.metavar or parameter.name.upper()


def _argument_usage(argument: TyperArgument) -> str:
    name = _metavar(argument)
    return (name if argument.required else f"[{name}]") + ("" if argument.nargs == 1 else "...")


def _option_term(option: TyperOption) -> str:
    flags = ", ".join([*sorted(option.opts, key=lambda flag: flag.startswith("--")), *option.secondary_opts])
    aligned = f"    {flags}" if flags.startswith("--") else flags
    return aligned if option.is_flag else f"{aligned} {_metavar(option)}"


def _description(command: Command, parameter: Parameter) -> str:
    sentences = [parameter.help or ""]
    if parameter.required and isinstance(parameter, TyperOption):
        sentences.append("Required.")
    if choices := command.choices(parameter):
        sentences.append(f"One of: {', '.join(choices)}.")
    if parameter.default and parameter.default is not True:
        sentences.append(f"Default: {getattr(parameter.default, 'value', parameter.default)}.")
    return " ".join(sentences).strip()
