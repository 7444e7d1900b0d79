import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cryo_daemon.text.redaction import Redactor
from tests.text.invented import B62, FENCE, GITHUB, HEX, PASSWORD, VENDOR_KEYS, noise, pem

redact = Redactor().text

# The secret goes where the § is.
PASSWORD_PLACES = [
    "DB_PASSWORD=§",
    "export PGPASSWORD=§ && psql",
    'password = "§"',
    "password: §\nuser: ada",
    "conn(passwd='§', db='x')",
    '{"password": "§"}',
    r"{\"password\": \"§\"}",
    "env['SMTP_PASS'] = '§'",
    'password: str = "§"',
    "'password' => '§',",
    "<password>§</password>",
    "**Password:** §",
    "Server=db;User Id=sa;Pwd=§;Encrypt=true",
    "login --password § --verbose",
    "login --db-password=§",
    "mysql -u root -p§ shop",
    "sshpass -p '§' ssh box",
    "docker login -u ada -p §",
    "redis-cli -h cache -a § ping",
    "curl -s -u ada:§ example.org",
    "CREATE USER ada IDENTIFIED BY '§';",
    "alter role ada with password '§';",
    "db.example.org:5432:shop:ada:§",
    "machine example.org login ada password §",
    "my password is §.",
    "The password for the router is `§`",
    '$env:DB_PASSWORD = "§"',
    "set DB_PASSWORD=§",
    'ConvertTo-SecureString "§" -AsPlainText',
    "net user ada § /add",
    r"net use Z: \\nas\share /user:ada §",
    "cmdkey /add:nas /user:ada /pass:§",
]
PLACES = [
    *(("password", place, PASSWORD) for place in PASSWORD_PLACES),
    ("password", "POSTGRES_PASSWORD: §\n", "sword" + "fish"),
    ("password", 'KEY_PASSPHRASE="§"', "four plain words here"),
    ("password", "PASSWORD=§", "pä" + "ßwort9"),
    ("url-password", "postgres://ada:§@db/shop", PASSWORD),
    ("url-password", "redis://:§@cache", "p@" + "ss9word"),
    ("secret", "API_KEY=§", HEX),
    ("secret", "client_secret: §", HEX),
    ("secret", "const authToken = '§';", HEX),
    ("secret", "X-Api-Key: §", HEX),
    ("secret", "https://example.org/v1?access_token=§&page=2", HEX),
    ("secret", "https://example.org/blob?sv=2024&sig=§", noise(30) + "%3D"),
    ("secret", "AccountName=a;AccountKey=§;EndpointSuffix=x", noise(86) + "=="),
    ("secret", "aws_secret_access_key = §", noise(19) + "/" + noise(20)),
    ("secret", "deploy --token §", HEX),
    ("secret", "- name: DB_PASSWORD\n  value: §\n", PASSWORD),
    ("secret", 'setx API_TOKEN "§"', HEX),
    ("secret", "define('DB_PASSWORD', '§');", PASSWORD),
    ("secret", 'SECRET_KEY = "§"', noise(5000)),
    ("authorization", "Authorization: Bearer §", HEX),
    ("authorization", "-H 'authorization: Basic §' -v", noise(18) + "=="),
    ("authorization", '{"Authorization": "Token §"}', HEX),
    ("cookie", "Cookie: §\nHost: x", f"theme=dark; sid={HEX}"),
    ("webhook", "https://hooks." + "slack.com/§", "services/T0123/B0456/" + noise(24)),
    ("webhook", "https://discord.com/§", "api/webhooks/123456789/" + noise(68)),
]

ORDINARY = [
    "",
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "sha256:" + HEX + HEX,
    "id 3f2b8c1e-7a4d-4e9b-b1c6-5d8e2f0a9c47 and 3F2B8C1E-7A4D-4E9B-B1C6-5D8E2F0A9C47",
    "0x52908400098527886E0F7030069857D2E4169EE7",
    "/Users/ada/Projects/Kiln2/3f2b8c1e-7a4d-4e9b-b1c6-5d8e2f0a9c47/src/MainView",
    "https://docs.example.org/document/d/" + noise(44) + "/edit",
    '"integrity": "sha512-' + noise(86) + '=="',
    "data:image/png;base64," + noise(400),
    "ssh-ed25519 " + noise(68) + " ada@laptop",
    pem("CERTIFICATE"),
    pem("PUBLIC KEY"),
    "toolu_01" + noise(22) + "__vscode-1757719443079",
    "class AbstractHttp2ConnectionHandlerBuilderFactoryV2Impl",
    "e|-----------------17-15-17b19r17-15----------------------12--|",
    "task-management-and-scheduling-system sk-toggleable__label-arrow-before",
    f'if line.startswith("{FENCE}BEGIN PRIVATE KEY{FENCE}"): end = "{FENCE}END PRIVATE KEY{FENCE}"',
    'password = input("Password: ") + other("x")',
    "password = request.form['password']",
    "connect(user=user, password=password1)",
    "password: string;",
    "MIN_PASSWORD: Final[int]",
    'API_KEY=os.environ["API_KEY"]',
    "API_KEY=your_api_key_here\nTOKEN=${TOKEN}\nPASSWORD=<password>\nSECRET=********",
    "OPENAI_API_KEY=sk-" + "x" * 40,
    "PWD=/home/ada/kiln OLDPWD=/tmp",
    "PRIVATE_KEY=./keys/server.pem",
    "max_tokens=4096, token = tokens[i], key=lambda row: row[1], eos_token='<|endoftext|>'",
    "{password:!0,range:!0,search:!0}",
    "arn:aws:secretsmanager:eu-west-1:1:secret:prod/db-2",
    'headers = {"Authorization": f"Bearer {token}", "authorization": "Basic " + encode("x")}',
    "Authorization: required. The bearer instruments matured.",
    "The password is incorrect. Use the --password option, or mysql -u root -p shop.",
    "postgres://user:password@localhost:5432/db http://example.org:8080/a@b",
    "mkdir -p build && docker run -p 8080:80 image",
    "src/main.rs:1204:error:expected:semicolon",
    "密码是什么？ Пароль не подходит. \ud800",
]


@pytest.mark.parametrize(("kind", "key"), VENDOR_KEYS, ids=[kind for kind, _ in VENDOR_KEYS])
@pytest.mark.parametrize("place", ["§", "Use §, then stop.", "密钥§。", r"one\n§\ntwo", "X_KEY='§'"])
def test_a_key_is_known_by_its_shape(kind, key, place):
    named = "secret" if kind == "token" and "KEY" in place else kind
    assert redact(place.replace("§", key)) == place.replace("§", f"[redacted:{named}]")


@pytest.mark.parametrize(("kind", "place", "secret"), PLACES, ids=[place for _, place, _ in PLACES])
def test_a_secret_is_known_by_its_context(kind, place, secret):
    assert redact(place.replace("§", secret)) == place.replace("§", f"[redacted:{kind}]")


@pytest.mark.parametrize("text", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_text_comes_back_as_the_same_object(text):
    assert redact(text) is text


@pytest.mark.parametrize(
    "place",
    [
        "пароль: §",
        "Мой пароль §, не забудь",
        "ПАРОЛЬ=§",
        "Пароль от роутера — §.",
        "войди с паролем «§»",
        "**Пароль:** `§`",
        "Das Passwort lautet §.",
        "Kennwort für den Router: §",
        "WLAN-Passwort: „§“",
        "mi contraseña es §",
        '{"contraseña": "§"}',
        "Le mot de passe est : §",
        "a senha do banco é §",
        "hasło: §",
        "şifre: §",
        "密码：§，谢谢",
        "我的密码是§。",
        "密碼為「§」",
        "パスワードは§です",
        "비밀번호는 §입니다",
        "كلمة المرور: §",
        "पासवर्ड: §",
        "пароль администратора: §",
        "Passwort des lokalen Admins: §",
        "пароль § логин: ada",
        "Password for admin: §",
        "mot de passe\u202f: §",
        "Mot de passe\u00a0:\u00a0§",
        "password\u00a0: §",
        "Пароль:\n§\nЛогин: ada",
        "**Пароль базы:**\r\n\r\n  `§`",
        "密码：\n```\n§\n```",
        "Password:\n§",
    ],
)
def test_a_password_is_known_in_other_languages(place):
    once = redact(place.replace("§", "Otter7Lamp41"))
    assert once == place.replace("§", "[redacted:password]") and redact(once) is once


@pytest.mark.parametrize(
    "text",
    [
        "Пароль: обязательное поле. Пароль должен быть длиннее 12 символов.",
        "Das Passwort ist falsch. Passwort: <dein Passwort>",
        'contraseña = input("Contraseña: ")',
        '{"senha": "Senha", "Passwort": "Password"}',
        "密码为8-16位，密码是SHA256加密的。密码：********",
        "パスワードはbcryptで保存します",
        "Пароль изменён: 12.03.2024. Пароль должен содержать:\n- цифры",
        "if not password:\n    sha256sum = None",
        "for c in password:\n    total+=ord(c)",
        "if c in password:\n\tcount+=1",
        "password:\n  oauth2client:\n",
    ],
)
def test_talk_of_passwords_in_other_languages_stays(text):
    assert redact(text) is text


def test_a_private_key_goes_even_when_cut_short_or_numbered():
    lines = pem("EC PRIVATE" + " KEY").splitlines()
    assert redact("\n".join(lines[:-1]) + "\nand so on") == "[redacted:private-key]\nand so on"
    assert redact("\n".join(f"{n}→{line}" for n, line in enumerate(lines))) == "0→[redacted:private-key]"


@pytest.mark.parametrize("alphabet", [B62, B62 + "+/", B62 + "-_"])
def test_nearly_every_random_token_is_caught(alphabet):
    tokens = [noise(43, alphabet, seed) for seed in range(2000)]
    assert sum(redact(token) is token for token in tokens) < 40


def test_known_secrets_go_longest_first_and_leave_no_tail():
    redactor = Redactor(["Otter.Lamp(41", "Otter.Lamp(41)Moss", "Moss-Ägypten-77", "redacted", ""])
    assert redactor.text("a Otter.Lamp(41)Moss-Ägypten-77 b") == "a [redacted:known] b"
    assert redactor.text("[redacted:known]") == "[redacted:known]"


def test_ten_thousand_known_secrets():
    known = [noise(30, seed=seed) for seed in range(10_000)]
    assert Redactor(known).text(f"a{known[7777]}b") == "a[redacted:known]b"


def test_a_used_redactor_can_be_pickled_and_shared_between_threads():
    redactor = Redactor(["Otter.Lamp.41"])
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(redactor.text, ["Otter.Lamp.41"] * 100)) == {"[redacted:known]"}
    assert pickle.loads(pickle.dumps(redactor)).text("Otter.Lamp.41") == "[redacted:known]"
    assert "Otter" not in repr(redactor)


def test_nothing_is_compiled_before_the_first_text():
    program = "import sys, cryo_daemon.text.redaction as r; r.Redactor(['a']); sys.exit('re2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_any_mixture_is_redacted_once_and_for_all():
    rng = random.Random(1)
    whole = [place.replace("§", secret)[:200] for _, place, secret in PLACES] + [
        key for _, key in VENDOR_KEYS
    ]
    pieces = [*whole, *ORDINARY, *"\"'\\ \n=:é東", "[redacted:password]"]
    for _ in range(3000):
        chosen = rng.choices(pieces, k=rng.randint(1, 6))
        cut = [piece[rng.randint(0, len(piece)) :] if rng.random() < 0.3 else piece for piece in chosen]
        once = redact(
            "".join(piece[: rng.randint(0, len(piece))] if rng.random() < 0.3 else piece for piece in cut)
        )
        assert redact(once) is once


# Work that grew with the square of these lengths would run into the suite's time limit.
@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "key=" + "k" * 200,
        "curl " * 40 + "mysql -p ",
        "://a:",
        "eyJ",
        "пароль от a ",
        "密码是「",
        f"{FENCE}BEGIN PRIVATE KEY{FENCE} . ",
    ],
)
def test_a_secret_is_found_after_megabytes_of_near_misses(unit):
    assert redact(unit * (1_000_000 // len(unit)) + f"\n\n. {GITHUB}").endswith(". [redacted:github-token]")
