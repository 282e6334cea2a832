"""Retake the pictures of the demo in docs/images: python tests/bench/screenshots.py.

It needs chromium, and the font Inter for the pictures to look as they do.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from playwright.sync_api import expect
from support.browser import Browsers, chromium, node
from support.command import Folkmoot, clear_environment
from support.service import Service

IMAGES = Path(__file__).parents[2] / "docs/images"
VIEWPORT = {"width": 1360, "height": 860}
NOTE = "The missed fault lets a total weight of 1 be refused. Worth a test in a follow-up."


def main(folder):
    clear_environment()
    (folder / "repo").mkdir()
    with Folkmoot(folder, folder / "repo") as fm, chromium() as browser:
        del fm.env["FOLKMOOT_TESTS_FAULTS"]  # The meeting shows the planted faults.
        fm.env["LOGNAME"] = "owner"
        service = Service(fm)
        run = service.api.post("/api/demo", dir=str(folder / "splitbill"))["run"]
        meeting = service.settled(run)["meeting"]
        service.api.post(f"/api/meetings/{meeting}/notes", text=NOTE)

        page = Browsers(browser, service).open(f"/runs/{run}", viewport=VIEWPORT)
        node(page, "b2").click()
        expect(page.locator("#reasoning")).to_contain_text("Chain of thought")
        page.screenshot(path=IMAGES / "tree.png")

        page.set_viewport_size(VIEWPORT | {"height": 1160})  # Down to the end of the diff.
        page.goto(f"/meetings/{meeting}")
        expect(page.locator("#notes time")).not_to_contain_text("UTC")  # The scripts have run.
        expect(page.locator("#diff")).to_contain_text("by_remainder")
        page.screenshot(path=IMAGES / "meeting.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="demo-") as name:
        main(Path(name))
