#!/bin/sh
# `cryo rules`, under the name that Cryo Vault 0.2 gave it. It takes the same flags: try --help.
set -eu

for cryo in cryo "$HOME/.cryo-vault/bin/cryo" "$(dirname -- "$0")/../.venv/bin/cryo"; do
    if command -v "$cryo" >/dev/null 2>&1; then
        exec "$cryo" rules "$@"
    fi
done
echo "Error: cryo is not installed, or not on the PATH. Run install.sh first." >&2
exit 1
