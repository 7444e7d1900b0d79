import os

import pytest

from cryo_daemon.text.known_secrets import collect_known_secrets
from cryo_daemon.text.redaction import Redactor
from cryo_protocol.errors import BadInput
from tests.text.invented import HEX, noise

KEY = noise(30)
ENV = f"""# Settings
export DB_PASS="Otter lamp, 41!"
SOME_LONG_VARIABLE_NAME_OF_OURS={HEX}
SHORT=Ab1
MODE=development-server
HOME_DIR=/Users/Ada/Projects/KilnControllerFirmware
SITE=https://Example.org/Some/Long/Path/Of/Many/Parts
{KEY}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_values_and_tokens_are_collected_longest_first(tmp_path, encoding, newline):
    (tmp_path / "keys").write_text(ENV, encoding, newline=newline)
    assert collect_known_secrets([tmp_path / "keys"]) == [HEX, KEY, "Otter lamp, 41!"]


def test_a_folder_is_searched_but_for_binary_large_and_special_files(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "a.json").write_text(f'{{"key": "{KEY}", "other":"Otter-lamp-41"}}')
    (tmp_path / "binary").write_text(f"\0 {HEX}")
    (tmp_path / "large").write_text(f"{HEX}\n" * 40_000)
    (tmp_path / "loop").symlink_to(tmp_path)
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
    assert collect_known_secrets([tmp_path]) == [KEY, "Otter-lamp-41"]


def test_a_very_long_value_goes_whole(tmp_path):
    value = "!".join(noise(20, seed=seed) for seed in range(50))
    (tmp_path / "keys").write_text(f"A={value}")
    assert Redactor(collect_known_secrets([tmp_path])).text(f"({value})") == "([redacted:known])"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("x" * 2_000_000, "1 MB"),
        ("\n".join(f"a=Value-{n:06}" for n in range(10_001)), "10,000"),
    ],
    ids=["missing", "large", "many"],
)
def test_an_unusable_file_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "keys").write_text(content)
    with pytest.raises(BadInput, match=f"keys: .*{cause}"):
        collect_known_secrets([tmp_path / "keys"])
