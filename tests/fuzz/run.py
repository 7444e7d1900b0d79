"""Fuzz one reader with atheris. It is no part of the suite, and atheris is no dependency.

    pip install atheris
    python -m tests.fuzz.run segment /tmp/work -max_total_time=60

It carries on after a failure, and keeps in `WORK/finds` one input for each line that raised. Once
mended, a find goes into `finds/` here, where `test_finds.py` replays it.
"""

import contextlib
import random
import resource
import sys
import traceback
from pathlib import Path

import atheris
import msgspec

with atheris.instrument_imports(
    include=["cryo_daemon.store", "cryo_daemon.index", "cryo_daemon.server.connection"]
):
    from tests.fuzz.targets import TARGETS

name, work, *flags = sys.argv[1:]
target, seeds = TARGETS[name]
corpus, finds = Path(work, name), Path(work, "finds")
for folder in (corpus, finds):
    folder.mkdir(parents=True, exist_ok=True)
sound = list(seeds())
for number, seed in enumerate(sound):
    (corpus / f"seed-{number}").write_bytes(seed)
# So that a reader which believes a vast length raises, rather than take the machine's memory.
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


def attempt(data):
    try:
        target(data)
    except Exception as error:
        ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "cryo_" in frame.filename]
        place = f"{Path(ours[-1].filename).stem}-{ours[-1].lineno}" if ours else "target"
        if not (find := finds / f"{name}-{type(error).__name__}-{place}").exists():
            find.write_bytes(data)


def altered(value, choose):
    """The value with one thing in it changed."""
    if isinstance(value, list) and value and choose.random() < 0.95:
        [place] = choose.choices(range(len(value)), [len(repr(item).split(",")) for item in value])
        put = choose.choices([[altered(value[place], choose)], [], [value[place]] * 2], [18, 1, 1])[0]
        return [*value[:place], *put, *value[place + 1 :]]
    if isinstance(value, dict) and value:
        key = choose.choice(list(value))
        return value | {key: altered(value[key], choose)}
    if isinstance(value, bytes) and value:
        place = choose.randrange(len(value))
        return choose.choice(
            [value[:place] + choose.randbytes(1) + value[place + 1 :], value[:place], value * 2]
        )
    if type(value) is int:
        return choose.choice([value + 1, value - 1, 0, -1, 7, 300, 2**31 - 1, 2**40, 2**63 - 1, 2**64 - 1])
    return choose.choice(
        [None, True, False, 0, 9, "", "a", "ca", b"", b"x", [], [[2, 9]], [[3, 1]], {0: [[1, 1]]}]
    )


def mutate(data, most, seed):
    """Blind changes seldom leave MessagePack that decodes, so most are made to the value instead."""
    choose = random.Random(seed)
    if choose.random() < 0.75:
        data = choose.choice([data or sound[0], *sound])
        with contextlib.suppress(ValueError, OverflowError, TypeError, RecursionError, msgspec.DecodeError):
            first = bytes([data[0] ^ 128]) if choose.random() < 0.1 else data[:1]
            return (first + msgspec.msgpack.encode(altered(msgspec.msgpack.decode(data[1:]), choose)))[:most]
    return atheris.Mutate(data, most)


options = ["-timeout=30", "-len_control=0", "-mutate_depth=1", f"-artifact_prefix={finds}/{name}-", *flags]
atheris.Setup([sys.argv[0], str(corpus), *options], attempt, custom_mutator=mutate)
atheris.Fuzz()
