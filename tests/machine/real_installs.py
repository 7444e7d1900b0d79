"""Real installs, which fetch the libraries: `make test-install`. Those with PowerShell need `pwsh`."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.machine.rig import CHAT, User, make_repository, serving, titles_found

BIN = Path(sysconfig.get_path("scripts"))
PWSH = shutil.which("pwsh")

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("source") / "a checkout")


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release") / "dist"
    subprocess.run(
        [BIN / "uv", "build", "--quiet", "--no-cache", "--out-dir", folder, repository], check=True
    )
    shutil.copy(repository / "install.sh", folder.parent)
    return next(folder.glob("*.whl"))


@pytest.fixture
def user(home, managers, tmp_path_factory):
    user = User(home / "a user's home", managers.folder)
    caches = tmp_path_factory.getbasetemp()
    user.env |= {"UV_CACHE_DIR": str(caches / "uv"), "PIP_CACHE_DIR": str(caches / "pip")}
    (user.home / ".bashrc").write_text("alias l=ls\n")
    yield user
    user.stop()


def use(user, version):
    user.in_new_shell("cryo add", stdin=CHAT)
    assert user.in_new_shell("cryo search quokka; cryo -V") == f"[a] Kept\ncryo {version}\n"
    with user.start_mcp() as mcp:
        assert titles_found(mcp) == ["Kept"]
    assert list(
        user.prefix.glob(
            "cryo-envs/current/lib/*/site-packages/cryo_daemon/ingest/formats/__pycache__/slack*"
        )
    )
    user.in_new_shell("cryo rules && cryo doctor")


def test_a_wheel_with_pip(user, wheel):
    before, script = user.files(), wheel.parents[1] / "install.sh"
    assert "Trying again" not in user.ok("bash", script)
    use(user, "9.10.0")
    assert "already installed" in user.ok("bash", script, "--source", wheel)
    user.ok("bash", script, "--uninstall")
    assert user.files() == before


def test_a_checkout_with_pip_whose_pins_cannot_be_had(user, tmp_path):
    checkout = make_repository(tmp_path / "checkout")
    (checkout / "packaging/constraints.txt").write_text("trio==0.0.0\n")
    said = user.ok(checkout / "install.sh")
    assert "without the pinned versions" in said and "compiling" not in said
    use(user, "9.10.0")


def test_a_git_url_with_uv_piped_and_upgraded_under_a_service(user, managers, repository):
    user.give("uv", BIN / "uv")
    before = user.files()
    with serving(repository) as url:
        piped = f"curl -fsSL {url}/install.sh | bash -s -- --repo {url}/.git"
        assert "Trying again" not in user.ok("bash", "-c", f"{piped} --version 9.0.0")
        use(user, "9.0.0")
        managers.obey()
        user.in_new_shell("cryo daemon install")
        assert user.run("bash", "-c", f"{piped} --version 9.2.0").returncode == 1
        assert user.in_new_shell("cryo search quokka; cryo -V") == "[a] Kept\ncryo 9.0.0\n"
        user.ok("bash", "-c", f"{piped} --semantic")
        assert (user.daemon().version, user.daemon().on_demand) == ("9.10.0", False)
        use(user, "9.10.0")
        user.ok(user.prefix / "cryo-envs/current/bin/python", "-c", "import onnxruntime")
        user.ok("bash", "-c", f"{piped} --uninstall")
    assert user.files() == before and user.daemon() is None


def test_a_checkout_under_a_very_long_home(home, managers, repository, user):
    user.home = home / ("long" * 40) / ("home" * 40)
    user.home.mkdir(parents=True)
    user.prefix, user.env["HOME"] = user.home / ".cryo-vault", str(user.home)
    user.give("uv", BIN / "uv")
    user.ok(repository / "install.sh")
    user.ok(repository / "install.sh", "--force")
    use(user, "9.10.0")
    user.ok(repository / "install.sh", "--uninstall")
    assert user.files() == {}


@pytest.mark.skipif(not PWSH, reason="needs pwsh")
def test_powershell(user, repository, wheel):
    user.give("uv", BIN / "uv")
    user.env |= {
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
        "XDG_CONFIG_HOME": str(user.home / ".local"),
    }
    before, pwsh = user.files(), [PWSH, "-NoProfile"]
    with serving(repository) as url:
        user.env["CRYO_REPO"] = f"{url}/.git"
        with_flags = f"& ([scriptblock]::Create((iwr -useb {url}/install.ps1)))"
        assert "Trying again" not in user.ok(*pwsh, "-Command", f"{with_flags} -Version 9.0.0")
        use(user, "9.0.0")
        broken = user.run(*pwsh, "-Command", f"{with_flags} -Version 9.2.0")
        assert broken.returncode == 1 and "untouched" in broken.stderr
        assert user.in_new_shell("cryo -V") == "cryo 9.0.0\n"
        assert "still here" in user.ok(*pwsh, "-Command", f"iwr -useb {url}/install.ps1 | iex; 'still here'")
    use(user, "9.10.0")
    script = [*pwsh, "-File", repository / "install.ps1"]
    assert "already installed" in user.ok(*script)
    assert "is installed" in user.ok(*script, "-Source", wheel, "-Force", "-NoPath")
    rules = [*pwsh, "-File", repository / "packaging/install-agent-rules.ps1"]
    assert user.ok(*rules, "-Uninstall", "-SkipCopilot", "-SkipAgents").count("Remove the rule") == 1
    user.ok(*script, "-Uninstall")
    assert user.files() == before


def use_from_local_bin(user):
    programs = user.home / ".local/bin"
    user.ok(programs / "cryo", "add", stdin=CHAT)
    assert user.ok(programs / "cryo", "search", "quokka") == "[a] Kept\n"
    assert user.ok(programs / "cryo-vault-mcp", "--version") == "cryo 9.10.0\n"


def test_uv_tool(user, repository):
    user.ok(BIN / "uv", "tool", "install", repository)
    use_from_local_bin(user)


def test_pipx(user, repository, tmp_path):
    user.ok(BIN / "pipx", "install", repository, PIPX_DEFAULT_BACKEND="pip", PIPX_HOME=str(tmp_path))
    use_from_local_bin(user)


def test_pipx_under_a_space_where_pip_writes_launchers_that_doctor_must_mend(user, repository):
    user.ok(BIN / "pipx", "install", repository, PIPX_DEFAULT_BACKEND="pip")
    environments = Path(user.ok(BIN / "pipx", "environment", "--value", "PIPX_LOCAL_VENVS").strip())
    user.ok(environments / "cryo-vault/bin/python", user.home / ".local/bin/cryo", "doctor", "--fix")
    use_from_local_bin(user)
