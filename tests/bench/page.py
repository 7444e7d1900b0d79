"""The page's figures, in Chromium.

    python -m tests.bench.page STORE

STORE is copied, and a session of 20,000 messages and one of 20 are added to the copy. A keystroke is timed
from `keydown` to the frame after its results were put in the page, and an empty Python is run after each one.
The queries are the first words of titles from all over the archive. Opening a hit is timed from the click to
the frame after the conversation was put in the page.
"""

import argparse
import os
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from subprocess import run

import psutil
from playwright.sync_api import sync_playwright

import cryo_daemon.ui
from tests.conftest import Cryo
from tests.ui import chromium
from tests.ui.rig import Port, chat

QUERIES, OPENINGS = 10, 9
# It leaves in `window.painted` the milliseconds from the next such event until a new view has been painted.
STOPWATCH = """type => { window.painted = new Promise(resolve => {
  let start;
  addEventListener(type, event => start = event.timeStamp, {once: true, capture: true});
  const stop = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
  document.querySelector("#view").addEventListener("shown", stop, {once: true});
}) }"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    store = parser.parse_args().store
    static = Path(cryo_daemon.ui.__file__).with_name("static")
    size = sum(path.stat().st_size for path in static.iterdir() if path.suffix in (".js", ".css"))
    print(f"script and style: {size / 1000:.0f} KB")
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        cryo = Cryo(Path(home))
        cryo.env = {"HOME": home, "PATH": os.environ["PATH"], "CRYO_DB_PATH": str(cryo.db)}
        shutil.copytree(store, cryo.db)
        try:
            measure(cryo, chromium.launch(playwright, home))
        finally:
            cryo.stop()


def measure(cryo, browser):
    chance = random.Random(20)
    titles = re.findall(
        r"^\[\S+\] (\w+ \w+)", cryo.ok("search", "the", "--limit", "3000", timeout=600), re.MULTILINE
    )
    queries = [title.lower()[:14] for title in chance.sample(titles, QUERIES)]
    print("queries:", ", ".join(queries))
    for count, word in ((20_000, "quokkalong"), (20, "quokkashort")):
        texts = [" ".join(chance.choices(titles, k=40)) for _ in range(count)]
        texts[count * 3 // 4] += f" {word}"
        cryo.add([chat(f"bench-{count}", *texts)])
    cryo.ok("flush")
    cryo.stop()
    for query in queries:
        cryo.ok("search", query, "--limit", "10")
    daemon = psutil.Process(cryo.status().pid)
    before = daemon.memory_info().rss

    port, page = Port(cryo), browser.new_page(viewport={"width": 1360, "height": 860})
    page.set_default_timeout(120_000)
    page.goto(port.link)
    page.wait_for_selector("#facets a")

    def timed(event, act):
        page.evaluate(STOPWATCH, event)
        act()
        return page.evaluate("window.painted")

    keys, empties = [], []
    for query in queries:
        page.fill("#query", "")
        page.wait_for_selector("main:not([aria-busy])")
        for letter in query:
            keys.append(timed("keydown", lambda letter=letter: page.keyboard.type(letter)))
            start = time.perf_counter()
            run([sys.executable, "-c", "pass"], check=True, env=cryo.env)
            empties.append((time.perf_counter() - start) * 1000)
        page.wait_for_selector("#facets:not([data-load])", state="attached")
    slow, empty = statistics.quantiles(keys, n=20)[-1], statistics.median(empties)
    print(f"{len(keys)} keystrokes: median {statistics.median(keys):.0f} ms, 95th percentile {slow:.0f} ms")
    print(
        f"an empty Python: median {empty:.0f} ms, so {slow / empty:.1f} times; load {os.getloadavg()[0]:.1f}"
    )

    openings = {"quokkalong": [], "quokkashort": []}
    for _ in range(OPENINGS):
        for word, times in openings.items():
            page.fill("#query", word)
            page.wait_for_selector(f".row mark:text('{word}')")
            times.append(timed("click", page.locator(".row h2 a").first.click))
            page.wait_for_selector(f".target:has-text('{word}')")
            page.wait_for_selector("#matches")
    long, short = map(statistics.median, openings.values())
    print(f"opening a hit: {long:.0f} ms among 20,000, {short:.0f} among 20, so {long / short:.2f} times")

    for path in ("/activity", "/status", "/?q=python+def"):
        page.goto(port.origin + path)
        page.wait_for_selector("main h1")
    page.locator(".row h2 a").first.click()
    page.wait_for_selector("nav[aria-label=Related]")
    # The daemon gives freed memory back every two seconds.
    time.sleep(3)
    after = daemon.memory_info().rss
    print(f"the daemon: {before / 1e6:.0f} MB, and {(after - before) / 1e6:.0f} MB more with the page")


if __name__ == "__main__":
    main()
