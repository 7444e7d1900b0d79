"""Installs the clients' npm packages into FOLDER, where they are kept for the next run.

usage: install.py FOLDER [pinned | newest]
"""

import json
import subprocess
import sys
from pathlib import Path

PINNED = dict(line.rsplit("@", 1) for line in Path(__file__).with_name("versions.txt").read_text().split())


def installed(folder):
    manifests = {name: folder / "node_modules" / name / "package.json" for name in PINNED}
    return {
        name: json.loads(path.read_text())["version"] for name, path in manifests.items() if path.exists()
    }


def main(folder, versions):
    wanted = {"pinned": PINNED, "newest": dict.fromkeys(PINNED, "latest")}[versions]
    if installed(folder) != wanted:
        folder.mkdir(parents=True, exist_ok=True)
        # The programs come inside the packages, so no install script has to run outside the sandbox.
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--prefix", folder]
        subprocess.run(["npm", "install", *options, *map("@".join, wanted.items())], check=True)
    for name, version in installed(folder).items():
        print(name, version, "" if version == PINNED[name] else f"(pinned: {PINNED[name]})")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "pinned")
