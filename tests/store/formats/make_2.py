"""Write the fixture of format 2: `python -m tests.store.formats.make_2`. Delete this at the release."""

import json
import shutil
import tempfile
from pathlib import Path

from cryo_daemon.store import files
from cryo_daemon.vault.write.admission import Sender
from tests.originals import sources
from tests.originals.sources import call, chatgpt, note, picture, pictured, result, row
from tests.store import model as do
from tests.store import rig

FOLDER = Path(__file__).parent / "2"
SCRIPT = "for cone in 6 10; do fire --cone $cone; done  # both glazes"
EMBEDDED = json.dumps({"prompt": "Why did the glaze crawl?", "n": 1}, separators=(",", ":"))
# Between them, these rows have every kind of placeholder.
ROWS = [
    pictured(0, "Why did the glaze crawl?", picture(0)),
    note("Why did the glaze crawl?") | {"column": EMBEDDED, "odd": "\ufdd0c"},
    call(1, {"command": SCRIPT}),
    result(
        2, "     1→cone six\n     2→cone ten", toolUseResult={"ran": SCRIPT, "file": "cone six\ncone ten"}
    ),
    b'{"torn',
    row(3, "It was too thick.", role="assistant", raw=json.dumps({"command": SCRIPT}, separators=(",", ":"))),
    pictured(4, "And this one?", picture(1)),
]
EXPORT = chatgpt("export", "What is a cone?", "A measure of heat work.")


def make(vault):
    sources.pipe(vault, ROWS[:6])
    sources.pipe(vault, [pictured(0, "A wombat that is purged", picture(2), "purged")])
    for operation in (do.purge("purged"), do.optimise):
        operation.do(vault)
    sources.pipe(vault, [[EXPORT]], files=[("cones.txt", b"six, ten")])
    sources.pipe(vault, ROWS, Sender.AUTOMATIC)


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "store").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temp:
        make(vault := rig.opened(Path(temp)))
        for path in vault.folder.iterdir():
            if path.name == files.MANIFEST or files.parse(path.name):
                shutil.copyfile(path, FOLDER / "store" / path.name)
        (FOLDER / "export.jsonl").write_bytes(
            b"".join(line + b"\n" for line, *_ in rig.exported(vault).values())
        )
    (FOLDER / "s.jsonl").write_bytes(sources.jsonl(ROWS))
    (FOLDER / "export.json").write_bytes(sources.jsonl([EXPORT]))
