"""The service definition and the commands for each of systemd, launchd and the Task Scheduler.

All three run the daemon in the foreground, where it takes over from one that was started on demand. They
restart it after a crash, but not after `cryo daemon stop`.
"""

import os
import re
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path

from cryo_daemon.machine import paths
from cryo_protocol import calls
from cryo_protocol.address import daemon_name
from cryo_protocol.errors import Refused

_TIMEOUT_SECONDS = 60


class ServiceManager(ABC):
    description: str

    def __init__(self, store: Path) -> None:
        self.store = store
        suffix = "" if paths.is_default_store(store) else f"-{daemon_name(str(store))[-8:]}"
        self.name = f"cryo-vault{suffix}"

    @property
    @abstractmethod
    def file(self) -> Path: ...

    @abstractmethod
    def definition(self) -> bytes: ...

    @abstractmethod
    def starts_us(self, definition: bytes) -> bool: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def remove(self) -> None:
        """The file is removed even if the manager cannot be reached."""

    def obstacle(self) -> str | None:
        """Why no service can be installed here, if so."""
        return None

    def command(self) -> list[str]:
        return [*paths.cryo_on(self.store), "daemon", "run"]


class Systemd(ServiceManager):
    description = "systemd user unit"

    @property
    def file(self) -> Path:
        return paths.xdg_config() / "systemd/user" / f"{self.name}.service"

    def definition(self) -> bytes:
        template = paths.bundled("systemd/cryo-vault.service").read_bytes()
        return re.sub(rb"(?m)^ExecStart=.*$", lambda _: self._start_line(), template)

    def _start_line(self) -> bytes:
        words = self.command()
        if re.search(r"[^\w /.@+-]", words[0]):  # systemd refuses some characters in a program's path.
            words.insert(0, "/usr/bin/env")
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$", "\n": "\\n"})
        return os.fsencode("ExecStart=" + " ".join(f'"{word.translate(escapes)}"' for word in words))

    def starts_us(self, definition: bytes) -> bool:
        return self._start_line() in definition.splitlines()

    def obstacle(self) -> str | None:
        if cause := _attempt("systemctl", "--user", "show-environment"):
            return (
                f"systemd has no session for this user ({cause}). "
                "Have your desktop or cron (@reboot) run `cryo daemon start` instead."
            )
        return None

    def start(self) -> None:
        _require("systemctl", "--user", "daemon-reload")
        _require("systemctl", "--user", "enable", self.file.name)
        _require("systemctl", "--user", "restart", self.file.name)

    def remove(self) -> None:
        _attempt("systemctl", "--user", "disable", "--now", self.file.name)
        (self.file.parent / "default.target.wants" / self.file.name).unlink(missing_ok=True)
        self.file.unlink()
        _attempt("systemctl", "--user", "daemon-reload")


class Launchd(ServiceManager):
    description = "launchd agent"

    @property
    def file(self) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"local.{self.name}.plist"

    def definition(self) -> bytes:
        import plistlib

        template = plistlib.loads(paths.bundled("launchd/local.cryo-vault.plist").read_bytes())
        return plistlib.dumps(template | {"Label": self.file.stem, "ProgramArguments": self.command()})

    def starts_us(self, definition: bytes) -> bool:
        import plistlib
        from xml.parsers.expat import ExpatError

        try:
            return bool(plistlib.loads(definition)["ProgramArguments"] == self.command())
        except (ValueError, KeyError, TypeError, ExpatError):
            return False

    def start(self) -> None:
        _attempt("launchctl", "bootout", f"{self._domain()}/{self.file.stem}")
        _attempt("launchctl", "enable", f"{self._domain()}/{self.file.stem}")
        # `bootout` returns before the old agent has gone, and until then `bootstrap` fails.
        for _ in range(10):
            if not _attempt("launchctl", "bootstrap", self._domain(), str(self.file)):
                return
            time.sleep(0.5)
        _require("launchctl", "bootstrap", self._domain(), str(self.file))

    def remove(self) -> None:
        _attempt("launchctl", "bootout", f"{self._domain()}/{self.file.stem}")
        self.file.unlink()

    @staticmethod
    def _domain() -> str:
        if sys.platform == "win32":
            raise NotImplementedError
        return f"gui/{os.getuid()}"


class TaskScheduler(ServiceManager):
    description = "logon task"

    @property
    def file(self) -> Path:
        return paths.app_settings() / "cryo-vault" / f"{self.name}.xml"

    def command(self) -> list[str]:
        # Any program but pythonw would keep a console window open.
        python = Path(sys.executable).with_name("pythonw.exe")
        return [str(python), "-P", "-X", "utf8", "-m", "cryo_daemon", "--foreground", str(self.store)]

    def definition(self) -> bytes:
        import getpass
        from string import Template
        from xml.sax.saxutils import escape

        program, *arguments = self.command()
        user = "\\".join(filter(None, [os.environ.get("USERDOMAIN"), getpass.getuser()]))
        values = {"user": user, "program": f'"{program}"', "arguments": subprocess.list2cmdline(arguments)}
        template = Template(paths.bundled("packaging/windows/logon-task.xml").read_text(encoding="utf-8"))
        task = template.substitute({name: escape(value) for name, value in values.items()})
        return f'<?xml version="1.0" encoding="UTF-16"?>\n{task}'.encode("utf-16")

    def starts_us(self, definition: bytes) -> bool:
        return definition == self.definition()

    def start(self) -> None:
        _require("schtasks", "/Create", "/F", "/TN", self.name, "/XML", str(self.file))
        # The daemon is asked to stop, because `schtasks /End` would kill it.
        calls.stop(str(self.store))
        _require("schtasks", "/Run", "/TN", self.name)

    def remove(self) -> None:
        _attempt("schtasks", "/Delete", "/F", "/TN", self.name)
        self.file.unlink()
        calls.stop(str(self.store))


def _attempt(*command: str) -> str | None:
    """Run a command, and return why it failed, if it did."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except OSError as error:
        return f"{command[0]}: {error.strerror}"
    except subprocess.TimeoutExpired:
        return f"no answer in {_TIMEOUT_SECONDS} s"
    output = " ".join((done.stderr or done.stdout).split())
    return (output or f"exit code {done.returncode}") if done.returncode else None


def _require(*command: str) -> None:
    if cause := _attempt(*command):
        raise Refused(f"`{' '.join(command)}` failed: {cause}")
