import re

import pytest

from tests.docs.manual import PAGES, ROOT, prose, read

SOURCES = ["protocol", "client", "daemon", "packaging", "systemd", "launchd", "tests", ".ci", ".github"]


def anchors(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_every_module_that_a_page_names_exists():
    modules = [path.as_posix() for folder in SOURCES for path in (ROOT / folder).rglob("*.py")]
    named = {name for page in PAGES for name in re.findall(r"`([\w/]+\.py)`", prose(page))} - {"src/main.py"}
    assert named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in modules)] == []


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in read("README.md")] == []


def test_every_page_that_the_source_names_exists():
    files = [*ROOT.glob("install.*"), ROOT / "Makefile"]
    for folder in SOURCES:
        files += [path for path in (ROOT / folder).rglob("*.*") if path.is_file()]
    named = {
        (path.name, page)
        for path in files
        if not {"__pycache__", "node_modules", "recorded"} & set(path.relative_to(ROOT).parts)
        for page in re.findall(rb"(?<![\w/])docs/[\w/.-]+\.md", path.read_bytes())
    }
    assert named
    assert [(name, page) for name, page in named if page.decode() not in PAGES] == []
