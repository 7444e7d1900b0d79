"""install.sh from end to end, with a stand-in for uv that borrows this environment's libraries.

`make test-install` does the same with real installs: see real_installs.py.
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from cryo_daemon.machine import launchers, paths, shells
from tests.machine.rig import CHAT, ROOT, User, make_repository, serving, titles_found

UV = """#!{python}
import pathlib, shutil, sys, venv
words = sys.argv[1:]
if words[0] == "venv":
    venv.create(words[-1], symlinks=True)
else:
    (site,) = pathlib.Path(words[words.index("--python") + 1]).parents[1].glob("lib/*/site-packages")
    for package in pathlib.Path(words[-1].removesuffix("[semantic]")).glob("*/cryo_*"):
        shutil.copytree(package, site / package.name)
    for name in ("systemd", "launchd", "packaging"):
        shutil.copytree(name, site / "cryo_daemon/bundled" / name)
    (site / "borrowed.pth").write_text({libraries!r})
    print("Installed", words[-1])
"""


@pytest.fixture
def user(home, managers):
    user = User(home / "a user's home", managers.folder)
    script = UV.format(python=os.path.realpath(sys.executable), libraries=sysconfig.get_path("purelib"))
    (user.tools / "uv").write_text(script)
    (user.tools / "uv").chmod(0o755)
    yield user
    user.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in that starts a service is systemd's")
@pytest.mark.timeout(600)
def test_the_life_of_an_installation(user, managers, tmp_path):
    (user.home / ".bashrc").write_text("alias l=ls")
    (user.home / ".zshrc").write_bytes(b"# caf\xe9\n")
    (user.home / ".cursor").mkdir()
    (user.prefix / "bin").mkdir(parents=True)
    (user.prefix / "bin/unrelated").touch()
    before = user.files()
    (user.prefix / "versions/v0.2.0").mkdir(parents=True)
    (user.prefix / "versions/v0.2.0/cryo-vault").touch()
    (user.prefix / "bin/cryo").symlink_to("../versions/v0.2.0/cryo-vault")

    with serving(make_repository(tmp_path / "repository")) as url:

        def piped(flags):
            return user.run(
                "bash", "-c", f"curl -fsSL {url}/install.sh | bash -s -- {flags}", CRYO_REPO=f"{url}/.git"
            )

        first = piped("--version 9.0.0 --semantic")
        assert first.returncode == 0 and "9.0.0 is installed" in first.stdout, first.stderr
        user.in_new_shell("cryo add", stdin=CHAT)
        assert user.in_new_shell("cryo search quokka; complete -p cryo").startswith("[a] Kept\ncomplete")
        assert "already installed" in piped("--version v9.0.0").stdout
        assert "no tag v8" in piped("--version 8").stderr

        pid, broken = user.daemon().pid, piped("--version 9.2.0")
        assert broken.returncode == 1 and "untouched" in broken.stderr and "Traceback" not in broken.stderr
        assert user.in_new_shell("cryo-vault -V") == "cryo 9.0.0\n" and user.daemon().pid == pid

        with user.start_mcp() as mcp:
            assert titles_found(mcp) == ["Kept"]
            assert "Installed .[semantic]" in piped("").stdout
            assert user.daemon().version == "9.10.0"
            user.stop()
            assert titles_found(mcp) == ["Kept"], "a relay from before the upgrade can start a daemon"
        assert os.listdir(user.prefix / "versions") == ["v9.10.0"]
        assert (user.prefix / ".version").read_text() == "v9.10.0\n"
        assert len(list(user.prefix.glob("cryo-envs/*/pyvenv.cfg"))) == 2, "one, and the link to it"
        assert (user.home / ".bashrc").read_text().count(shells.MARKERS.start) == 1

        user.in_new_shell("cryo setup --yes --no-service")
        assert str(user.prefix / "bin/cryo-vault-mcp") in (user.home / ".cursor/mcp.json").read_text()
        assert "cryo add" in first.stdout and "stay connected" in piped("--force").stdout
        old_block = f'{shells.MARKERS.start}\nexport PATH="{user.prefix}/bin:$PATH"\n{shells.MARKERS.end}\n'
        (user.home / ".bash_login").write_text(f"mine\n\n{old_block}")
        before[".bash_login"] = b"mine\n"
        assert "uninstalled" in piped("--uninstall").stdout
    assert user.files() == before and user.daemon() is None
    assert (user.home / ".cryo/store.manifest").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--frobnicate"], "Unknown option: --frobnicate"),
        (["--prefix"], "--prefix needs a value"),
        (["--prefix", "--uninstall"], "--prefix needs a value"),
        (["--uninstall=no"], "Unknown option"),
        (["--source", "cryo-vault"], "--source takes"),
        (["--source=gone.whl"], "no file gone.whl"),
        (["--source", "local", "--version", "7"], "not v7"),
        (["--python", "bash"], "not Python 3.11"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(user, flags, message):
    done = user.run("sh", ROOT / "install.sh", *flags)
    assert done.returncode == 1 and message in done.stderr and user.files() == {}


def test_a_version_does_not_choose_the_wheel_of_a_longer_one(user, tmp_path):
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/cryo_vault-0.3.10-py3-none-any.whl").touch()
    (script := tmp_path / "install.sh").write_bytes((ROOT / "install.sh").read_bytes())
    assert "no wheel in dist/" in user.run("sh", script, "--source", "local", "--version", "0.3.1").stderr


def test_without_a_python_or_a_repository_it_says_what_to_do(user):
    assert "CRYO_REPO" in user.run("bash", stdin=(ROOT / "install.sh").read_text()).stderr
    for name in ("uv", "python3"):
        (user.tools / name).unlink()
    done = user.run("sh", ROOT / "install.sh")
    assert done.returncode == 1 and "Python 3.11 or later" in done.stderr
    assert "not installed" in user.ok("sh", ROOT / "install.sh", "--uninstall") and user.files() == {}


# It answers the installer's questions as another Python would, and notes being chosen.
OTHER_PYTHON = """#!{python}
import pathlib, sys, sysconfig
if sys.argv[1] != "-c":
    pathlib.Path({log!r}).write_text(pathlib.Path(sys.argv[0]).name)
    sys.exit(1)
sysconfig.get_config_vars()
sys.version_info, sys.platform = (3, {minor}, 0), {platform!r}
code, sys.argv = sys.argv[2], sys.argv[2:]
exec(code)
"""


@pytest.mark.parametrize(
    ("platform", "minors", "flags", "expected"),
    [
        ("linux", {"python3": 14, "python3.12": 12}, ["--semantic"], "python3"),
        ("linux", {"python3": 15, "python3.12": 12}, [], "python3.12"),
        ("linux", {"python3": 9, "python": 15}, [], "python"),
        ("darwin", {"python3": 14, "python3.13": 13}, [], "python3"),
        ("darwin", {"python3": 14, "python3.13": 13}, ["--semantic"], "python3.13"),
        ("darwin", {"python3": 15, "python3.13": 13}, ["--python", "python3"], "python3"),
    ],
)
def test_a_python_that_has_wheels_is_preferred(user, tmp_path, platform, minors, flags, expected):
    log, python = tmp_path / "chosen", os.path.realpath(sys.executable)
    for name in ("uv", "python3"):
        (user.tools / name).unlink()
    for name, minor in minors.items():
        script = OTHER_PYTHON.format(python=python, log=str(log), minor=minor, platform=platform)
        (user.tools / name).write_text(script)
        (user.tools / name).chmod(0o755)
    user.run("sh", ROOT / "install.sh", *flags)
    assert log.read_text() == expected


@pytest.mark.parametrize("folder", ["plain", "a 'space' $x \\", "long/" * 60])
def test_launchers_start_from_any_path(tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "env").symlink_to(sys.prefix)
    launchers.write_scripts(tmp_path, tmp_path / folder / "env/bin/python")
    assert paths.can_start(tmp_path / "cryo")
    assert subprocess.check_output([tmp_path / "cryo", "--version"]).startswith(b"cryo ")


@pytest.mark.parametrize(
    ("shell_name", "existing", "expected"),
    [
        ("bash", [], {".bashrc", ".profile"}),
        ("bash", [".bash_profile", ".zshrc"], {".bashrc", ".bash_profile", ".zshrc"}),
        ("zsh", [], {".zshrc"}),
        ("fish", [".profile"], {".config/fish/conf.d/cryo-vault.fish", ".profile"}),
        ("", [], {".profile"}),
    ],
)
def test_which_shell_files_get_the_block(home, monkeypatch, shell_name, existing, expected):
    monkeypatch.setenv("SHELL", shell_name)
    for name in existing:
        (home / name).touch()
    assert set(shells.startup_files()) == {home / name for name in expected}


def test_the_help_fits_eighty_columns():
    script = (Path(__file__).parents[2] / "install.sh").read_text(encoding="utf-8")
    page = script[script.index("Install, upgrade or remove") : script.index("\nEND\n")]
    assert max(map(len, page.split("\n"))) < 80


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
@pytest.mark.parametrize("on_terminal", [True, False])
def test_only_a_terminal_is_shown_the_download(user, on_terminal):
    (user.tools / "uv").write_text('#!/bin/sh\necho "uv $*" >&2; [ "$1" = venv ]')
    master, terminal = os.openpty()
    done = subprocess.run(
        ["sh", ROOT / "install.sh"],
        env=user.env,
        stdout=terminal if on_terminal else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    os.close(master), os.close(terminal)
    installs = [line for line in done.stderr.splitlines() if line.startswith("uv pip install")]
    assert {"--quiet" not in line for line in installs} == {on_terminal}
