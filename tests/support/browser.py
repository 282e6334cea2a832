"""Chromium, signed in to a service."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 844}
expect.set_options(timeout=60_000)


@contextmanager
def chromium(*flags):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


class Browsers:
    """Each page is a browser of its own. `errors` has what their consoles complained of."""

    def __init__(self, browser, service):
        self._browser, self._service, self._contexts = browser, service, []
        self.errors = []

    def blank(self, viewport=DESKTOP, **options):
        url = self._service.url
        context = self._browser.new_context(base_url=url, viewport=viewport, **options)
        self._contexts.append(context)
        context.set_default_timeout(60_000)
        context.on("console", lambda m: m.type == "error" and self.errors.append(m.text))
        context.on("weberror", lambda error: self.errors.append(str(error.error)))
        context.on("request", lambda r: r.url.startswith(url) or self.errors.append(r.url))
        return context.new_page()

    def open(self, path="/", token=None, **options):
        page = self.blank(**options)
        page.goto(path)
        page.get_by_label("Token").fill(token or self._service.token)
        page.keyboard.press("Enter")
        page.wait_for_selector("#top")
        return page

    def person(self, name, level, path):
        issued = self._service.api.post("/api/users", name=name, level=level)
        return self.open(path, issued["token"])

    def refusals(self):
        """Take those that were expected, which Chromium logs too."""
        found = [error for error in self.errors if error.startswith("Failed to load resource")]
        self.errors[:] = [error for error in self.errors if error not in found]
        return found

    def close(self):
        for context in self._contexts:
            context.close()


def status_of(page, path):
    """Go there. A link's own answer only asks for the page, with the session's key."""
    with page.expect_response(lambda response: response.request.resource_type == "xhr") as asked:
        page.goto(path)
    return asked.value.status


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(within, name):
    within.get_by_role("link", name=name).first.click()


def dialog(page):
    return page.locator("dialog[open]")


def more(page, name):
    """Press a decision in a meeting's menu, and return its dialog."""
    page.get_by_text("More", exact=True).click()
    press(page, name)
    return dialog(page)


def photograph(page, name):
    """With SCREENSHOTS set to a folder, leave pictures there: wide and narrow, light and dark."""
    if not (folder := os.environ.get("SCREENSHOTS")):
        return
    name = re.sub(r"\W+", "-", name)
    was = page.viewport_size
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        for size in (DESKTOP, PHONE):
            page.set_viewport_size(size)
            path = Path(folder, f"{name}-{size['width']}-{scheme}.png")
            page.screenshot(path=path, full_page=True)
    page.set_viewport_size(was)


def node(page, name):
    return page.locator(f'#tree a[aria-label^="{name}:"]').first
