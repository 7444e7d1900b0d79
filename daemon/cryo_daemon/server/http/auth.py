"""Who may use the HTTP port. Any local program or web page can reach it, even though it is on loopback."""

import hmac
import os
import secrets
from pathlib import Path

from cryo_daemon.server.http.asgi import Refusal
from cryo_protocol.errors import Refused

_MIN_TOKEN_LENGTH = 16


def check_headers(headers: dict[str, str], origins: tuple[str, ...], token_file: Path) -> Refusal | None:
    """Check the Host, the Origin and the token. Raises `Refused` if the token file cannot be used."""
    if headers.get("host", "").lower().rsplit(":", 1)[0] not in ("127.0.0.1", "localhost"):
        return 421, "The Host must be 127.0.0.1 or localhost."
    if "origin" in headers and headers["origin"].lower() not in map(str.lower, origins):
        return 403, "This Origin is not in mcp_http.origins."
    scheme, _, token = headers.get("authorization", "").partition(" ")
    # The file is read each time, so that replacing it revokes the old token at once.
    if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode(), read_token(token_file)):
        return 401, f"Send 'Authorization: Bearer TOKEN', with the token from {token_file.name} in the store."
    return None


def read_token(path: Path) -> bytes:
    """Creates the file if it is missing."""
    try:
        if not path.exists():
            path.touch(0o600)
            path.write_text(secrets.token_urlsafe(32) + "\n")
        if os.name == "posix" and path.stat().st_mode & 0o077:
            raise Refused(f"Others can read {path}. Remove it to have a new token made.")
        token = path.read_bytes().strip()
    except OSError as error:
        raise Refused(f"Cannot use {path}: {error.strerror}") from None
    if len(token) < _MIN_TOKEN_LENGTH:
        raise Refused(
            f"{path} holds fewer than {_MIN_TOKEN_LENGTH} characters. Remove it to have a token made."
        )
    return token
