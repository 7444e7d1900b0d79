"""The room that one Claude Code transcript takes under eight session ids.

    python -m tests.bench.copies TRANSCRIPT.jsonl

The copies keep the rows' uuids or get fresh ones. They are added together, or one at a time with a pause
for the background merges.
"""

import argparse
import re
import tempfile
import time
import uuid
from pathlib import Path

from tests.bench.compare.ours import throwaway

COPIES = 8
# The daemon merges small segments once it has been quiet for five seconds.
PAUSE_SECONDS = 5.5


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("transcript", type=Path)
    transcript = parser.parse_args().transcript
    measure("one copy", [transcript])
    for uuids in ("same", "fresh"):
        with tempfile.TemporaryDirectory() as name:
            copies = [write_copy(transcript, Path(name), uuids == "fresh") for _ in range(COPIES)]
            measure(f"{uuids} uuids, together", [Path(name)])
            measure(f"{uuids} uuids, one at a time", copies)


def write_copy(transcript, folder, fresh):
    text = transcript.read_text(encoding="utf-8")
    old = [transcript.stem, *(re.findall(r'"uuid": ?"([0-9a-f-]{36})"', text) if fresh else ())]
    new = {id: str(uuid.uuid4()) for id in old}
    path = folder / f"{new[transcript.stem]}.jsonl"
    text = re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}", lambda found: new.get(found[0], found[0]), text)
    path.write_text(text, encoding="utf-8")
    return path


def measure(label, paths):
    with tempfile.TemporaryDirectory() as home, throwaway(Path(home)) as cryo:
        for path in paths:
            cryo.cryo("add", path)
            cryo.cryo("flush")
            time.sleep(PAUSE_SECONDS)
            cryo.settle()
        added = room(cryo.db)
        cryo.cryo("optimise", "--yes")
        print(f"{label}: {added}; optimised: {room(cryo.db)}", flush=True)


def room(db):
    segments, indexes = (sum(path.stat().st_size for path in db.glob(glob)) for glob in ("*.seg", "*.idx"))
    return f"{segments / 1e3:.0f} KB and {indexes / 1e3:.0f} KB of index"


if __name__ == "__main__":
    main()
