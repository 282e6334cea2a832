"""Read marks, notices and notes in a browser. The models' replies are scripted."""

import pytest
from playwright.sync_api import expect
from support.board import Project, finish, saying
from support.browser import PHONE, dialog, press
from support.script import call, passing

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.sandbox]


def test_the_page_says_whether_each_message_has_been_read(service, browsers):
    owner = service.api.get("/api/me")["address"]
    question = call("send_mail", to=owner, title="Which currency?", text="In euros?")
    board = Project(service, saying({"cats-researcher": [question, finish(), finish()]}))
    board.add("cats", type="research", title="", description="Count the cats.\nAll of them.")
    board.until("cats", "review", yours=True)
    page = browsers.open("/mail?id=m1")
    marks = page.locator(".read-mark")

    def comment(text):
        page.get_by_label("Comment").fill(text)
        press(page, "Comment")
        expect(page.locator("#thread .note").last).to_contain_text(text)

    page.get_by_label("Reply").fill("In dollars.")
    press(page, "Reply")
    expect(marks).to_have_text("Not read yet researcher reads it only if the work is sent back.")

    page.goto("/tasks/cats")
    page.get_by_text("More", exact=True).click()
    press(page, "Edit")
    dialog(page).get_by_label("Description").fill("Count the owls.\nAll of them.")
    press(dialog(page), "Save")
    expect(page.locator(".toast")).to_contain_text("only if the work is sent back")
    expect(page.locator("h1")).to_contain_text("Count the owls.")
    comment("@researcher Only the barn owls.")
    comment("@ghost Are you there?")
    expect(marks.locator(".badge")).to_have_text(["Not read yet", "Not read yet", "Unheard"])
    expect(marks.last).to_contain_text("nobody called ghost")
    expect(page.locator("#awaits")).to_contain_text("before a person's message or edit was read")

    board.until("cats", "review", yours=True)
    page.reload()
    press(page, "Send back")
    dialog(page).get_by_label("What must change").fill("Count again.")
    press(dialog(page), "Send it back")
    expect(marks.locator(".badge")).to_have_text(["Read", "Read", "Unheard", "Read"])
    expect(marks.first).to_have_text("Read by researcher")
    board.until("cats", "review", yours=True)
    board.move("cats", "done")
    comment("And the bats?")
    expect(marks.last).to_contain_text("is done, so no agent reads this")

    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.goto("/mail?id=m1")
    expect(marks).to_have_text("Read by researcher")


def test_a_later_meeting_shows_the_notes_of_an_earlier_one(service, browsers):
    run = service.begin(passing())
    first = service.meeting(run)
    note = {"text": "Mind the sign.", "branch": "main", "path": "calc.py", "line": 2}
    service.api.post(f"/api/meetings/{first}/notes", **note)
    service.decide(run, "accept")
    later = service.api.post("/api/meetings", run=run)["meeting"]
    assert later != first
    page = browsers.open(f"/meetings/{later}")
    expect(page.locator("#notes")).to_contain_text("Mind the sign.")
    expect(page.locator("#notes")).to_contain_text("in an earlier meeting")
