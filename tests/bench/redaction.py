"""Redaction's speed, and what it alters, on a corpus of sessions in JSON Lines.

    python tests/bench/redaction.py CORPUS.jsonl [--show]

`--show` prints each altered line. That may print real secrets.
"""

import argparse
import re
import time
from collections import Counter
from pathlib import Path

import msgspec

from cryo_daemon.text.redaction import Redactor
from cryo_protocol.sessions import Session


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    sessions = msgspec.json.Decoder(Session).decode_lines(options.corpus.read_bytes())
    texts = [message.content for session in sessions for message in session.messages]
    megabytes = sum(len(text.encode()) for text in texts) / 1e6

    redactor = Redactor()
    print(f"first text: {cpu_seconds(redactor.text, ['hello']) * 1000:.0f} ms")
    for run in ("cold", "warm", "warm"):
        seconds = cpu_seconds(redactor.session, sessions)
        print(f"{run}: {megabytes:.1f} MB in {seconds:.2f} s of CPU, {megabytes / seconds:.0f} MB/s")

    altered = [text for text in texts if redactor.text(text) is not text]
    print(f"altered {len(altered)} of {len(texts)} messages")

    def kinds(text):
        return re.findall(r"\[redacted:([a-z-]+)\]", redactor.text(text))

    for kind, count in Counter(kind for text in altered for kind in kinds(text)).most_common():
        print(f"{count:6} {kind}")
    if options.show:
        for text in altered:
            kept = set(redactor.text(text).splitlines())
            for line in text.splitlines():
                if line not in kept:
                    print(f"{','.join(kinds(line))}\t{line.strip()[:200]}")


def cpu_seconds(function, items):
    start = time.process_time()
    for item in items:
        function(item)
    return time.process_time() - start


if __name__ == "__main__":
    main()
