"""The manual's lists of commands, MCP tools and methods. To update: `python -m tests.docs.generate`."""

import inspect
import json
import re

from cryo_client import Client
from cryo_daemon.cli import commands
from cryo_daemon.cli.argparser.parsing import Group
from tests.docs.manual import PAGES, ROOT, read

GENERATED = re.compile(r"(?s)(<!-- generated: (.+?) -->\n).*?(<!-- end -->)")


def summary(docstring):
    return docstring.partition("\n")[0]


def command_lines():
    for heading, names in commands.SECTIONS.items():
        yield from ("", f"## {heading}", "")
        for name in names.split():
            command = commands.load(name)
            if isinstance(command, Group):
                for verb, inner in command.commands.items():
                    yield f"- `cryo {name} {verb}`: {summary(inner.help)}"
            else:
                yield f"- `cryo {name}`: {summary(command.help)}"


def tool_lines(group):
    # tests/mcp/test_opening.py holds this file equal to what the daemon offers.
    yield ""
    for tool in json.loads(read("client/cryo_client/mcp_opening.json"))["tools"][group]:
        arguments = ", ".join(tool["inputSchema"].get("properties", {}))
        title = tool.get("title") or tool["annotations"]["title"]
        yield f"- {title}: `{tool['name']}({arguments})`"


def method_lines():
    yield ""
    for name, method in vars(Client).items():
        if not name.startswith("_"):
            arguments = list(inspect.signature(method).parameters.values())[1:]
            names = ", ".join(one.name for one in arguments if one.kind != one.KEYWORD_ONLY)
            yield f"- `{name}({names})`: {summary(inspect.getdoc(method))}"


LISTS = {
    "commands": command_lines,
    "archive tools": lambda: tool_lines("archive"),
    "memory tools": lambda: tool_lines("memory"),
    "methods": method_lines,
}


def regenerated(page):
    return GENERATED.sub(lambda found: found[1] + "\n".join([*LISTS[found[2]](), "", found[3]]), read(page))


if __name__ == "__main__":
    for page in PAGES:
        (ROOT / page).write_text(regenerated(page), encoding="utf-8", newline="\n")
