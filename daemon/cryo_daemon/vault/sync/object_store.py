"""S3 and its kin, Google Cloud Storage and Azure Blob Storage, through obstore.

A daemon that a service started has none of the user's variables, so those that name credentials are saved
when sync is set up. With no credentials at all, obstore would ask a cloud's metadata address. That is
refused.
"""

import configparser
import contextlib
import os
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import obstore
import obstore.store
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError

from cryo_daemon.vault.core.task import CHECK_SECONDS, UNATTENDED, Task
from cryo_protocol.errors import BadInput, StoreFailure

T = TypeVar("T")

# By scheme: each of our options, with the variables that may set it. Most are obstore's options too.
_VARIABLES = {
    "s3": {
        "access_key_id": "AWS_ACCESS_KEY_ID",
        "secret_access_key": "AWS_SECRET_ACCESS_KEY",
        "session_token": "AWS_SESSION_TOKEN",
        "region": "AWS_REGION AWS_DEFAULT_REGION",
        "endpoint": "AWS_ENDPOINT_URL_S3 AWS_ENDPOINT_URL AWS_ENDPOINT",
        "profile": "AWS_PROFILE",
        "credentials_file": "AWS_SHARED_CREDENTIALS_FILE",
        "config_file": "AWS_CONFIG_FILE",
    },
    "gs": {
        "service_account": "GOOGLE_SERVICE_ACCOUNT GOOGLE_SERVICE_ACCOUNT_PATH",
        "service_account_key": "GOOGLE_SERVICE_ACCOUNT_KEY",
        "application_credentials": "GOOGLE_APPLICATION_CREDENTIALS",
    },
    "az": {
        "account_name": "AZURE_STORAGE_ACCOUNT_NAME AZURE_STORAGE_ACCOUNT",
        "account_key": "AZURE_STORAGE_ACCOUNT_KEY AZURE_STORAGE_KEY",
        "sas_key": "AZURE_STORAGE_SAS_KEY AZURE_STORAGE_SAS_TOKEN",
        "client_id": "AZURE_CLIENT_ID",
        "client_secret": "AZURE_CLIENT_SECRET",
        "tenant_id": "AZURE_TENANT_ID",
        "endpoint": "AZURE_STORAGE_ENDPOINT",
    },
}
_PATHS = ("credentials_file", "config_file", "service_account", "application_credentials")
# By scheme: the sets of options of which one must be complete, and what to tell a user who has none.
_CREDENTIALS = {
    "s3": (
        [{"access_key_id", "secret_access_key"}],
        "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put a key in ~/.aws/credentials",
    ),
    "gs": (
        [{"service_account"}, {"service_account_key"}, {"application_credentials"}],
        "Set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
    ),
    "az": (
        [{"account_key"}, {"sas_key"}, {"client_id", "client_secret", "tenant_id"}],
        "Set AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN",
    ),
}
# S3's errors whose status would mislead. It redirects to a bucket's region without saying where that is.
_CAUSES = {
    "RequestTimeTooSkewed": "it says that this machine's clock is wrong. Set the clock",
    "redirect without LOCATION|PermanentRedirect|AuthorizationHeaderMalformed|IllegalLocationConstraint": (
        "the bucket is in another region. Set AWS_REGION, and run `cryo sync init` or `join` again"
    ),
    "InvalidObjectState": "an object has been moved to archive storage. Restore it, and turn that rule off",
    "NoSuchBucket": "there is no such bucket",
    "error sending request": "it cannot be reached. Check the network, and the endpoint if you gave one",
}
# obstore would otherwise try for three minutes. The daemon has a longer back-off of its own.
_RETRIES = {"max_retries": 3, "retry_timeout": timedelta(seconds=20)}
# The timeout is for a whole request, so it must let a pack through a slow line.
_CLIENT = {"connect_timeout": timedelta(seconds=10), "timeout": timedelta(minutes=10)}


def options_from(url: str, endpoint: str | None, environ: Mapping[str, str]) -> dict[str, str]:
    """What to save of the user's variables."""
    scheme, _, place = url.partition("://")
    if scheme not in _VARIABLES or not place.strip("/"):
        raise BadInput(f"{url} is no remote. Name a folder, or s3://BUCKET, gs://BUCKET or az://CONTAINER.")
    if endpoint and (scheme == "gs" or not endpoint.startswith(("http://", "https://"))):
        raise BadInput("--endpoint takes an https:// or http:// address, for an s3:// or az:// remote.")
    if any(re.search(r"://[^/]*:.*@", address) for address in (url, endpoint or "")):
        raise BadInput(f"Leave the credentials out of the address. {_CREDENTIALS[scheme][1]}.")
    options = {}
    for option, names in _VARIABLES[scheme].items():
        if value := next(filter(None, map(environ.get, names.split())), None):
            options[option] = os.path.abspath(os.path.expanduser(value)) if option in _PATHS else value
    return options | ({"endpoint": endpoint} if endpoint else {})


class ObjectStore:
    def __init__(self, url: str, options: Mapping[str, str], task: Task = UNATTENDED) -> None:
        self._url, self._task, scheme = url, task, url.partition("://")[0]
        config = _with_aws_files(options) if scheme == "s3" else dict(options)
        if scheme == "gs" and not config and (default := _gcloud_credentials()).exists():
            config["application_credentials"] = str(default)
        enough, advice = _CREDENTIALS[scheme]
        if not any(needed <= config.keys() for needed in enough):
            raise StoreFailure(f"There are no credentials for {url}. {advice}.")
        if scheme == "s3":  # Not every S3 service has the bulk form, and we delete one object at a time.
            config["disable_bulk_delete"] = "true"
        client = _CLIENT | {"allow_http": config.get("endpoint", "").startswith("http://")}
        settings: dict[str, Any] = {"config": config, "client_options": client, "retry_config": _RETRIES}
        self._store = self._call("open", lambda: obstore.store.from_url(url, **settings))

    def sizes(self) -> dict[str, int]:
        listed = self._call("list", lambda: obstore.list(self._store).collect())
        return {one["path"]: one["size"] for one in listed}

    def get(self, path: str, limit: int) -> bytes | None:
        def read() -> bytes | None:
            content = bytearray()
            try:
                for piece in obstore.get(self._store, path).stream(1 << 20):
                    content += piece
                    if len(content) > limit:
                        break
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None
            return bytes(content)

        return self._call("read", read)

    def put(self, path: str, content: bytes) -> None:
        # An interrupted multipart upload would leave hidden parts in the bucket, which the user pays for.
        self._call("write to", lambda: obstore.put(self._store, path, content, use_multipart=False))

    def delete(self, path: str) -> None:
        def remove() -> None:
            with contextlib.suppress(FileNotFoundError):
                obstore.delete(self._store, path)

        self._call("delete from", remove)

    def _call(self, action: str, request: Callable[[], T]) -> T:
        """A request cannot be interrupted. It runs in a thread that Ctrl-C or a stopping daemon abandons."""
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(request())
            except BaseException as error:
                result.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not wait([result], CHECK_SECONDS).done:
            self._task.check()
        try:
            return result.result()
        except (BaseError, OSError, ValueError) as error:
            raise StoreFailure(f"Cannot {action} the remote {self._url}: {_explained(error)}") from None


def _explained(error: Exception) -> str:
    # A dump of the Rust error follows the message, and a URL's query may hold a signature.
    text = re.sub(r"\?\S+", "", " ".join(str(error).partition("\n\nDebug source")[0].split()))
    code = re.search(r"<Code>(\w+)</Code>", text)
    if cause := next((cause for sign, cause in _CAUSES.items() if re.search(sign, text)), None):
        return cause
    is_denied = isinstance(error, PermissionDeniedError | UnauthenticatedError)
    if is_denied or re.search(r"status code: 40[13]|<Code>(ExpiredToken|InvalidToken)<", text):
        cause = f" ({code[1]})" if code else ""
        return f"it refused the credentials{cause}. To change them, set them and run `cryo sync join` again"
    return f"it answered {code[1]}" if code else text[:400]


def _with_aws_files(options: Mapping[str, str]) -> dict[str, str]:
    """obstore does not read the AWS tools' files. They are read at each sync, so a new key there is used."""
    config = dict(options)
    profile, found = config.pop("profile", "default"), dict[str, str]()
    for option, default, section in (
        ("config_file", "~/.aws/config", profile if profile == "default" else f"profile {profile}"),
        ("credentials_file", "~/.aws/credentials", profile),
    ):
        parser, path = configparser.RawConfigParser(strict=False), config.pop(option, default)
        try:
            parser.read(os.path.expanduser(path), "utf-8-sig")
        except (configparser.Error, UnicodeError):  # Its message would quote a line, which may be a secret.
            raise StoreFailure(f"Cannot read {path}: it is not an INI file in UTF-8.") from None
        found |= parser[section] if parser.has_section(section) else {}
    names = {"region": "region", "endpoint": "endpoint_url"}
    if "access_key_id" not in config:
        names |= {name: f"aws_{name}" for name in ("access_key_id", "secret_access_key", "session_token")}
    return {option: found[name] for option, name in names.items() if found.get(name)} | config


def _gcloud_credentials() -> Path:
    return Path(
        os.environ.get("APPDATA") or Path.home() / ".config", "gcloud/application_default_credentials.json"
    )
