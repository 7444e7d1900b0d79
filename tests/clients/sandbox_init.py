"""The sandbox's first process. It hides the machine's users and services, and then serves the mock model.

usage: sandbox_init.py MOUNTS, a JSON object from each folder inside to the folder outside that it shows.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import mock_model

# A network namespace does not hide the sockets in /run and /tmp, nor the clients' system-wide settings.
HIDDEN = ("/home", "/root", "/run", "/tmp", "/var/tmp", os.environ["HOME"])
HIDDEN += tuple(f"/etc/{client}" for client in ("claude-code", "codex", "gemini-cli", "opencode"))


def main(mounts):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # They are opened first, because they may lie in a folder that is about to be hidden.
    opened = {inside: os.open(outside, os.O_PATH) for inside, outside in mounts.items()}
    for folder in filter(os.path.isdir, HIDDEN):
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
    for inside, descriptor in sorted(opened.items()):
        os.makedirs(inside, exist_ok=True)
        source = f"/proc/self/fd/{descriptor}"
        subprocess.run(
            ["mount", "--no-canonicalize", "--rbind", source, inside], check=True, pass_fds=[descriptor]
        )
        os.close(descriptor)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Orphans are reaped.
    server = mock_model.Server(Path(mock_model.FOLDER))
    print("ready", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
