"""The real page in Chromium: `make test-page`. The tests share a daemon, and change only what they add."""

import base64
import http.server
import json
import re
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.activity.rig import Transcript
from tests.conftest import _LEAKS, Cryo
from tests.ui import chromium
from tests.ui.rig import BEGAN, Port, chat
from tests.ui.test_markup import HOSTILE

AXE = Path(__file__).with_name("node_modules") / "axe-core/axe.min.js"
RICH = (
    "## Plan\n\n| a | b |\n|---|--:|\n| 1 | 2 |\n\n```python\nimport os\n```\n\n$$\\frac{1}{2}$$\n\nשלום עולם"
)
expect.set_options(timeout=20_000)


def image(type, content):
    url = f"data:{type};base64,{base64.b64encode(content).decode()}"
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": type, "data": url},
    }


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    cryo = Cryo(tmp_path_factory.mktemp("page"))
    cryo.env = {name: value for name, value in cryo.env.items() if not name.startswith(_LEAKS)}
    cryo.env |= {"HOME": str(cryo.home), "CRYO_DB_PATH": str(cryo.db)}
    long = [f"turn {n} {'marmalade' * (n in (151, 290))}" for n in range(1, 301)]
    many = [
        chat(f"glaze {n}", f"a glaze recipe, {n}", source=f"kind{n % 2}", created_at=BEGAN + n)
        for n in range(90)
    ]
    cryo.add([*many, chat("long", *long), chat("rich", "show me", "first try", updated_at=1)])
    cryo.add([chat("rich", "show me", RICH, updated_at=2)])
    agent = Transcript(cryo.home, "agent").prompt("Mend the relay")
    agent.reply([{"type": "thinking", "thinking": "Perhaps the coil."}], output_tokens=1200)
    agent.run("make test", "thermocouple is cold").edit("/work/kiln/relay.py", "off", "on").reply("Mended.")
    brief = "Measure the coil.\n\nReport ohms."
    agent.call("Task", description="Check the coil", prompt=brief).result("Sound.")
    helper = Transcript(cryo.home, "helper").prompt(brief).reply("Ninety ohms.")
    helper.id, helper.rows = "agent", [row | {"isSidechain": True, "agentId": "a"} for row in helper.rows]
    for transcript in (agent, helper):
        cryo.ok("add", transcript.save())
    cryo.ok("memory", "add", "--layer", "semantic", "--project", "kiln", "The relay sticks")
    yield cryo
    cryo.stop()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with sync_playwright() as playwright:
        yield chromium.launch(playwright, tmp_path_factory.mktemp("browser"))


@contextmanager
def opened(browser, cryo):
    """A page that has followed the link. No error may be left in `page.errors`."""
    port = Port(cryo)
    options = {
        "timezone_id": "Pacific/Auckland",
        "locale": "en-GB",
        "viewport": {"width": 1280, "height": 800},
    }
    with browser.new_context(
        base_url=port.origin, permissions=["clipboard-read", "clipboard-write"], **options
    ) as context:
        page = context.new_page()
        page.errors, page.port = [], port
        page.set_default_timeout(20_000)
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.goto(port.link)
        expect(page.locator("main h1")).to_be_visible()
        yield page
        assert page.errors == []


@pytest.fixture
def page(browser, archive):
    with opened(browser, archive) as page:
        yield page


@contextmanager
def other_server(port=0):
    """It answers anything, and lists the path and headers of each request."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(f"{self.path}\n{self.headers}")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<title>other</title>")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, name):
    page.get_by_label("Actions").click()
    button(page, name).click()


def settled(page):
    """Wait until the view, and the counts beside a list, have come."""
    expect(page.locator("main h1")).to_be_visible()
    expect(page.locator("[aria-busy=true], .side[open] #facets[data-load]")).to_have_count(0)


@contextmanager
def held_back(page, pattern):
    """Holds matching requests until the block ends. It yields a function that waits for the first."""
    held = []

    def hold(route):
        held.append(route)
        page.evaluate("document.body.dataset.held = ''")

    page.route(re.compile(pattern), hold)
    yield lambda: page.wait_for_selector("body[data-held]")
    for route in held:
        route.continue_()
    page.unroute_all(behavior="ignoreErrors")


def test_searching_narrowing_and_keeping_the_place(page):
    assert page.url == f"{page.port.origin}/"
    page.keyboard.press("/")
    page.keyboard.type("glaz")
    expect(page.locator("main h1")).to_have_text("90 conversations")
    expect(page.locator(".row mark").first).to_have_text("glaz")
    expect(page.locator(".row time").first).to_have_text("2 Jan 2026")
    expect(page).to_have_url("/?q=glaz")
    settled(page)
    page.get_by_role("link", name="kind1 45").click()
    expect(page.locator("main h1")).to_have_text("45 conversations")
    page.locator('[data-at="30"]').scroll_into_view_if_needed()
    expect(page.locator(".row")).to_have_count(45)
    row = page.locator('[data-at="30"]')
    title, top = row.locator("h2").inner_text(), row.bounding_box()["y"]
    row.locator("h2 a").click()
    expect(page.locator("main h1")).to_have_text(title)
    for come_back in (lambda: page.keyboard.press("Escape"), page.reload):
        come_back()
        expect(row.locator("h2 a")).to_be_focused()
        expect(page.locator("#query")).to_have_value("glaz")
        assert abs(row.bounding_box()["y"] - top) < 3
    page.goto("/?q=marmelade")
    expect(page.locator(".remark")).to_contain_text("Showing results for marmalade")


def test_an_overtaken_search_is_cancelled(page):
    with held_back(page, r"/\?q=glaze$") as until_held:
        page.fill("#query", "glaze")
        until_held()
        with page.expect_event("requestfailed", lambda request: request.url.endswith("/?q=glaze")):
            page.fill("#query", "marmalade")
        expect(page.locator("main h1")).to_have_text("1 conversation")
    expect(page.locator("#facets")).to_have_text(re.compile(r"invented 1\b"))
    expect(page.locator("main h1")).to_have_text("1 conversation")


def test_a_count_of_an_earlier_query_narrows_the_present_one(page):
    settled(page)
    with held_back(page, "/part/facets"):
        page.fill("#query", "marmalade")
        expect(page.locator("main h1")).to_have_text("1 conversation")
        page.locator("#facets a", has_text="invented").click()
        expect(page).to_have_url("/?source=invented&q=marmalade")


def test_a_slow_view_leaves_the_focus_in_the_search_box(page):
    with held_back(page, "/activity") as until_held:
        page.get_by_role("link", name="Activity").click()
        until_held()
        page.keyboard.press("/")
    expect(page.locator("main h1")).to_have_text("Activity")
    expect(page.locator("#query")).to_be_focused()


def test_a_list_takes_up_a_new_conversation(page, archive):
    page.goto("/?q=saggar")
    expect(page.locator("main")).to_contain_text("Nothing matches")
    archive.add([chat("fresh", "a saggar")])
    expect(page.locator(".row h2")).to_have_text("fresh")


def test_reading_a_hit_by_keyboard_and_watching_it_grow(page, archive):
    page.goto("/?q=marmalade")
    expect(page.locator(".row")).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    for place, number in (("1 of 2", 151), ("2 of 2", 290)):
        expect(page.locator("#matches")).to_have_text(place)
        expect(page.locator(f".target #message-{number}")).to_be_in_viewport()
        assert page.evaluate("[...CSS.highlights.get('match')].map(String)") == ["marmalade"]
        assert page.locator(".message").count() < 150
        if number == 151:
            expect(page.locator(".outline [aria-current]")).to_have_text("turn 151 marmalade")
        page.keyboard.press("n")
    page.goto("/c/long?at=300")
    expect(page.locator("#message-300")).to_be_in_viewport()
    texts = [message["content"] for message in json.loads(archive.ok("export", "long"))["messages"]]
    archive.add([chat("long", *texts, "and one more")])
    expect(page.locator("#message-301")).to_contain_text("and one more")


def test_markdown_branches_and_tool_calls(page):
    page.goto("/c/rich")
    for part in ("table td.right", ".code .keyword", "math mfrac"):
        expect(page.locator(part)).to_be_visible()
    page.locator("[data-copy-code]").click()
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "import os"
    page.get_by_label("Previous version").click()
    expect(page.locator(".message.model")).to_contain_text("first try")

    page.goto("/c/agent")
    page.get_by_text("Check the coil").click()
    page.get_by_role("link", name="Open the subagent").click()
    expect(page.locator(".thread")).to_contain_text("Ninety ohms.")
    page.get_by_role("link", name="The conversation that started it").click()
    page.get_by_text("Reasoning").click()
    expect(page.locator(".fold .body").first).to_have_text("Perhaps the coil.")
    page.get_by_text("relay.py").click()
    expect(page.locator(".code .added")).to_have_text("+on")
    page.fill("#query", "thermocouple")
    page.locator(".row h2 a").click()
    expect(page.locator(".step[open]")).to_contain_text("thermocouple is cold")


def test_keeping(page, archive):
    archive.add([chat(f"keep{n}", "teapot", f"spout {n}") for n in range(3)])
    page.goto("/c/keep0")
    button(page, "Star").click()
    expect(button(page, "Star")).to_have_attribute("aria-pressed", "true")
    for item, text, verb in (
        ("Add tags…", "pots", "Add"),
        ("Rename…", "Brown Betty", "Rename"),
        ("Note…", "Lid!", "Save"),
    ):
        choose(page, item)
        page.keyboard.type(text)
        if verb == "Save":
            page.keyboard.press("Control+Enter")
        else:
            button(page, verb).click()
        expect(page.locator("main")).to_contain_text(text)
    choose(page, "Hide from AI clients")
    expect(page.locator("aside")).to_contain_text("Private")
    stored = json.loads(archive.ok("export", "keep0"))
    assert (stored["title"], stored["marks"]["tags"], stored["marks"]["note"]) == (
        "Brown Betty",
        ["pots"],
        "Lid!",
    )
    choose(page, "Share or export…")
    page.get_by_label("A full export").check()
    with page.expect_download() as download:
        button(page, "Save file").click()
    assert (
        download.value.suggested_filename == "Brown Betty.html"
        and "spout 0" in download.value.path().read_text()
    )

    page.locator("#message-2").get_by_role("button", name="Delete").click()
    expect(page.locator("#toast")).to_contain_text("Deleted 1 message")
    expect(page.locator("main")).not_to_contain_text("spout")
    page.goto("/deleted")
    button(page, "Bring it back").click()
    expect(page.locator("main")).to_contain_text("Nothing is deleted")

    page.goto("/?q=teapot")
    for undo in (True, False):
        for id in ("keep1", "keep2"):
            page.get_by_label(f"Select {id}").check()
        page.keyboard.press("#")
        expect(page.locator("#toast")).to_contain_text("Deleted 2")
        expect(page.locator(".row")).to_have_count(1)
        if undo:
            page.keyboard.press("z")
            expect(page.locator("#toast")).to_contain_text("Brought back 2")
            expect(page.locator(".row")).to_have_count(3)
    page.goto("/deleted")
    page.get_by_label("Select keep1").check()
    button(page, "Purge…").click()
    expect(page.locator("dialog[open]")).to_contain_text("1 conversation from the disk")
    button(page, "Purge").click()
    expect(page.locator("dialog[open]")).to_contain_text("Purged 1")
    assert "keep1" not in (deleted := archive.ok("undelete")) and "keep2" in deleted
    button(page, "Close").click()
    button(page, "Bring back keep2").click()
    expect(page.locator("main")).to_contain_text("Nothing is deleted")

    page.goto("/?q=teapot")
    page.get_by_role("link", name="keep2").click()
    choose(page, "Delete")
    expect(page.locator("main h1")).to_have_text("1 conversation")
    expect(page.locator("#query")).to_have_value("teapot")


def test_stored_text_neither_runs_nor_fetches_and_other_servers_get_nothing(page, archive):
    with other_server() as (elsewhere, seen):
        texts = [text.replace("ELSEWHERE", elsewhere) for text in HOSTILE]
        labels = dict.fromkeys(("title", "source", "model"), texts[1])
        archive.add([chat('hostile"><i>/?#', "\n".join(texts), "\n\n".join(texts), **labels)])
        inside = f'{texts[0]}<image href="{elsewhere}/i"/><!-- {"padding " * 300} -->'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{inside}</svg>'
        agent = Transcript(archive.home, "drawing", cwd=f"/{texts[0]}").prompt(
            [image("image/svg+xml", svg.encode())]
        )
        archive.ok("add", agent.run(texts[1], texts[0]).save())

        page.goto("/?q=onerror")
        expect(page.locator("#facets")).to_contain_text("<img")
        page.locator(".row h2 a", has_text="<img").click()
        expect(page.locator(".message.model")).to_contain_text("<script>")
        assert (
            page.locator(
                "main :is(script, img, iframe, link, base, i, [onclick], [href^=javascript])"
            ).count()
            == 0
        )
        page.goto("/c/drawing")
        expect(page.locator(".attachments img")).to_have_js_property("naturalWidth", 9)
        page.locator(".step summary").click()
        expect(page.locator(".step .body")).to_contain_text("<script>")
        assert not page.title().startswith("ran") and seen == []

        key = page.evaluate("localStorage.getItem('cryo-key')")
        page.goto(elsewhere)
        assert key and key not in "".join(seen) and "cookie" not in "".join(seen).lower()
        assert page.evaluate("localStorage.length") == 0


@pytest.mark.thorough
def test_activity_leads_to_conversations_and_a_transcript_is_restored(page, archive):
    page.get_by_role("link", name="Activity").click()
    page.get_by_role("link", name=re.compile("^2026-01-01")).click()
    expect(page.locator(".row", has_text="Mend the relay")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("row", name="claude-sonnet-4-5")).to_contain_text("1.2k")
    page.get_by_role("link", name="relay.py").click()
    expect(page.locator(".code .removed")).to_have_text("-off")
    page.get_by_role("link", name="In its conversation").click()
    choose(page, "Resume…")
    expect(page.locator("dialog[open]")).to_contain_text("claude --resume agent")
    button(page, "Restore the transcript").click()
    expect(page.locator("dialog[open]")).to_contain_text("Restored 2 files")
    assert list(archive.home.glob(".claude/projects/*/agent.jsonl"))


@pytest.fixture(scope="module")
def busy_archive(archive):
    """It gives the status and the deleted list something of each kind to show."""
    (watched := archive.home / "watched").mkdir()
    (watched / "chats.json").write_text(json.dumps([chat("seen", "hello"), chat("odd", messages=7)]))
    archive.run("watch", "add", watched)
    archive.ok("sync", "init", archive.home / "remote", "--name", "desk")
    archive.add([chat("gone", "old news"), chat("cut", "stays", "goes")])
    for address in ("gone", "cut#2"):
        archive.ok("delete", address, "--yes")


@pytest.mark.thorough
def test_the_status_shows_failures_and_sync(page, busy_archive):
    page.goto("/status")
    expect(page.locator(".card .problem")).to_contain_text("chats.json")
    expect(page.locator("main")).to_contain_text("desk (this machine)")


@pytest.mark.thorough
@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 380)])
def test_every_view_is_accessible_and_fits(page, busy_archive, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    faults = {}
    views = "/ /?q=glaze&source=kind0 /?q=zzzzzz /c/rich /c/agent?q=cold&at=4 /activity /file?path=relay.py"
    for path in [*views.split(), "/add", "/status", "/memories", "/deleted", "/?keys"]:
        page.goto(path)
        settled(page)
        if path == "/?keys":
            page.keyboard.press("?")
        page.evaluate(AXE.read_text())
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        found = page.evaluate("axe.run()")["violations"]
        faults[path] = [(one["id"], one["nodes"][0]["html"]) for one in found]
        faults[path] += ["too wide"] * (page.evaluate("document.documentElement.scrollWidth") > width)
    assert {path: found for path, found in faults.items() if found} == {}


@pytest.mark.thorough
def test_a_memory_is_accepted(page, archive):
    page.goto("/memories")
    button(page, "Accept").click()
    expect(page.locator("main")).to_contain_text("What agents remember")
    assert archive.ok("memory", "review", "--json") == ""


@pytest.mark.thorough
def test_getting_started_and_outliving_the_daemon(browser, cryo):
    good, bad = cryo.home / "chats.json", cryo.home / "notes.bin"
    good.write_text(json.dumps([chat(f"c{n}", f"pot {n} " * 3000) for n in range(300)]))
    bad.write_bytes(b"\0\1" * 4_000_000)
    with opened(browser, cryo) as page:
        expect(page.locator("main h1")).to_have_text("Your archive is empty")
        page.set_input_files("input[type=file]", [bad, good])
        expect(page.locator("#uploads")).to_contain_text("chats.json: 300 new", timeout=60_000)
        expect(page.locator("#uploads .problem")).to_contain_text("notes.bin")
        page.get_by_role("link", name="See your conversations").click()
        expect(page.locator("main h1")).to_contain_text("300")

        cryo.stop()
        expect(page.locator("#offline")).to_be_visible()
        with other_server(page.port.number) as (_, seen):
            page.fill("#query", "pot")
            expect(page.locator("main")).to_contain_text("Another program has this page's port")
        assert seen and "bearer" not in "".join(seen).lower()
        cryo.ok("daemon", "start")
        expect(page.locator("main h1")).to_have_text("300 conversations")
        expect(page.locator("#offline")).to_be_hidden()
        # Chromium itself logs each request that fails.
        page.errors[:] = [error for error in page.errors if not error.startswith("Failed to load resource")]

        with browser.new_context() as stranger:
            (other := stranger.new_page()).goto(page.port.link)
            expect(other.locator("main")).to_contain_text("This link has been used already")
