"""Starting the machine's Chromium so that it reaches nothing but loopback."""

import os
import shutil

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def launch(playwright, home):
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "Install Chromium, or name it in $CHROMIUM."
    return playwright.chromium.launch(
        executable_path=program, args=_FLAGS, env={"HOME": str(home), "PATH": os.environ["PATH"]}
    )
