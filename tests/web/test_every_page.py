"""A walk through every page of a busy service, on a phone. The model's replies are scripted."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from folkmoot.runtime.client import Client
from folkmoot.runtime.http import pages  # noqa: F401  It registers the views.
from folkmoot.runtime.operations.names import Names
from folkmoot.runtime.web import advice
from folkmoot.runtime.web.visit import VIEWS
from playwright.sync_api import expect
from support.board import KEEP, Project, answer, finish, frame, part, plan, saying, verdict
from support.browser import PHONE, photograph, status_of
from support.script import RIGHT, TESTS, WRONG, Script, call, hand_in, online, opening, put, spec
from support.service import eventually

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.sandbox]
LINE = "It is **bold**, with `code` and [a link](https://example.com)."
PROSE = f"""## Findings

{LINE} ![A chart](https://example.com/chart.png) [Run](javascript:alert(1)) <b>No tag</b>

- Tea costs 3.
- {"wide" * 40}

| {" | ".join(["Heading"] * 9)} |
|{"--:|" * 9}
| {" | ".join(["cell"] * 9)} |

```python
print({"1234567890 " * 12})
```
"""
WITH_A_BUTTON = "|".join(command.split()[0] for command in advice.COMMANDS)
FAULTS = {
    "an address": r"human://|\b[a-z]+/([0-9a-f]{10}|task-\w+)\b",
    "a hex id": r"\b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{8,}\b",
    "raw Markdown": r"\*\*|`\w|\]\(|^# |## |^\|.*\|$",
    "a command": rf"\bfolkmoot ({WITH_A_BUTTON})\b|(?<!\S)--[a-z][a-z]",
}
# What is shown just as it is: files, prompts, fields, and an id beside its thing's name.
WORDS = """() => {
    const copy = document.body.cloneNode(true);
    const verbatim = "pre, .rows, .source, textarea, .mono, #pieces .prose, .meta code, .top";
    for (const element of copy.querySelectorAll(verbatim)) element.remove();
    const texts = document.createTreeWalker(copy, NodeFilter.SHOW_TEXT);
    const found = [document.title];
    while (texts.nextNode()) found.push(texts.currentNode.data);
    return found;
}"""
LINKS = """[...document.querySelectorAll("a[href^='/']:not([download])")]
    .map(link => link.getAttribute("href"))"""
# Autofill sends such an event, which has no `key`.
PRESS_NO_KEY = """for (const each of document.querySelectorAll("body, input, textarea, .canvas"))
    for (const type of ["keydown", "keyup"]) each.dispatchEvent(new Event(type, {bubbles: true}))"""


def add_runs(service, dana):
    script = Script().say("pm", spec(description=PROSE, criteria=[LINE]), text=PROSE)
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    split = call("fork", observed=LINE, tried=LINE, cause=LINE, directions=[LINE, "Think."])
    script.code("main", WRONG).say("main", split)
    script.say("b1", put("calc.py", RIGHT), call("submit", summary=PROSE))
    script.say("b2", call("give_up", tried=PROSE, suggestion=LINE))
    run = service.begin(script.say("coder/ask-1", answer(PROSE)), requirement=f"# Double\n{PROSE}")
    room = f"/api/meetings/{service.settled(run)['meeting']}"
    dana.post(f"{room}/notes", text=PROSE)
    dana.post(f"{room}/questions", agent="b1", text=LINE)
    dana.post(f"{room}/decisions", decision="escalate", prompt=LINE)
    service.decide(run, "accept", target="b1")
    dana.post("/api/meetings", run=run)

    asking = service.begin(opening().say("main", online("true")), requirement="Ask first")
    service.request(asking)
    spent = service.begin(opening(), {"limits": {"tokens": 1}}, requirement="Spend little")
    service.settled(spent)
    stopped = service.begin(Script(), requirement="Have no replies")
    service.settled(stopped)


def add_board(service, dana):
    note = call("observe", text=f"Prices change weekly. {LINE}", lesson="environment")
    output = call("add_output", title="Prices", path="prices.md")
    proof = {"must_have": 1, "quote": "Tea costs 3."}
    no = [verdict("needs_revision", PROSE)]
    script = {
        "g1-commander": [
            frame(LINE),
            plan(part("a", 1, description=PROSE), reason=PROSE),
            KEEP,
            call("report", text=PROSE, review=LINE, confidence=0.9),
        ],
        "g1.a-researcher": [
            [note, put("prices.md", PROSE), output, finish(PROSE, evidence=[proof])]
        ],
        "d-researcher": [finish(PROSE), *[call("rebut", text=PROSE)] * 2],
        "d.review.1-critic": no,
        "d.reconsider.1-critic": no,
        "d.reconsider.2-critic": no,
        "stuck-researcher": [call("give_up", tried=PROSE, suggestion=LINE)],
        "t2-writer": [answer(PROSE)],
    }
    board = Project(service, saying(script))
    board.add("hers", type="general", assignee="dana")
    owner = service.api.get("/api/me")["address"]
    board.post("hers", "comments", dana, text=f"@{owner} and @writer: {LINE}")
    service.api.post("/api/goals", id="g1", text=f"Explain the shop\n{PROSE}", project=board.id)
    board.add("d", type="data", description=PROSE, tags=["office"])
    board.add("stuck", type="data", retries=0)
    dana.post("/api/mail", to=owner, title="Prices", text=PROSE)
    service.api.post("/api/skills/s", text="---\nname: s\ndescription: Counting.\n---\nCount.")
    board.until("d", "waiting_human")
    eventually(lambda: board.get("stuck")["status"] in ("escalated", "failed"))
    board.until("t2", "done")
    eventually(lambda: service.api.get("/api/goals/g1")["report"])


def route_of(path):
    fits = (route for route in VIEWS if re.fullmatch(re.sub(r"{\w+}", "[^/]+", route), path))
    return next(fits, None)


def kind_of(link):
    """Links of one kind lead to much the same page, so only the first is followed."""
    url = urlsplit(link)
    query = parse_qs(url.query)
    route = route_of(url.path)
    assert route, f"No page is at {link}."
    each_one = route in ("/runs/{run}", "/meetings/{id}", "/tasks/{id}") and not query
    views = [*query.get("view", ()), *query.get("panel", ())]
    return url.path if each_one else route, *views, *query.keys() & {"node", "id", "run"}


def faults_of(page):
    page.evaluate("document.querySelectorAll('.part').forEach(p => p.scrollIntoView())")
    expect(page.locator("p.loading")).to_have_count(0)
    page.evaluate(PRESS_NO_KEY)
    for text in page.evaluate(WORDS):
        for fault, pattern in FAULTS.items():
            if re.search(pattern, text, re.M):
                yield f"{fault}: {text.strip()[:200]}"
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        yield "it is wider than the screen"


@pytest.mark.timeout(900)
def test_every_page_has_names_and_buttons_and_fits_a_phone(service, browsers):
    token = service.api.post("/api/users", name="dana", level="reviewer")["token"]
    dana = Client(service.url, token)
    add_board(service, dana)
    add_runs(service, dana)
    page = browsers.open(viewport=PHONE)
    waiting = ["/", f"/workspace?dir={service.fm.repo}"]
    kinds = set(map(kind_of, waiting))
    visited = set()
    faults = []
    while waiting:
        link = waiting.pop(0)
        assert status_of(page, link) == 200, link
        visited.add(route_of(urlsplit(link).path))
        faults += [f"{link} has {fault}" for fault in faults_of(page)]
        faults += [f"{link} has an error: {error}" for error in browsers.errors]
        browsers.errors.clear()
        photograph(page, link)
        for other in page.evaluate(LINKS):
            if kind_of(other) not in kinds:
                kinds.add(kind_of(other))
                waiting.append(other)
    assert not faults, "\n".join(dict.fromkeys(faults))
    not_pages = r"/parts/|/download/|\.\w+$"
    assert visited == {route for route in VIEWS if not re.search(not_pages, route)}

    page.goto("/goals/g1")
    report = page.locator("#report")
    expect(report.get_by_role("heading", name="Findings")).to_be_visible()
    expect(report.get_by_role("link")).to_have_text(["a link"] * 3)  # No image, and no script.
    expect(report).to_contain_text("<b>No tag</b>")
    page.goto("/notifications")
    expect(page.locator("#notices")).to_contain_text("dana: Prices")


def test_each_command_leads_to_a_page_that_there_is():
    for command in advice.COMMANDS:
        verb, _, option = command.partition(" --")
        line = f"{verb} show x" if verb in advice.GROUPS else f"{verb} x"
        pieces = advice.in_text(f"`folkmoot {line} --{option}`", Names(None))
        (link,) = [piece.page for piece in pieces if piece.page]
        assert route_of(urlsplit(link).path), command
