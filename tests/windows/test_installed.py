"""What `install.ps1` runs once it has built an environment. The libraries are borrowed from this one."""

import json
import os
import subprocess
import sysconfig
import tempfile
import venv
import winreg
from contextlib import suppress

from tests.windows.support import chat

# Wine's registry is the run's own. A real one is not a test's to change.
MAY_EDIT_PATH = "WINEPREFIX" in os.environ


def users_path():
    with suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
        return winreg.QueryValueEx(key, "Path")[0]
    return ""


def test_activate_upgrade_under_a_running_shim_and_uninstall(cryo):
    prefix, path_before = cryo.home / "my prefix é", users_path()
    environment = prefix / "cryo-envs" / "one"
    venv.create(environment)
    borrowed = f"import site; site.addsitedir({sysconfig.get_path('purelib')!a})"
    (environment / "Lib" / "site-packages" / "borrowed.pth").write_text(borrowed)

    def run(program, *arguments, stdin=""):
        # Not a pipe: the desktop that Wine starts at the first message to a window would hold it open.
        with tempfile.TemporaryFile() as output:
            streams = {"input": stdin.encode(), "stdout": output, "stderr": output}
            done = subprocess.run([program, *arguments], env=cryo.env, **streams)
            output.seek(0)
            said = output.read().decode(errors="replace")
        assert done.returncode == 0 and "Warning" not in said, said
        return said

    def installer(*arguments):
        return run(
            environment / "Scripts/python.exe", "-P", "-m", "cryo_daemon.machine.installer", *arguments
        )

    activate = ["activate"] if MAY_EDIT_PATH else ["activate", "--no-path"]
    installer(*activate)
    assert users_path().split(";").count(str(prefix / "bin")) == MAY_EDIT_PATH
    run(prefix / "bin/cryo.exe", "add", stdin=json.dumps(chat("kept", "a & b cost 100%")))

    server = json.loads((prefix / "mcp-config.snippet.json").read_text())["mcpServers"]["cryo-vault"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([server["command"]], env=cryo.env | server["env"], **pipes) as shim:
        cryo.until(lambda: cryo.status().clients)
        installer(*activate)
        answer, _ = shim.communicate(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert json.loads(answer) == {"jsonrpc": "2.0", "id": 1, "result": {}}
    assert run(prefix / "bin/cryo.exe", "search", '"a & b cost 100%"') == "[kept] Kept\n"

    installer("uninstall")
    assert (users_path(), os.listdir(prefix), cryo.status()) == (path_before, ["cryo-envs"], None)
    assert (cryo.db / "store.manifest").exists()
