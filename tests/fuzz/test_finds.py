"""The inputs with which the fuzzer (`run.py`) made a reader raise. Each is named for its target."""

from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS

FINDS = sorted((Path(__file__).parent / "finds").iterdir())


@pytest.mark.parametrize("find", FINDS, ids=lambda find: find.name)
def test_what_the_fuzzer_found_is_read_without_raising(find):
    target, _ = TARGETS[find.name.split("-")[0]]
    target(find.read_bytes())


@pytest.mark.parametrize("name", TARGETS)
def test_the_harness_still_fits_the_readers(name):
    target, seeds = TARGETS[name]
    assert [target(seed) for seed in seeds()]
