"""Checks of watched folders, AI clients, the plug-in, rules and skills."""

import os
import shlex
import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cryo_daemon.machine import clients as known_clients
from cryo_daemon.machine import paths, plugin, service, setup, transcripts
from cryo_daemon.machine.change_log import ChangeLog
from cryo_daemon.machine.doctor import program
from cryo_daemon.machine.doctor.findings import Finding, note, ok, problem
from cryo_daemon.machine.plan import Plan
from cryo_daemon.machine.registration import Registration
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.watch import watches as watched
from cryo_protocol import hook_log
from cryo_protocol.errors import BadInput, Refused


def watches(store: Path) -> Iterator[Finding]:
    folders = watched.watches(Settings(store))
    unreadable = set()
    for folder, watch in folders.items():
        if cause := watched.folder_problem(folder, watch):
            unreadable.add(folder)
            quoted = f'"{folder}"' if paths.system() == "win32" else shlex.quote(str(folder))
            fix = f"Bring it back, or: cryo watch remove {quoted}"
            yield problem(f"Cannot watch {paths.short(folder)}: {cause}.", fix)
        else:
            yield ok(paths.short(folder))
    status = program.running(store)
    reported = status.services.get("watches", {}).get("folders") if status else None
    for facts in reported if isinstance(reported, list) else ():
        if facts["problem"] and Path(facts["folder"]) not in unreadable:
            message = f"{paths.short(facts['folder'])}: {facts['problem']}"
            yield problem(message, "Mend that; it resumes by itself.")
        if failed := facts.get("failed"):
            yield note(f"A file could not be read: {failed[0]}", "`cryo watch list` shows all such files.")
    if not folders:
        yield ok("None; `cryo setup` and `cryo watch add` make them")
    elif not service.is_installed(store):
        yield note("After a reboot, nothing is watched until the next command.", "cryo daemon install")


def clients(store: Path) -> Iterator[Finding]:
    present = [client for client in known_clients.known() if client.is_present]
    if not present:
        yield ok("None found")
    for client in present:
        try:
            yield _client(client, store)
        except (BadInput, Refused) as error:
            yield note(f"{client.title}: {error}", "Mend the file, then run `cryo setup`.")


def _client(client: known_clients.AiClient, store: Path) -> Finding:
    found, where = Registration.of(client), paths.short(client.file)
    if (entry := found.entry) is None:
        found.edited(client.entry(setup.server_command(store, [])))  # Raises what would stop setup.
        return note(f"{client.title} is not connected.", "cryo setup")
    command = known_clients.command_of(entry)
    if command and not _can_start(command[0]):
        message = f"{client.title} cannot start {command[0]}."
        if not (change := ChangeLog().find("client", client.file)):
            return problem(message, f"In {where}, set the command to {paths.launcher('cryo-vault-mcp')}")
        server = setup.server_command(Path(change.store), setup.flags_of(command))
        register = partial(setup.register, client, server, Path(change.store), ChangeLog())
        return problem(message, "cryo setup", register)
    if command and (served := setup.store_of(entry)) != store:
        message = f"{client.title} uses another store: {paths.short(served)}"
        return note(message, f"If that is a mistake, edit {where}")
    return ok(f"{client.title} is connected")


def _can_start(name: str) -> bool:
    if "${" in name:  # The client expands this variable, so we cannot check it.
        return True
    found = shutil.which(os.path.expanduser(name))
    return found is not None and paths.can_start(Path(found))


def claude_plugin(store: Path) -> Iterator[Finding]:
    try:
        status, change = plugin.status(store), ChangeLog().find("plugin", plugin.folder())
    except BadInput as error:
        yield note(str(error), "Mend the file.")
        return
    if status.plugin == "absent":
        pass  # Hooks that were wired by hand can fail too.
    elif change and change.store != str(store):
        yield note(f"It serves another store: {paths.short(change.store)}", "To move it: cryo setup --plugin")
    elif "stale" in (status.plugin, status.status_line):
        renew = partial(plugin.install, store, ChangeLog(by_setup=True))
        yield problem("It is of another version or installation.", "cryo setup --plugin", renew)
    elif status.status_line == "absent":
        message = "Without its meter in the status line, it cannot warn of a full context."
        yield note(message, "cryo setup --plugin")
    else:
        yield ok(paths.short(plugin.folder()))
    for moment, failure in status.failures:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
        fix = "Mend the cause. `cryo doctor --fix` clears this."
        yield note(f"A hook failed at {when}. {failure}", fix, partial(hook_log.clear, str(store)))


def instructions(store: Path) -> Iterator[Finding]:
    """Rules and skills that an upgrade or a new watch has made out of date."""
    plan, change_log = Plan(), ChangeLog()
    setup.plan_refreshing(plan, transcripts.archived(store), store, change_log)
    for obstacle in plan.obstacles:
        yield note(obstacle, "Mend the file, then run `cryo setup`.")
    for step in plan.steps:
        yield note("A rule or skill is out of date.", step.description, step.action)
