"""Searches that the index cannot narrow, over more text than the daemon reads by itself."""

import json

from cryo_daemon.vault.write import add
from cryo_protocol.sessions import Message, Session


def test_a_worker_screens_whole_deltas_and_misses_nothing(cryo):
    def chat(name, *said):
        return {"id": name, "messages": [{"role": "user", "content": text} for text in said]}

    filler = [chat(f"f{number}", *["nothing here"] * 40) for number in range(100)]
    cryo.add(
        [chat("whole", "before", "call 555-0100 ☃", "after"), chat("split", "call", "555-0100"), *filler]
    )

    def found(mode, text):
        lines = cryo.ok("search", "--json", "--mode", mode, "--limit", "5", "--", text).splitlines()
        return sorted(json.loads(line)["id"] for line in lines)

    assert found("regex", r"\w\s\d{3}") == found("exact", "☃") == ["whole"]
    assert found("regex", r"^5{3}") == found("regex", r"\A5{3}") == found("regex", r"(?-m)^5{3}") == ["split"]


def test_a_scan_that_has_read_every_candidate_knows_its_total(archive):
    add.add_sessions(archive.vault, [Session(f"s{n}", messages=[Message("user", "a")]) for n in range(250)])
    archive.add("snow", "a ☃")
    for text, total in (("☃", 1), ("<=>", 0)):
        results = archive.search(text, mode="exact", limit=20)
        assert (results.total, results.total_is_exact) == (total, True)
