"""What a person probably meant by a command or an option that does not exist."""

from collections.abc import Collection
from difflib import get_close_matches

# What other programs call the same thing.
_COMMANDS = {
    "": {
        "list ls log recent history": ["last"],
        "find grep query": ["search"],
        "cat read view get open": ["show"],
        "rm del remove": ["delete"],
        "purge": ["delete --purge"],
        "undo": ["undelete"],
        "unstar": ["star ID --off"],
        "untag": ["tag ID TAG --off"],
        "share": ["export ID --share"],
        "status": ["stats", "daemon status"],
        "start": ["daemon start"],
        "stop": ["daemon stop"],
        "check fsck": ["verify", "doctor"],
        "init install": ["add", "setup"],
        "uninstall": ["setup --undo"],
        "compact vacuum gc": ["optimise"],
        "version": ["--version"],
    },
    "watch": {"rm del delete stop": ["remove"], "ls status": ["list"]},
    "memory": {"search find ls recall": ["list"], "rm del delete remove": ["forget"]},
    "daemon": {"restart kill": ["stop"]},
}
_OPTIONS = {
    "--since": "--after",
    "--from": "--after",
    "--until": "--before",
    "--to": "--before",
    "--count": "--limit",
    "--max": "--limit",
    "--top": "--limit",
    "--exclude": "--not",
    "--regex": "--mode regex",
    "--exact": "--mode exact",
    "--semantic": "--mode meaning",
    "--force": "--yes",
    "--store": "--db",
    "--in": "--session",
    "--session": "--in",
}


def for_command(path: list[str], word: str, known: Collection[str]) -> str:
    """`word` came after `cryo PATH`, where only the `known` may."""
    meant = [
        command
        for words, commands in _COMMANDS.get(" ".join(path), {}).items()
        if word.lower() in words.split()
        for command in commands
    ]
    if meant:
        prefix = " ".join(["cryo", *path])
        advice = f" Try {' or '.join(f'`{prefix} {command}`' for command in meant)}."
    elif near := get_close_matches(word.lower(), known, n=1):
        advice = f" Did you mean {near[0]!r}?"
    else:
        advice = f" Choose from: {', '.join(known)}." if path else ""
    return f"No such command {word!r}.{advice}"


def for_option(flag: str, known: Collection[str]) -> str:
    meant = _OPTIONS.get(flag, "")
    near = [meant] if meant.partition(" ")[0] in known else get_close_matches(flag, known, n=1, cutoff=0.75)
    return f"No such option: {flag}" + (f". Did you mean {near[0]}?" if near else "")
