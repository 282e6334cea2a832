"""The meeting room of the demo and of a verification. The models' replies are scripted."""

import html
import re
import shutil

import pytest
from folkmoot.runtime.config.cards import CONFIGS
from playwright.sync_api import expect
from support.browser import dialog, follow, more, photograph, press
from support.files import commit, git, write
from support.script import Script, call, hand_in, put, spec

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.sandbox]
HALF = "def half(n):\n    return n / 2\n"
OLD_TEST = "from calc import half\n\n\ndef test_half():\n    assert half(3) == 1.5\n"
RIGHT = f"{HALF}\n\ndef double(n):\n    return n * 2\n"
BLIND = "from calc import double\n\n\ndef test_five():\n    assert double(5) == 10\n"


def start_demo(service, folder):
    """Start the demo's run without planted faults, which cost 16 test runs at every pass."""
    demo = shutil.copytree(CONFIGS / "demo", folder / "demo")
    commit(demo / "repo")
    started = service.api.post(
        "/api/runs",
        requirement=(demo / "requirement.md").read_text(),
        repo=str(demo / "repo"),
        model=f"replay:{demo / 'replies.jsonl'}",
        choices={"flags": {"tests": {"faults": 0}}},
    )
    return started["run"]


@pytest.mark.timeout(900)
def test_the_demo_leads_with_its_verdict_and_each_button_works(service, browsers, tmp_path):
    run = start_demo(service, tmp_path)
    page = browsers.open(f"/runs/{run}")
    follow(page, "Join the meeting")
    expect(page.locator("#verdict h2")).to_have_text("Verified: b2")
    expect(page.locator("#asked")).to_contain_text("Not a cent may be lost")
    expect(page.locator("#proved .criteria li")).to_have_count(5)
    expect(page.locator("#not-proved")).to_contain_text("Refunds (negative amounts)")
    expect(page.locator("#diff")).to_contain_text("by_remainder")
    parts = ("verdict", "asked", "proved", "not-proved", "diff")
    tops = [page.locator(f"#{part}").bounding_box()["y"] for part in parts]
    assert tops == sorted(tops) and tops[-1] < page.viewport_size["height"]
    photograph(page, "demo")
    shown = service.fm.text("meeting", "show", run)[0]
    assert shown.startswith("b2 is recommended. It is the only branch that passes.\nVerified.")
    assert shown.index("Asked") < shown.index("Proved") < shown.index("Not proved")

    def decide(form, button, leads_to, text=""):
        """Take a decision, and come to the meeting that follows it."""
        if text:
            form.locator("textarea").fill(text)
            expect(form).to_contain_text("replies are replayed")
        press(form, button)
        expect(page.locator("#bar")).to_contain_text("This meeting is closed")
        follow(page, "Join the open meeting")
        expect(page.locator("#heading")).to_contain_text("Meeting open")
        follow(page.locator("#branches"), leads_to)
        expect(page.locator("#verdict h2")).to_have_text(f"Verified: {leads_to}")

    def accept_and_apply(branch):
        press(page, f"Accept {branch}")
        press(dialog(page), "Accept")
        follow(page, "Apply…")
        press(page, "Apply to the folder")
        press(dialog(page), "Apply")
        expect(page.locator("#apply")).to_contain_text("The folder has all of it")
        press(page, "Call a meeting")
        expect(page.locator("#heading")).to_contain_text("Meeting open")

    def adjust(leads_to):
        form = more(page, "Adjust the requirement")
        decide(form, "Publish a new version", leads_to, "Make it blue.")
        expect(page.locator("#proved")).to_contain_text("in the place of the change that was typed")

    follow(page.locator("#tabs"), "Questions")
    for count, agent in enumerate(("b2", "b2", "pm", "tester"), 1):
        page.get_by_label("Question", exact=True).fill("Why?")
        page.get_by_label("Whom to ask").select_option(agent)
        press(page, "Ask")
        expect(page.get_by_text("does not answer what you typed")).to_have_count(count)
        expect(page.get_by_label("Question", exact=True)).to_be_empty()
    follow(page.locator("#tabs"), "Verdict")
    press(more(page, "Abandon b2"), "Abandon")
    expect(page.locator("#standing")).to_contain_text("No branch passes")
    follow(page.locator("#branches"), "b1")
    expect(page.locator("#verdict h2")).to_have_text("Refuted: b1")
    expect(page.locator("#not-proved")).to_contain_text("4. A weight of 0 pays nothing.")
    photograph(page, "demo-refuted")
    form = more(page, "Adjust the strategy")
    form.get_by_label("Resume a technical block").check()
    press(form, "Adjust")
    expect(page.locator("#decided")).to_contain_text("The strategy is changed")

    press(page, "Resume")
    decide(dialog(page), "Resume", "b1", "Try again.")
    press(page, "Resume")
    dialog(page).get_by_label("Target").select_option("tester")
    decide(dialog(page), "Resume", "b1", "Test more.")
    decide(more(page, "Fork a new branch"), "Fork", "f1", "Use fractions.")
    adjust("v2")
    decide(more(page, "Fork a new branch"), "Fork", "f2", "Use decimals.")
    adjust("v3")
    accept_and_apply("v3")

    # The folder has the demo's one adjustment now, and the tester says so.
    form = more(page, "Adjust the requirement")
    form.locator("textarea").fill("And green.")
    press(form, "Publish a new version")
    follow(page, "Join the open meeting")
    expect(page.locator("#materials")).to_contain_text("The demo has one adjustment to show")
    press(more(page, "Terminate the run"), "Terminate")
    expect(page.locator("#bar")).to_contain_text("The run is aborted")
    assert "has no reply" not in str(service.api.get(f"/api/runs/{run}/trail", limit=1000))


def test_the_demo_can_be_adjusted_after_it_is_applied(service, tmp_path):
    run = start_demo(service, tmp_path)
    service.settled(run)
    service.decide(run, "accept")
    service.api.post(f"/api/runs/{run}/apply")
    service.api.post(f"/api/runs/{run}/versions", requirement="Make it blue.")
    service.settled(run)
    assert service.api.get(f"/api/meetings/{run}")["recommended"] == "v2"


def open_every_link(service, run):
    """Follow each kind of link that leads from the run's pages to its others."""
    waiting = [f"/runs/{run}", f"/meetings/{run}"]
    kinds = set()
    while waiting:
        link = waiting.pop()
        response = service.http.get(link)
        assert response.status_code == 200, link
        found = re.findall(r'(?:href|data-src)="(/(?:runs|meet|snap|parts)[^"#]*)', response.text)
        for other in map(html.unescape, found):
            if (kind := re.sub(r"=[^&]*", "", other)) not in kinds:
                kinds.add(kind)
                waiting.append(other)


@pytest.mark.timeout(900)
def test_a_verification_has_the_same_room_and_offers_what_can_follow(service, browsers, repo):
    fm = service.fm
    commit(write(repo, {"calc.py": HALF, "tests/test_half.py": OLD_TEST}))
    git(repo, "branch", "-m", "main")
    heads = {
        "broken": {"calc.py": RIGHT.replace("n / 2", "n // 2")},
        "rewritten": {
            "calc.py": RIGHT.replace("n / 2", "n // 2"),
            "tests/test_half.py": OLD_TEST.replace("1.5", "1"),
        },
        "wrong": {"calc.py": RIGHT.replace("n * 2", "n + 2")},
    }
    for name, files in heads.items():
        git(repo, "checkout", "-q", "-b", name, "main")
        commit(write(repo, files))

    def verify(**fields):
        run = service.api.post("/api/verifications", repo=str(repo), **fields)["run"]
        assert service.settled(run)["state"] == "concluded"
        open_every_link(service, run)
        return run

    run = verify(heads=["broken", "rewritten"])
    page = browsers.open()
    expect(page.locator(f"#run-{run} .badge")).to_have_text("Not verified")
    photograph(page, "home")
    follow(page, "Verify broken, rewritten against main")
    expect(page.locator("#standing")).to_contain_text("None of the 2 changes is verified.")
    expect(page.locator("#verdict h2")).to_have_text("Not verified: rewritten")
    expect(page.locator(".sides pre")).to_contain_text(["== 1.5", "== 1"])
    expect(page.locator("#diff")).to_contain_text("n // 2")
    expect(page.locator("#bar .button")).to_have_text(["Accept rewritten"])
    expect(page.locator("#tabs")).not_to_contain_text("Questions")
    photograph(page, "heads")
    follow(page, "See them side by side")
    expect(page.locator("#evidence .mark")).to_have_text(["Refuted", "Not verified"])
    photograph(page, "side-by-side")
    follow(page.locator("#evidence"), "broken")
    expect(page.locator("#verdict h2")).to_have_text("Refuted: broken")
    command = page.locator(".reproduce").first.text_content().split()
    assert command[:3] == ["folkmoot", "reproduce", run]
    assert fm.text("meeting", "show", run)[0].startswith("Not verified. None of the 2 changes")

    follow(page, "Snapshot tree")
    expect(page.locator("#heading .button")).to_have_text(["Verdict", "Call a meeting"])
    photograph(page, "tree")
    press(page, "Call a meeting")
    offered = ["Accept rewritten", "Abandon change2", "Terminate the run"]
    expect(page.locator("#bar button")).to_have_text(offered)
    read = fm("meeting", "tool", run, "read_file", "--args", '{"path": "calc.py"}')
    assert "n // 2" in read["output"]
    press(page, "Accept rewritten")
    press(dialog(page), "Accept")
    expect(page.locator("#standing")).to_contain_text("rewritten was accepted.")
    open_every_link(service, run)

    reading = {"test": 1, "finding": "required", "quote": "twice the number", "reason": "It is."}
    script = Script().say("pm", spec())
    script.say("tester", put("tests/test_blind.py", BLIND), hand_in("test_five"))
    script.say("pm/failures-1", call("check_failures", readings=[reading])).code("f1", RIGHT)
    model = script.say("pm/ask-1", call("answer", text="Any.")).save(fm.folder / "replies.jsonl")
    run = verify(requirement="Return twice the number.", choices={"flags": {"model": model}})
    page.goto(f"/meetings/{run}/questions")
    page.get_by_label("Question", exact=True).fill("Which numbers?")
    press(page, "Ask")
    expect(page.locator("#exchanges")).to_contain_text("Any.")
    follow(page.locator("#tabs"), "Verdict")
    expect(page.locator("#verdict h2")).to_have_text("Refuted: the folder")
    expect(page.locator(".failure")).to_contain_text("assert double(5) == 10")
    photograph(page, "blind")
    follow(page, "Apply the blind tests…")
    press(page, "Apply to the folder")
    press(dialog(page), "Apply")
    expect(page.locator("#apply")).to_contain_text("The folder has all of it")
    assert git(repo, "status", "--porcelain") == "?? tests/test_blind.py"

    follow(page, "Verdict")
    press(page, "Fix it")
    press(dialog(page), "Fix it")
    follow(page, "Join the meeting")
    expect(page.locator("#verdict h2")).to_have_text("Verified: f1, a repair of the folder")
    press(page, "Accept f1")
    press(dialog(page), "Accept")
    follow(page, "Apply…")
    press(page, "Apply to the folder")
    press(dialog(page), "Apply")
    expect(page.locator("#apply")).to_contain_text("The folder has all of it")
    assert (repo / "calc.py").read_text() == RIGHT
