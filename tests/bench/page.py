"""How the page copes with size: python tests/bench/page.py. It needs chromium."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.browser import Browsers, chromium
from support.command import Folkmoot
from support.large import with_diff, with_trees
from support.service import Service

WATCH = """window.longest = 0; new PerformanceObserver(found => found.getEntries().forEach(
    task => longest = Math.max(longest, task.duration)))
    .observe({type: "longtask", buffered: true})"""
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def opening(page, path, shown):
    page.goto("about:blank")
    began = time.perf_counter()
    page.goto(path)
    page.wait_for_selector(shown)
    page.evaluate(PAINTED)
    return 1000 * (time.perf_counter() - began)


def main(folder):
    (folder / "repo").mkdir()
    with Folkmoot(folder, folder / "repo") as fm, chromium() as browser:
        service = Service(fm)
        runs, meeting = with_trees(service, 20, 2000), with_diff(service, 5000)
        page = Browsers(browser, service).open()
        rounds = [[opening(page, f"/runs/{run}", ".node") for run in runs] for _ in range(15)]
        small, large = map(statistics.median, zip(*rounds, strict=True))
        print(f"A tree of 20: {small:.0f} ms. Of 2,000: {large:.0f} ms. Ratio: {large / small:.2f}")

        page.add_init_script(WATCH)
        first = opening(page, f"/meetings/{meeting}/changes?file=table.py", ".line")
        while page.locator(".line").count() < 5000:
            page.evaluate("document.querySelector('.part > .loading')?.scrollIntoView()")
            page.evaluate(PAINTED)
        longest = page.evaluate("longest")
        said = f"{longest:.0f} ms" if longest else "under 50 ms"
        print(f"A diff of 5,000 lines: first lines in {first:.0f} ms. Longest freeze: {said}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
