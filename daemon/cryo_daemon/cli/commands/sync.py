"""Keep the same archive on all your machines.

The machines exchange encrypted files, called packs, through a remote. That is a folder that they share, such
as one in Dropbox, or a bucket. Run `init` on the first machine, and `join` on each of the others.

Examples:
    cryo sync init ~/Dropbox/cryo
    cryo sync join ~/Dropbox/cryo
    cryo sync
"""

import contextlib
import json
import os
from typing import TYPE_CHECKING, Annotated

import typer

from cryo_daemon.cli.caller_paths import local_path
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Yes, as_text
from cryo_daemon.cli.output import BOLD, DIM, YELLOW, Styled
from cryo_daemon.cli.render.formatting import caller_zone, local_time, size
from cryo_daemon.text.plurals import counted
from cryo_protocol.errors import BadInput, CryoError

if TYPE_CHECKING:
    from cryo_daemon.vault.sync.api import Synced

Remote = Annotated[
    str, typer.Argument(metavar="REMOTE", help="A folder, or s3://BUCKET/PATH, gs://… or az://….")
]
Name = Annotated[
    str | None,
    typer.Option("--name", metavar="NAME", help="What to call this machine. By default, its host name."),
]
Endpoint = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The address of an S3 service other than AWS, such as R2 or B2."),
]

_MAX_KEY_FILE_BYTES = 4096


def now(cli: Invocation, as_json: Json = False) -> None:
    """Send and receive changes now.

    `cryo sync` alone does the same. The daemon also syncs by itself, about 20 seconds after a change.

    Examples:
        cryo sync now
    """
    from cryo_daemon.vault.sync.api import sync_now

    _report(cli, sync_now(cli.vault(write=True), cli.task), as_json=as_json)


def init(cli: Invocation, remote: Remote, name: Name = None, endpoint: Endpoint = None) -> None:
    """Set up sync on your first machine, and show the new key.

    For a bucket, the credentials come from the provider's usual environment variables or files. They are
    saved in the store, so that the daemon can use them.

    Examples:
        cryo sync init ~/Dropbox/cryo --name desktop
        cryo sync init s3://my-bucket/cryo --endpoint https://s3.example.com
    """
    from cryo_daemon.vault.sync.api import create_remote

    location = _location(cli, remote)
    secret = create_remote(cli.surroundings.store, location, name=name and as_text(name), endpoint=endpoint)
    cli.out.line(f"Set up {location}. This is its key:")
    cli.out.write("\n    ", Styled(secret, BOLD), "\n\n")
    cli.out.line(
        "Put it in your password manager now. Anyone who has the key and the remote can read the archive, "
        "and without the key the remote cannot be read at all. No backup holds the key. "
        "`cryo sync key` shows it again."
    )
    cli.out.line("On each other machine, run `cryo sync join` with this remote.")
    _hand_over(cli)


def join(cli: Invocation, remote: Remote, name: Name = None, endpoint: Endpoint = None) -> None:
    """Set up sync on another machine, with the first one's key.

    It asks for the key, which `cryo sync key` shows on a machine that already syncs. Run it again to change
    a bucket's credentials, or after you move the remote.

    Examples:
        cryo sync join ~/Dropbox/cryo --name laptop
        cryo sync join s3://my-bucket/cryo < key.txt
    """
    from cryo_daemon.vault.sync.api import join_remote

    location, store = _location(cli, remote), cli.surroundings.store
    own_name = join_remote(store, location, _read_key(cli), name=name and as_text(name), endpoint=endpoint)
    cli.out.line(f"Joined {location} as {own_name}.")
    _hand_over(cli)


def status(cli: Invocation, as_json: Json = False) -> None:
    """Show when each machine last synced, and any problems.

    Examples:
        cryo sync status
    """
    from cryo_daemon.vault.sync.api import sync_status

    vault, zone = cli.vault(), caller_zone(cli.surroundings)
    if (found := sync_status(vault)) and found.synced_at is None:
        vault.on_change()  # The daemon's service may not know yet that sync is set up.
    if as_json:
        cli.out.json(found)
        return
    if found is None:
        cli.out.line("Sync is not set up. Begin with `cryo sync init REMOTE` or `cryo sync join REMOTE`.")
        return

    def when(moment: int | None) -> str:
        return "never" if moment is None else local_time(moment, zone)

    cli.out.line(Styled(found.remote, BOLD), "" if found.automatic else " (only when you run `cryo sync`)")
    width = max((len(machine.name) for machine in found.machines), default=0)
    for machine in found.machines:
        facts = [
            f"this machine, last synced {when(machine.seen_at)}"
            if machine.is_this
            else f"last seen {when(machine.seen_at)}"
        ]
        if machine.waiting_packs:
            facts.append(
                f"{counted(machine.waiting_packs, 'pack')} to {'upload' if machine.is_this else 'read'}"
            )
        cli.out.line(f"  {machine.name:{width}}  ", Styled(machine.id, DIM), f"  {', '.join(facts)}", hang=4)
    if found.unsent:
        cli.out.line(f"Waiting to be sent: {counted(found.unsent, 'conversation')}.")
    if found.excluded:
        cli.out.line(f"Kept on this machine by your settings: {counted(found.excluded, 'conversation')}.")
    for trouble in found.troubles:
        cli.out.line(Styled(f"Failed at {when(found.failed_at)}:", YELLOW), " ", trouble.message, hang=2)


def key(cli: Invocation) -> None:
    """Show the key, which another machine needs in order to join.

    Examples:
        cryo sync key
    """
    from cryo_daemon.vault.sync.api import key_of

    cli.out.write(key_of(cli.surroundings.store), "\n")


def compact(cli: Invocation) -> None:
    """Upload the whole archive again, and delete the old packs.

    Use this if packs on the remote are lost or damaged. It happens by itself after a purge or a redaction,
    unless you made that while sync was not set up.

    Examples:
        cryo sync compact
    """
    from cryo_daemon.vault.sync.api import sync_now

    _report(cli, sync_now(cli.vault(write=True), cli.task, compact=True))


def forget(
    cli: Invocation,
    machine: Annotated[str, typer.Argument(metavar="MACHINE", help="Its name or id.")],
    force: Annotated[
        bool,
        typer.Option("--force", help="Give up its unreadable packs. Use this only if it is really gone."),
    ] = False,
) -> None:
    """Remove a machine that you no longer use from the remote.

    Its conversations stay in the archive. That machine still has the key, and comes back if it syncs again.

    Examples:
        cryo sync forget old-laptop
    """
    from cryo_daemon.vault.sync.api import sync_now

    done = sync_now(cli.vault(write=True), cli.task, forget=as_text(machine), force=force)
    _report(cli, done)
    if done.wrote_checkpoint:
        cli.out.line(f"Forgot {as_text(machine)}.")


def leave(cli: Invocation, yes: Yes = False) -> None:
    """Stop syncing, and remove the key from this machine.

    Nothing is deleted from this archive or from the remote.

    Examples:
        cryo sync leave
    """
    from cryo_daemon.vault.sync import api

    if cli.confirm("This removes the key from this machine. You will need it to join again.", yes=yes):
        cli.out.line(f"No longer syncing with {api.leave(cli.vault(write=True), cli.task)}.")


def _location(cli: Invocation, remote: str) -> str:
    from cryo_daemon.vault.sync.api import is_url

    if "AGE-SECRET-KEY-" in remote.upper():
        raise BadInput(
            "Name the remote, not the key. The key is asked for, so that it stays out of your history."
        )
    return remote.rstrip("/") if is_url(remote) else os.path.abspath(local_path(cli.surroundings.cwd, remote))


def _read_key(cli: Invocation) -> str:
    """It may come in a file of age's, which has comments."""
    if cli.surroundings.stdin_is_terminal:
        import getpass

        with contextlib.suppress(EOFError):
            return getpass.getpass("Key (not shown): ")
        return ""
    with cli.caller.open("-") as file:
        content = file.read(_MAX_KEY_FILE_BYTES)
    words = content.decode(json.detect_encoding(content), errors="replace").split()
    if not words:
        raise BadInput("No key came on standard input. Run this in a terminal, or add `< key.txt`.")
    return next((word for word in words if word.upper().startswith("AGE-SECRET-KEY-")), "")


def _hand_over(cli: Invocation) -> None:
    """Start the daemon, or have the running one notice."""
    from cryo_daemon.machine import launchers

    cli.caller.flush()
    with contextlib.suppress(CryoError, OSError):
        launchers.run_cryo(cli.surroundings.store, "sync", "status")
    cli.err.hint("The daemon syncs by itself from now on. To sync at once, run `cryo sync`.")


def _report(cli: Invocation, done: "Synced", *, as_json: bool = False) -> None:
    counts = {"new": done.new, "changed": done.changed, "purged": done.purged}
    received = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    sentences = [f"Received {size(done.downloaded_bytes)}: {received or 'nothing new'}."] * bool(
        done.downloaded_bytes or received
    )
    if done.sent:
        sentences.append(f"Sent {counted(done.sent, 'conversation')} in {size(done.uploaded_bytes)}.")
    if done.wrote_checkpoint:
        sentences.append("Replaced the old packs.")
    if as_json:
        cli.out.json(done)
    elif sentences or not done.troubles:
        cli.out.line(" ".join(sentences) or "Up to date.")
    for trouble in done.troubles:
        cli.error(trouble.message)
