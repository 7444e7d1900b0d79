"""What `cryo setup` would do on this machine. Making the plan changes nothing."""

from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from cryo_daemon.machine import clients, paths, plugin, rules, service, skills, transcripts, uninstall
from cryo_daemon.machine.change_log import Change, ChangeLog
from cryo_daemon.machine.plan import Plan
from cryo_daemon.machine.registration import Registration
from cryo_protocol.address import choose_store, locate_store
from cryo_protocol.errors import BadInput


class SetupOptions(NamedTuple):
    # If this is empty, every client that is found is set up.
    client_names: Collection[str] = ()
    watch: bool = True
    service: bool = True
    skills: bool = False
    # The flags that choose the server's tools. None keeps those that an entry already has.
    tools: list[str] | None = None
    plugin: bool = False


class Offers(NamedTuple):
    """The extras that `cryo setup` can offer because they are not set up yet."""

    memory: bool
    plugin: bool


def chosen_clients(names: Collection[str]) -> list[clients.AiClient]:
    """Those named, or with no names, those that are installed here."""
    known = {client.name: client for client in clients.known()}
    if unknown := [name for name in names if name.lower() not in known]:
        raise BadInput(f"There is no client {unknown[0]!r}. The clients are {', '.join(known)}.")
    named = [known[name] for name in dict.fromkeys(map(str.lower, names))]
    return named or [client for client in known.values() if client.is_present or client.is_on_path]


def offers(store: Path, client_names: Collection[str]) -> Offers:
    chosen, flags = chosen_clients(client_names), []
    for client in chosen:
        with suppress(BadInput):  # The plan reports a file that cannot be read.
            flags += clients.command_of(Registration.of(client).entry or {})
    has_claude_code = any(client.name == "claude-code" for client in chosen)
    lacks_memory = bool(chosen) and _without_tools(flags) == flags
    return Offers(lacks_memory, has_claude_code and not plugin.folder().exists())


def plan(store: Path, options: SetupOptions) -> Plan:
    steps, change_log = Plan(), ChangeLog(by_setup=True)
    chosen = chosen_clients(options.client_names)
    if options.plugin:  # It needs the server.
        chosen = chosen_clients([*(client.name for client in chosen), "claude-code"])
    names = [client.name for client in chosen]
    if not chosen:
        steps.notes.append("No AI client was found. --client NAME sets one up all the same.")
    for client in chosen:
        with steps.trying(client.title):
            _plan_client(steps, client, options, store, change_log)
    archived = transcripts.archived(store)
    if options.plugin or ("claude-code" in names and transcripts.has_plugin(store)):
        with steps.trying("The Claude Code plug-in"):
            _plan_plugin(steps, store, change_log)
            archived.add("claude-code")
    if options.watch:
        archived |= transcripts.plan_watches(steps, store, names, change_log, only=bool(options.client_names))
    plan_refreshing(steps, archived, store, change_log, skills.folders(names) if options.skills else ())
    if options.service:
        _plan_service(steps, store, change_log)
    return steps


def plan_undo(store: Path, client_names: Collection[str]) -> Plan:
    """If clients are named, only the changes to their own files are undone."""
    chosen = chosen_clients(client_names)
    files, names = {str(client.file) for client in chosen}, {client.name for client in chosen}

    def is_chosen(change: Change) -> bool:
        is_plugin = change.kind in ("plugin", "statusline")
        is_named = not client_names or change.target in files or (is_plugin and "claude-code" in names)
        return change.by_setup and change.store == str(store) and is_named

    steps = uninstall.plan_uninstall(ChangeLog(), is_chosen)
    if steps.steps and rules.installed(store, ChangeLog()):
        steps.add("Bring the auto-capture rules up to date", _refresh_rules, store)
    return steps


def _refresh_rules(store: Path) -> None:
    steps = Plan()
    for target in rules.installed(store, ChangeLog()):
        rules.plan_writing(steps, target, transcripts.archived(store), store, ChangeLog())
    for step in steps.steps:
        step.action()


def plan_refreshing(
    steps: Plan,
    archived: Collection[str],
    store: Path,
    change_log: ChangeLog,
    skill_folders: Collection[Path] = (),
) -> None:
    """Bring the rules and skills that are there up to date."""
    for target in rules.installed(store, change_log):
        rules.plan_writing(steps, target, archived, store, ChangeLog())
    copied = [
        Path(change.target).parents[1] for change in change_log.changes("skill") if change.store == str(store)
    ]
    for folder in dict.fromkeys([*skill_folders, *copied]):
        skills.plan_copies(steps, folder, store, ChangeLog(by_setup=True))


def server_command(store: Path, flags: list[str]) -> list[str]:
    # Even the default store is named: a client may inherit another CRYO_DB_PATH from its shell.
    return [*paths.command("cryo-vault-mcp"), "--db", str(store), *flags]


def flags_of(command: list[str]) -> list[str]:
    """The flags of our server command, except `--db`. The user may have added some, which must stay."""
    # Without a launcher, the command starts with the four words `python -P -c CODE`.
    has_launcher = command[1:2] != ["-P"]
    if "--db" not in command:
        return command[1:] if has_launcher else []
    at = command.index("--db")
    return command[1 if has_launcher else 4 : at] + command[at + 2 :]


def store_of(entry: dict[str, Any]) -> Path:
    command, environment = clients.command_of(entry), entry.get("env") or entry.get("environment")
    named = [following for word, following in pairwise(command) if word == "--db"]
    named += [word.removeprefix("--db=") for word in command if word.startswith("--db=")]
    given = named[-1] if named else isinstance(environment, dict) and environment.get("CRYO_DB_PATH")
    return Path(locate_store(choose_store(str(given or "~/.cryo"))))


def register(client: clients.AiClient, command: list[str], store: Path, change_log: ChangeLog) -> None:
    Registration.of(client).write(client.entry(command), store, change_log)


def _plan_client(
    steps: Plan, client: clients.AiClient, options: SetupOptions, store: Path, change_log: ChangeLog
) -> None:
    found, where = Registration.of(client), paths.short(client.file)
    if found.entry is not None and not change_log.find("client", client.file):
        steps.notes.append(f"{client.title} has your own cryo-vault entry in {where}, which stays.")
        return
    before = clients.command_of(found.entry or {})
    flags = flags_of(before)
    command = server_command(store, flags if options.tools is None else _without_tools(flags) + options.tools)
    if command == before:
        steps.notes.append(f"{client.title} is connected.")
        return
    found.edited(client.entry(command))  # This raises now if the edit would fail.
    verb = "Update the MCP server of" if before else "Add the MCP server to"
    memory = ", with the memory tools" if options.tools else ""
    steps.add(f"{verb} {client.title}{memory}, in {where}", register, client, command, store, change_log)


def _without_tools(flags: list[str]) -> list[str]:
    ours = ("--tools", "--tier")
    pairs = pairwise(["", *flags])
    return [word for before, word in pairs if before not in ours and word.partition("=")[0] not in ours]


def _plan_plugin(steps: Plan, store: Path, change_log: ChangeLog) -> None:
    status = plugin.status(store)
    if status.plugin == status.status_line == "current":
        steps.notes.append("Claude Code has the plug-in.")
        return
    verb = "Install" if status.plugin == "absent" else "Update"
    where = f"{paths.short(plugin.folder())}, and its meter in {paths.short(plugin.settings_path())}"
    steps.add(f"{verb} the Claude Code plug-in in {where}", plugin.install, store, change_log)


def _plan_service(steps: Plan, store: Path, change_log: ChangeLog) -> None:
    manager = service.manager(store)
    if service.is_current(store):
        steps.notes.append("The daemon starts at login.")
    elif obstacle := manager.obstacle():
        steps.notes.append(f"No service can be installed: {obstacle}")
    else:
        words = f"Start the daemon at login, with the {manager.description} {paths.short(manager.file)}"
        steps.add(words, service.install_and_wait, store, change_log)
