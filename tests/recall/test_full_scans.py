"""Searches with no word for the index to go by, over more text than the daemon reads by itself."""

import json


def test_a_worker_screens_whole_pieces_and_misses_nothing(cryo):
    def chat(name, *said):
        return {"id": name, "messages": [{"role": "user", "content": text} for text in said]}

    filler = [chat(f"f{number}", *["nothing here"] * 40) for number in range(100)]
    cryo.add(
        [chat("whole", "before", "call 555-0100 ☃", "after"), chat("split", "call", "555-0100"), *filler]
    )

    def found(mode, text):
        lines = cryo.ok("search", "--json", "--mode", mode, "--limit", "5", "--", text).splitlines()
        return sorted(json.loads(line)["id"] for line in lines)

    assert found("regex", r"call\s\d{3}") == found("exact", "☃") == ["whole"]
    assert found("regex", r"^555") == found("regex", r"\A555") == found("regex", r"(?-m)^555") == ["split"]
