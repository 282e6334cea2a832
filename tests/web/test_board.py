"""The board in a browser. The workers' replies are scripted."""

import pytest
from playwright.sync_api import expect
from support.board import KEEP, REPORT, Project, finish, frame, part, plan, saying, shown
from support.browser import PHONE, dialog, follow, press, status_of
from support.script import Script, call, put

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.sandbox]
MARKUP = "<img src=x class=planted>"


def test_tasks_are_filed_followed_answered_and_accepted_live(service, browsers):
    script = Script().say("generalist/t1-researcher", call("ask_person", text=f"Which {MARKUP}?"))
    script.say(
        "generalist/t1-researcher",
        put("a.html", f"Source: {MARKUP}"),
        call("add_output", title=MARKUP, path="a.html"),
        finish(),
    )
    board = Project(service, script.say("generalist/t2-writer", put("b.md", "B\n"), finish()))
    page = browsers.open("/board")

    def file(text, type, after=""):
        press(page, "New task")
        dialog(page).get_by_label("What is to be done").fill(text)
        dialog(page).locator("[name=type]").select_option(type)
        dialog(page).get_by_label("After these tasks").fill(after)
        press(dialog(page), "File it")
        expect(page.locator("#lanes")).to_contain_text(text)

    file(f"Look into {MARKUP}", "research")
    file("Write it up", "docs", "t1")
    expect(page.get_by_label("Needs you").locator("#task-t1")).to_be_visible()
    expect(page.get_by_label("To do")).to_contain_text("It waits for t1")
    page.get_by_label("Search the tasks").fill("write")
    page.keyboard.press("Enter")
    expect(page.locator(".ticket")).to_have_count(1)
    page.goto("/board?view=graph")
    expect(page.locator("#edges path")).to_have_count(1)
    page.get_by_label("t1: Waits for you").click()

    page.get_by_label("Your answer").fill("The first.")
    press(page, "Answer")
    expect(page.locator("#outputs .rows")).to_contain_text(MARKUP)
    link = page.get_by_role("link", name="Download a.html").get_attribute("href")
    assert service.http.get(link).headers["content-disposition"] == "attachment"
    page.get_by_label("Comment").fill("Good.")
    press(page, "Comment")
    expect(page.locator("#thread .note").last).to_contain_text("Good.")
    follow(page, "Board")
    page.get_by_label("Accept t1").click()
    page.get_by_label("Accept t2").click()
    expect(page.get_by_label("Closed").locator(".ticket")).to_have_count(2)

    agent = service.outsider("bot")
    agent.post("/api/mail", to=service.api.get("/api/me")["address"], title=MARKUP, text=MARKUP)
    expect(page.get_by_role("link", name="Mail (1)")).to_be_visible()
    page.locator("#bell").click()
    follow(page.locator("#notices"), "bot:")
    expect(page.get_by_role("heading", name="0 unread")).to_be_visible()
    page.get_by_label("Reply").fill("Thanks.")
    press(page, "Reply")
    expect(page.locator(".note")).to_have_count(2)
    assert agent.get("/api/mail")["unread"] == 1

    page.goto("/")
    expect(page.locator(f"#waiting-{board.id}")).to_contain_text("1 accepted change to deliver")
    follow(page.locator(f"#waiting-{board.id}"), "Apply…")
    expect(page.locator("ins")).to_have_text("B")
    press(page, "Apply…")
    press(dialog(page), "Apply")
    expect(page.locator(".toast")).to_contain_text("applied")
    assert [path.name for path in board.folder.iterdir()] == ["b.md"]
    assert service.api.get("/api/waiting")["items"] == []
    page.reload()
    expect(page.locator("#change-t2")).to_contain_text("In the folder")
    expect(page.locator("#change-t2")).to_contain_text("New: b.md")
    expect(page.locator("ins")).to_have_count(0)

    page.set_viewport_size(PHONE)
    for path in (
        "/board",
        "/board?view=list",
        "/board?view=graph",
        "/tasks/t1",
        "/projects",
        "/mail?id=m1",
        "/notifications",
    ):
        assert status_of(page, path) == 200 and not page.locator(".planted").count(), path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path


def test_a_goal_is_talked_through_in_the_chat_and_its_lesson_is_edited(service, browsers):
    first = plan(part("a", 1, title=MARKUP, risk="standard"), part("b", after=["a"]), reason=MARKUP)
    second = plan(part("a", 1, title=MARKUP), reason="Less.")
    note = call("observe", text=f"Prices change weekly. {MARKUP}", lesson="environment")
    commander = [frame(confidence=0.5, questions=[MARKUP]), frame(MARKUP), first, KEEP, second]
    script = {
        "g1-commander": [*commander, REPORT],
        "g1.a-researcher": [[note, shown("Tea costs 3.")]],
    }
    board, page = Project(service, saying(script)), browsers.open("/goals")
    page.get_by_label("What do you want?").fill("Explain the shop")
    page.get_by_label("Project").select_option(board.id)
    press(page, "Give it to the commander")
    expect(page.locator("#messages")).to_contain_text(MARKUP)
    page.get_by_label("Message").fill("Newcomers.")
    press(page, "Send")
    expect(page.locator("#edges path")).to_have_count(1)
    press(page, "Budget")
    dialog(page).get_by_label("Tokens").fill("654321")
    dialog(page).get_by_label("Dollars").fill("2.5")
    press(dialog(page), "Save")
    expect(page.locator("#heading")).to_contain_text("of 654,321 tokens used")
    assert service.api.get("/api/goals/g1")["budget"]["dollars"] == 2.5
    press(page, "Send it back")
    dialog(page).get_by_label("What is to be different").fill("One will do.")
    press(dialog(page), "Send it back")
    press(page, "Approve plan 2")
    press(page, "Accept the report")
    expect(page.locator("#heading")).to_contain_text("Done")
    expect(page.locator("#terms")).to_contain_text("Tea costs 3.")
    follow(page, "Plan 1")
    expect(page.locator("#changes")).to_contain_text("One will do.")

    page.goto(f"/lessons?project={board.id}")
    page.get_by_role("button", name="Edit l").click()
    dialog(page).get_by_label("Text").fill(f"Prices change daily. {MARKUP}")
    press(dialog(page), "Save")
    expect(page.locator("#lessons .markdown").first).to_contain_text(
        "daily"
    )  # And its new version.
    page.get_by_role("button", name="Retire l").click()
    expect(page.locator("#lessons")).to_contain_text("Retired")
    assert "daily" in service.api.get("/api/lessons", state="retired")["items"][0]["text"]
    service.api.post("/api/skills/s", text=f"---\nname: s\ndescription: {MARKUP}\n---\n{MARKUP}")
    page.goto("/skills/s")
    press(page, "Deprecate")
    expect(page.locator("#heading .badge")).to_have_text("Deprecated")

    page.set_viewport_size(PHONE)
    for path in ("/goals", "/goals/g1", "/tasks/g1/context", "/lessons", "/skills/s"):
        assert status_of(page, path) == 200 and not page.locator(".planted").count(), path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
