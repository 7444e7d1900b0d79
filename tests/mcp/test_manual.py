import re
from pathlib import Path

from tests.mcp.rig import Shim

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manual_names_every_tool(cryo):
    manual = "\n".join(page.read_text(encoding="utf-8") for page in DOCS.rglob("*.md"))
    with Shim(cryo, "--tools", "all") as shim:
        names = [tool["name"] for tool in shim.ask("tools/list")["result"]["tools"]]
    assert {"search", "recall"} <= set(names)
    assert [name for name in names if not re.search(rf"`{name}[`(]", manual)] == []
