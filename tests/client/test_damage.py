"""No front end lets a part pass for the whole."""

import json
import random

import pytest

from cryo_protocol.errors import Damaged
from tests.mcp.rig import Shim
from tests.server.rig import chat


def test_damage_that_a_read_meets_is_told_to_every_kind_of_client(cryo):
    # Noise does not compress, so the middle of the segment is in its block.
    cryo.add(chat("hurt", random.Random(0).randbytes(8000).hex()))
    cryo.ok("flush")
    cryo.stop()
    (segment,) = cryo.db.glob("*.seg")
    data = bytearray(segment.read_bytes())
    data[len(data) // 2] ^= 1
    segment.write_bytes(data)

    with pytest.raises(Damaged, match="hurt"):
        cryo.client().read("hurt")
    assert cryo.run("show", "hurt").returncode == 1
    with Shim(cryo) as shim:
        assert "damaged" in shim.blocks("read_session", id="hurt")[-1]
        (resource,) = shim.ask("resources/read", uri="cryo://session/hurt")["result"]["contents"]
        assert "damaged" in json.loads(resource["text"])["warning"]
