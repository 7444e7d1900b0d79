"""Excerpts of conversations, in the manner of `cryo show`."""

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import BOLD, DIM, YELLOW, Styled
from cryo_daemon.cli.render.steps import StepsBetween
from cryo_daemon.cli.render.transcript import Transcript
from cryo_daemon.text.plurals import counted
from cryo_protocol.recall import Excerpt
from cryo_protocol.sessions import Session


def write_excerpt(
    cli: Invocation, excerpt: Excerpt, *, tools: bool, steps: StepsBetween | None = None
) -> None:
    summary = excerpt.session
    header = Session(summary.id, summary.title, summary.source, summary.model, summary.created_at)
    header.project = summary.project
    plain, in_full = (Transcript(cli, header, tools=shown, raw=False) for shown in (tools, True))
    plain.write_heading(len(excerpt.messages), summary.message_count)

    def remark(text: str) -> None:
        cli.out.line(Styled(f"[{text}]", DIM), "\n")

    if excerpt.at_start:
        remark("start of the conversation")
    for message in excerpt.messages:
        if between := steps.before(message.number) if steps else ():
            plain.write_steps(between)
        elif passed := excerpt.passed_over.get(message.number or 0):
            remark(counted(passed, "hidden message"))
        if is_target := message.number == excerpt.target:
            cli.out.line(Styled(">>> this one", f"{BOLD};{YELLOW}"))
        (in_full if is_target else plain).write_message(message, steps.at(message.number) if steps else ())
    plain.write_steps(steps.before(None) if steps else ())
    if excerpt.at_end:
        cli.out.line(Styled("[end of the conversation]", DIM))
