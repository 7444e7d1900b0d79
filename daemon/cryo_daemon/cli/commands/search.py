from typing import Annotated

import typer

from cryo_daemon.cli.advice import explain_no_match, explain_undated
from cryo_daemon.cli.filter_options import NO_FILTERS, filters_in_text, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Excluded, Masked, Pager, SearchMode, as_text
from cryo_daemon.cli.output import BOLD, DIM, Output, Styled
from cryo_daemon.cli.render.hits import plain_hit, write_hit
from cryo_daemon.cli.render.message_hits import write_message_hits
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Filters, Hit, Query, Results

_HITS_ON_A_TERMINAL = 20


@with_filters()
def search(
    cli: Invocation,
    words: Annotated[list[str] | None, typer.Argument(metavar="QUERY")] = None,
    mode: SearchMode = "auto",
    excluded: Excluded = None,
    filters: Filters = NO_FILTERS,
    within: Annotated[
        str | None, typer.Option("--in", metavar="ID", help="List the matching messages of one conversation.")
    ] = None,
    messages: Annotated[
        bool, typer.Option("--messages", help="List every matching message, as grep does.")
    ] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit", "-n", metavar="N", min=1, help="Show at most N hits. A terminal shows 20 by default."
        ),
    ] = None,
    offset: Annotated[int, typer.Option(metavar="N", min=0, help="Skip the first N hits.")] = 0,
    snippets: Annotated[
        bool, typer.Option("--snippets", help="Print the matching text, even when output is piped.")
    ] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Say how each hit got its score.")] = False,
    as_json: Annotated[
        bool,
        typer.Option(
            "--json",
            help="Print conversations as lines of JSON, or hits with --snippets or --explain.",
        ),
    ] = False,
    fuzzy: Annotated[
        bool | None,
        typer.Option(
            "--fuzzy/--no-fuzzy",
            help="Correct typos, and add hits by meaning. A terminal does this by default.",
        ),
    ] = None,
    fold: Annotated[
        bool, typer.Option(" /--no-fold", help="List subagents separately instead of under their parent.")
    ] = True,
    masked: Masked = False,
    pager: Pager = False,
) -> None:
    """Find conversations, best first.

    With up to three words, a conversation must contain all of them. A longer query is taken as a question,
    and any of its words may match.

    Put an exact phrase in double quotes. Write OR between two words to accept either, and end a word with *
    to accept any ending. title:WORD looks only in titles, and filters can be written as source:NAME. Put --
    before a query that starts with two dashes.

    Examples:
        cryo search nginx timeout
        cryo search '"connection refused"' --after 30d --not docker
        cryo search 'nginx OR apache' 'kube*' source:codex
        cryo search how did we fix the flaky upload test
        cryo search timeout --in 6f1c2a
        cryo search --mode exact -- --no-verify
    """
    from cryo_daemon.vault.query.api import export_sessions, search_archive, search_messages

    if not words and filters == NO_FILTERS:
        cli.fail("Missing argument 'QUERY'.")
    messages |= within is not None
    if messages and explain:
        cli.fail("--explain is about the order of conversations. It does not go with --in or --messages.")
    on_terminal = cli.out.is_terminal and not as_json
    text = as_text(" ".join(words or ()))
    query = Query(
        text=text,
        mode=mode,
        filters=filters,
        exclude=tuple(map(as_text, excluded or ())),
        limit=_HITS_ON_A_TERMINAL if limit is None and on_terminal else limit,
        offset=offset,
        snippets=snippets or on_terminal,
        explain=explain,
        count=on_terminal,
        advise=on_terminal,
        fuzzy=on_terminal if fuzzy is None else fuzzy,
        fold_subagents=fold and on_terminal,
        text_filters=filters_in_text(cli, text, mode),
    )
    reader = cli.reader(masked=masked)
    if messages:
        results = search_messages(reader, query, within and as_text(within))
    else:
        results = search_archive(reader, query)
    _say_corrections(results, cli.out if on_terminal else cli.err)
    if as_json and (snippets or explain or messages):
        for hit in results.hits:
            cli.out.json(hit)
    elif as_json:
        export_sessions(reader, [hit.session.id for hit in results.hits], cli.out.raw_json, "original")
    elif not results.hits and not (on_terminal and offset and results.total):
        cli.out.line("No matches found.")
        if results.suggestion:
            cli.out.line("Did you mean: ", Styled(one_line(results.suggestion), BOLD))
        explain_no_match(cli, reader, query)
    elif messages:
        write_message_hits(cli, results, offset)
    elif on_terminal:
        _write_cards(cli, results, offset)
        explain_undated(cli, (hit.session for hit in results.hits), query.filters)
    else:
        cli.out.lines(plain_hit(hit, _explanation(hit)) for hit in results.hits)
    if on_terminal and (word := results.negated):
        cli.out.hint(f"-{word} was searched for. To leave a word out, say `--not {word}`.")
    for note in results.notes:
        cli.err.line(Styled(note, DIM))


def _say_corrections(results: Results, out: Output) -> None:
    if results.corrected:
        advice = Styled(" (--no-fuzzy keeps your spelling)", DIM)
        out.line("Searched for: ", Styled(one_line(results.corrected), BOLD), advice)
    if results.also_searched:
        out.line("Also searched for: ", Styled(one_line(", ".join(results.also_searched)), BOLD))


def _write_cards(cli: Invocation, results: Results, offset: int) -> None:
    for hit in results.hits:
        write_hit(cli, hit, _explanation(hit))
    seen = offset + len(results.hits)
    if results.hits and seen < results.total:
        rest = f"{results.total - seen:,} more" if results.total_is_exact else "There may be more"
        footer = f"{rest}. See them with --offset {seen} or a higher --limit."
    elif results.hits:
        footer = f"{counted(results.total, 'conversation')}. Read one with: cryo show ID"
    elif results.total_is_exact:
        footer = f"{counted(results.total, 'conversation')} in all."
    else:
        footer = f"No matches after the first {offset:,}."
    cli.out.line(Styled(footer, DIM))


def _explanation(hit: Hit) -> str | None:
    if hit.signals is None:
        return None
    shares = ", ".join(f"{name} {share:.2f}" for name, share in hit.signals.items() if share)
    return f"score {hit.score:.2f}" + (f": {shares}" if shares else "") + f"; matched: {hit.tier}"
