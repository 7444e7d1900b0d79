"""Which commands print secrets. Every script here is only read, never run."""

import json
import random
import shlex

import pytest

from cryo_daemon.text.secrets.shell import MAX_COMMAND_LENGTH, ShellSyntaxError, simple_commands
from cryo_daemon.text.secrets.sources import reads_secrets

HARMLESS = [
    "cargo test -- env",
    "npm run test -- set",
    "pytest -- env",
    "tox -- -k env",
    'make test ARGS="-k set"',
    "git diff --stat -- .env",
    "git diff --cached --name-only .env",
    "rg self.key src",
    "sed -i s/a/b/ .env && pytest",
    "sed -Ei.bak s/a/b/ .env",
    "cat .env.{example,sample} .env-example .env_sample src/{a,b}.py",
    "grep -n 'event.key' app.js",
    "rg -n -t py -A 3 settings.env src",
    'grep -nE "(config|env)" a.py',
    "grep -rne .env -e id_rsa docs",
    "grep -r TODO . --exclude=.env",
    "rg TODO -g '!**/.env'",
    "git grep -n self.key",
    "git diff -- . ':!.env'",
    "jq -r .data.key out.json",
    "yq .spec.env pod.yaml",
    "sed -n /self.key/p a.py",
    "awk -F , row.key a.csv",
    "Select-String -Pattern self.key a.py",
    "git commit -m 'fix(env): typo' && pytest",
    'git commit -m "fix: a; set\n\nenv" && pytest',
    'git commit -m "$(cat <<\'EOF\'\nDon\'t "cat .env" (or `env`)\n\nps is gone)\nEOF\n)" && git push',
    "python - <<'E'\nd = defaultdict(set)\nE",
    "python - <<E\nd = defaultdict(set)\nE\nbash test.sh",
    "cat > a.py <<-E\n\tx = f(env)\n\tE\nbash test.sh",
    "cat <<'E' > notes.md\nRun `env` or $(cat .env)\nE",
    "python -c 'print(type(set))'",
    "ls # then; env",
    "echo $((1 << 3))\necho 'a | env'",
    "timeout 60 pytest -k env",
    "env A=1 python -m venv env",
    "sudo -E docker ps",
    "pgrep -f node",
    "docker exec app rg self.key src",
    "bash -lc 'rg self.key src'",
    "cp .env.example .env && cat README.md",
    "find . -name '*.py' -not -name .env | xargs cat",
    "cat a 2>&1 > .env",
    "ssh -T host make env",
    "ssh 10.0.0.1 make env",
    "sudo -n make env",
    "docker run --rm -it img make env",
    "uv run pytest -k env",
    "uv run --no-sync python -c 'd = defaultdict(set)'",
    "conda env export",
    "hg commit -m 'fix(env): typo'",
    "gh pr create --body 'Do not cat .env'",
    "sudo git commit -m 'cat .env'",
    "x=(env set)",
    'x+=(\n  "env"\n  ps\n)',
    "case $x in env) ls;; esac",
    'case "$x" in\n  a | env) ls ;;\n  ps) ls ;;\nesac',
    "rg -j 4 self.key src",
    "rg --sort path self.key",
    "grep --color always self.key",
    "jq --arg a b .data.key f",
    "command -v ps",
    "grep -q KEY .env && pytest",
    "grep -ic KEY .env",
    "find . -name .env -prune -o -type f -exec cat {} +",
    "cat ~/.ssh/id_*.pub",
]
SECRET = [
    "cargo run -- env",
    "tox exec -- env",
    "pytest -- a; env",
    'make run CMD="-c env"',
    'make test ARGS="-k a; env"',
    "git diff --stat -p -- .env",
    "git diff -- .env --stat",
    "git show --stat HEAD:.env",
    "cat .env",
    "cat .env{,.local}",
    "cat .env.{example,prod}",
    "head {api,web}/.env",
    "cat {README.md,.env}",
    "cat .env-prod",
    "cat .env_backup.old",
    "sed -n -e /i/p .env",
    "sed -i s/a/b/ .env && cat .env",
    "c'a't \".e\"nv",
    "\\cat \\\n  .env",
    "cat 2>/dev/null .env",
    "cat " + "a " * 100 + ".env",
    "grep '|' .env",
    "grep '>' .env",
    "grep -e KEY .env",
    "grep -eKEY .env",
    "grep .env -e KEY",
    "grep -f patterns .env",
    "grep -A3 -- -x .env",
    "grep -r KEY --include=.env .",
    "rg --regexp=KEY server.key",
    "rg -g '*.pem' BEGIN",
    "sed -n 1,5p .env",
    "awk -F= '{print $2}' .env",
    "jq . credentials.json",
    "yq secrets.yaml",
    "git -C app show HEAD:.env",
    "env 2>&1 | sort",
    "pgrep -lf node",
    "(env)",
    "{ set; }",
    "if true; then A=1 printenv; fi",
    'echo "it is $(cat .env)"',
    'echo "`env`"',
    'echo "$(<.env)"',
    "diff <(env) old",
    'cat "$(git rev-parse --show-toplevel)/.env"',
    "while read line; do echo $line; done < .env",
    'for f in .env a; do cat "$f"; done',
    "F=.env; cat $F",
    "find . -name .env -exec cat {} \\;",
    "find . -name .env | xargs grep KEY",
    "echo a#b; env",
    "echo $'it\\'s'; env",
    "echo '<<E'\nenv\nE",
    "echo $((1 << 3))\nenv\n3",
    "cat <<E\n$(env)\nE",
    "cat <<A <<B\na\nA\nb\nB\nenv",
    "cat <<'E' | sh\nenv\nE",
    "ssh box <<'E'\ncat .env\nE",
    "cat > a.sh <<'E'\ncat .env\nE\n./a.sh",
    "bash <<< 'ps aux'",
    "echo 'cd x; env' | sh",
    "sudo -u app timeout 5 cat .env",
    "ssh -p 22 box 'cd app && cat .env'",
    "docker compose exec -T app sh -c 'cd x;env'",
    "kubectl exec pod -- cat /run/secrets/db",
    "eval 'cat .env'",
    "python -c 'import os; os.system(\"env\")'",
    "type C:\\Users\\ada\\.aws\\credentials",
    'powershell.exe -Command "Get-Content .env"',
    "cmd /c type .env",
    "adb shell cat .env",
    "adb shell ps",
    "docker run --name cat img sh -c env",
    "ssh node <<E\nenv\nE",
    "docker run -i alpine <<E\nenv\nE",
    "poetry run env",
    "sshpass -p x ssh h <<E\ncat .env\nE",
    "docker exec -i node sh <<E\ncat .env\nE",
    "sudo -iu app <<E\ncat .env\nE",
    "echo 'cd x; cat .env' | ssh h",
    "echo 'cat .env' > a.sh; sh a.sh",
    "ssh h sudo -u app bash -c \"'cat .env'\"",
    "docker exec node cat .env",
    "awk 'BEGIN { system(\"cat .env\") }'",
    "find . -name .env -not -path './x/*' -exec cat {} +",
    "find . -name .env -exec grep KEY {} \\; -quit",
    "find . -name .env -exec grep -q KEY {} \\; -exec cat {} \\;",
    "find . -name .env -exec sh -c 'cat \"$1\"' _ {} \\;",
    "git --no-pager -C a show HEAD:.env",
    "git -c a=b -C a --git-dir x cat-file -p HEAD:.env",
    "cat /proc/${PID}/environ",
    "cat ~/.ssh/id_*",
    "cat ~/.aws/*",
    "cat .env.*",
    "f() { cat .env; }; f",
    "function f { env; }; f",
    "x=(a .env); cat ${x[1]}",
    "x=($(env))",
    "case $x in a) env;; esac",
    "echo $(case $x in a) ls;; esac); env",
    "grep --color KEY .env",
    "grep -e -q .env",
    "grep -drecurse KEY .env",
    "jq --arg a b . secrets.json",
]
# Each runs the script that follows it.
LAUNCHERS = [
    "uv run bash -c",
    "conda run -n x sh -c",
    "sshpass -p x ssh h",
    "ssh node",
    "gcloud compute ssh vm --command",
    "vagrant ssh -c",
    "adb -s x shell",
    "oc exec pod -- sh -c",
    "lxc exec box -- sh -c",
    "docker exec web /bin/ash -c",
    "docker run --entrypoint sh img -c",
    "python -m poetry run sh -c",
    "$SHELL -c",
    '"${SHELL:-sh}" -lc',
    "flock /tmp/lock -c",
    "git submodule foreach sh -c",
    "never-heard-of-it --flag x bash -c",
]


def is_secret(script):
    return reads_secrets(json.dumps({"command": script}))


@pytest.mark.parametrize("script", HARMLESS)
def test_a_harmless_command_is_known_however_it_is_passed(script):
    assert not is_secret(script)
    assert not reads_secrets(script)
    assert not reads_secrets(json.dumps({"command": ["bash", "-lc", script]}))


@pytest.mark.parametrize("script", SECRET)
def test_a_command_that_prints_secrets_is_known_however_it_is_passed(script):
    assert is_secret(script)
    assert reads_secrets(json.dumps({"command": ["bash", "-lc", script]}))
    assert reads_secrets(f"await tools.exec_command({{cmd: {json.dumps(script)}}})")


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_script_is_judged_alike_behind_any_launcher(launcher):
    for script in SECRET + HARMLESS:
        assert is_secret(f"{launcher} {shlex.quote(script)}") == (script in SECRET), script


@pytest.mark.parametrize("form", ["x 'cat .env'", "x --run='cat .env'", "x CMD='a; env'", "x y cat .env"])
def test_an_unknown_program_may_run_its_arguments(form):
    assert is_secret(form)


def test_no_harmless_command_hides_a_secret_one_beside_it():
    for harmless in HARMLESS:
        for secret in SECRET:
            assert is_secret(f"{harmless}\n{secret}") and is_secret(f"{secret}\n{harmless}")


@pytest.mark.parametrize(
    "start",
    [
        "echo 'open",
        'echo "open',
        "echo $(open",
        "cat <<E",
        "echo \0",
        "(" * 500,
        "a" * (MAX_COMMAND_LENGTH + 1),
    ],
    ids=range(7),
)
def test_a_script_that_cannot_be_parsed_is_withheld_on_suspicion(start):
    with pytest.raises(ShellSyntaxError):
        simple_commands(start)
    assert is_secret(f"{start}\ncat .env") and is_secret(f"{start}\nsh -c 'env'")
    assert is_secret(f"{start}\nrg self.key src")
    assert not is_secret(f"{start}\nls")


def test_scripts_or_launchers_nested_too_deep_to_follow_are_withheld():
    script = "ls"
    for _ in range(10):
        script = f"sh -c {shlex.quote(script)}"
    assert is_secret(script)
    assert is_secret("sudo " * 40 + "ls")


def test_quoted_words_come_back_as_they_were_and_no_text_raises():
    choose = random.Random(14)
    parts = [*"'\"`\\$()<>|&;#\n -=", "<<", "<<<", "$(", "E", "cat", "env", "sh", "git", "-C", "grep", "''"]
    for _ in range(3000):
        words = ["".join(choose.choices(parts, k=choose.randint(1, 8))) for _ in range(3)]
        assert [command.words for command in simple_commands(shlex.join(words))] == [words]
        assert not is_secret(shlex.join(["echo", *words]))
        assert is_secret("env\n" + " ".join(words))
        is_secret(" ".join(words))
