"""What must hold of the originals of any input. To check more than the fixtures:

python -m tests.vault.importing.round_trip FOLDER...
"""

import contextlib
import difflib
import io
import itertools
import json
import shutil
import sys
import tempfile
import traceback
import zipfile
from pathlib import Path
from unittest import mock

import zstandard

from cryo_daemon.ingest import registry
from cryo_daemon.ingest.findings import Options
from cryo_daemon.ingest.unpacking import ZSTD_MAGIC
from cryo_daemon.ingest.values import valid_text
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.originals import reread
from cryo_daemon.vault.originals.api import Destination, reread_sessions, restore_sessions
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.query.export import export_sessions
from cryo_daemon.vault.write import incremental
from cryo_daemon.vault.write.import_coordinator import run_import
from cryo_daemon.vault.write.import_path import import_path
from cryo_protocol.errors import BadInput


def ids(vault):
    return listing.select_ids(vault.reader(), subagents=True)


def exported(vault):
    pieces = []
    export_sessions(vault.reader(), ids(vault), pieces.append)
    sessions = {each["id"]: each for each in map(json.loads, b"".join(pieces).splitlines())}
    for session in sessions.values():
        session.pop("importer_version", None)
    return sessions


def differences(before, after):
    if before == after:
        return ""
    sides = (json.dumps(side, indent=0, sort_keys=True).splitlines() for side in (before, after))
    return "\n".join(line[:200] for line in itertools.islice(difflib.unified_diff(*sides, n=0), 2, 16))


@contextlib.contextmanager
def in_this_process():
    """A worker would be slow to start, and would not see what a test has changed."""

    def run(vault, job, task, **_):
        return run_import(vault, job, task, is_small=True)

    with mock.patch.object(reread, "run_import", run), mock.patch.object(incremental, "run_import", run):
        yield


@contextlib.contextmanager
def opened(folder):
    folder.mkdir()
    with contextlib.closing(Vault.open(folder)) as vault, in_this_process():
        yield vault


def _values(text):
    """The JSON value of a file, or those of its lines."""
    with contextlib.suppress(ValueError, RecursionError):
        return [json.loads(text)]
    values = []
    for line in text.split(b"\n"):
        with contextlib.suppress(ValueError, RecursionError):
            values.append(json.loads(line))
    return values


def _spelled(value):
    return valid_text(json.dumps(value, ensure_ascii=False))


def _within(value, depth=3):
    """An export holds its conversations a few levels down."""
    yield _spelled(value)
    for inner in (value.values() if isinstance(value, dict) else value) if depth else ():
        if isinstance(inner, dict | list):
            yield from _within(inner, depth - 1)


def _source_values(source):
    waiting = [path.read_bytes() for path in (source, *source.rglob("*")) if path.is_file()]
    while waiting:
        if (data := waiting.pop()).startswith(b"PK\3\4"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                waiting += map(archive.read, archive.namelist())
        elif data.startswith(ZSTD_MAGIC):
            waiting.append(zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read())
        else:
            values = (value for value in _values(data) if isinstance(value, dict | list))
            yield from itertools.chain.from_iterable(map(_within, values))


def _altered(restored, given):
    """The restored JSON that the source did not have, other than dumps of databases and redacted rows."""
    files = [_values(path.read_bytes()) for path in restored.rglob("*.json*") if path.is_file()]
    values = (value for values in files if values and "tables" not in values[0] for value in values)
    spelled = (_spelled(value) for value in values if isinstance(value, dict | list))
    return [text[:2000] for text in spelled if text not in given and "[redacted:" not in text]


def check(source, scratch, options=Options()):  # noqa: B008
    """Imports and then deletes `source`. Returns the export, and the folder that it was restored to."""
    with opened(scratch / "store") as vault:
        import_path(vault, source, source.name, options)
        given = set(_source_values(source))
        shutil.rmtree(source) if source.is_dir() else source.unlink()
        first = exported(vault)
        imported = [id for id, session in first.items() if session.get("importer")]

        def rereads_the_same():
            report = reread_sessions(vault, imported, UNATTENDED)
            assert not report.tally.problems and not report.skipped, report
            assert len(report.outcomes) == len(imported), report
            assert not (changes := differences(first, exported(vault))), changes

        rereads_the_same()
        restored = scratch / "restored"
        written = list(restore_sessions(vault.reader(), imported, Destination({}, restored)))
        assert not (faults := [each for each in written if each.outcome == "failed" or each.note]), faults
        assert not (altered := _altered(restored, given)), altered[:3]
        if imported:
            report = import_path(vault, restored, "restored", options)
            assert len(report.outcomes) == report.tally.unchanged == len(imported), report.tally
            assert not (changes := differences(first, exported(vault))), changes
        # A newer version's reading prevails, so this shows any fact that the original lacks.
        with contextlib.ExitStack() as stack:
            for importer in registry.importers():
                stack.enter_context(mock.patch.object(importer, "version", importer.version + 1))
            rereads_the_same()
    return first, restored


def main(folders):
    inputs = [path for folder in folders for path in sorted(Path(folder).iterdir())]
    conversations = failures = 0
    for path in inputs:
        with tempfile.TemporaryDirectory() as scratch:
            copy = (shutil.copytree if path.is_dir() else shutil.copy2)(path, Path(scratch, path.name))
            try:
                conversations += len(check(copy, Path(scratch))[0])
            except BadInput as fault:
                print(f"passed over: {fault}")
            except AssertionError:
                failures += 1
                print(f"FAILED {path}: {traceback.format_exc()}")
    print(f"{len(inputs)} inputs, {conversations} conversations, {failures} failures")
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:])))
