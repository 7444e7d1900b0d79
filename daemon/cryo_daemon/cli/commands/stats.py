from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked
from cryo_daemon.cli.output import BOLD, DIM, Styled
from cryo_daemon.cli.render.formatting import caller_zone, local_time, short_path, size
from cryo_daemon.text.printable import one_line
from cryo_daemon.text.times import format_utc
from cryo_protocol.archive import Stats

_MAX_SOURCES_ON_A_TERMINAL = 15


def stats(cli: Invocation, as_json: Json = False, masked: Masked = False) -> None:
    """Show how much the archive holds, and its size on disk.

    Examples:
        cryo stats
        cryo stats --json
    """
    from cryo_daemon.vault.query.api import archive_stats

    reader = cli.reader(masked=masked)
    found = archive_stats(reader)
    if as_json:
        cli.out.json(found)
        return
    (_write_for_terminal if cli.out.is_terminal else _write_for_pipe)(cli, found)
    if found.sources:
        _write_sources(cli, found.sources)
    else:
        explain_nothing(cli, reader)


def _write_for_terminal(cli: Invocation, found: Stats) -> None:
    rows = {
        "Store": short_path(cli.surroundings.store_as_given),
        "Conversations": f"{found.session_count:,}",
        "Messages": f"{found.message_count:,}",
    }
    if found.min_time is not None and found.max_time is not None:
        zone = caller_zone(cli.surroundings)
        rows["Begun"] = " to ".join(
            local_time(end, zone, "%Y-%m-%d") for end in (found.min_time, found.max_time)
        )
    rows["Text"] = size(found.text_bytes)
    rows["On disk"] = size(found.total_bytes)
    if found.original_bytes:
        rows["  text"], rows["  originals"] = size(found.stored_bytes), size(found.original_bytes)
        rows["  attachments"], rows["  index"] = size(found.attachment_bytes), size(found.index_bytes)
    elif found.index_bytes:
        rows["On disk"] += f", of which the index is {size(found.index_bytes)}"
    if found.source_bytes:
        rows["Sources"] = _against_sources(found)
    for label, value in rows.items():
        cli.out.line(Styled(f"{label:15}", DIM), value, hang=15)


def _write_for_pipe(cli: Invocation, found: Stats) -> None:
    rows = {
        "Active File:": found.active_file,
        "Total Sessions:": str(found.session_count),
        "Total Messages:": str(found.message_count),
        "Disk Usage:": f"{found.stored_bytes / 2**20:.2f} MB",
    }
    if found.min_time is not None and found.max_time is not None:
        rows["Time Range:"] = f"{format_utc(found.min_time)} to {format_utc(found.max_time)}"
    rows["Text Size:"] = size(found.text_bytes)
    rows["Stored Size:"] = size(found.stored_bytes)
    if found.text_bytes > found.stored_bytes > 0:
        rows["Stored Size:"] += f" ({found.stored_bytes / found.text_bytes:.0%} of the text)"
    rows["Index Size:"] = size(found.index_bytes)
    if found.source_bytes:
        rows["Originals Size:"], rows["Attachments Size:"] = (
            size(found.original_bytes),
            size(found.attachment_bytes),
        )
        rows["Sources Size:"] = _against_sources(found)
    cli.out.line("Database Statistics\n===================")
    cli.out.lines(f"{label:18}{value}" for label, value in rows.items())


def _against_sources(found: Stats) -> str:
    share = found.total_bytes / found.source_bytes
    return size(found.source_bytes) + f" (the whole store is {share:.0%} of that)" * (share < 1)


def _write_sources(cli: Invocation, sources: dict[str, int]) -> None:
    ranked = sorted(sources.items(), key=lambda source: (-source[1], source[0]))
    if cli.out.is_terminal and (rest := ranked[_MAX_SOURCES_ON_A_TERMINAL:]) and len(rest) > 1:
        ranked[-len(rest) :] = [(f"({len(rest)} other sources)", sum(count for _, count in rest))]
    digits = len(str(max(count for _, count in ranked)))
    cli.out.line("\n", Styled("By source" if cli.out.is_terminal else "Sessions by Source", BOLD))
    cli.out.lines(f"  {count:{digits}}  {one_line(name) or '(none)'}" for name, count in ranked)
