"""From an empty service to applied work, in a browser. The model's replies are scripted."""

import re

import pytest
from playwright.sync_api import expect
from support.browser import dialog, follow, node, press
from support.files import write
from support.script import RIGHT, SUBMIT, WRONG, call, fork, online, opening, put

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.sandbox]


def script():
    todo = call("todo", items=[{"text": "Sketch it", "state": "DONE"}])
    told = {"path": "calc.py", "duty": "It doubles.", "evidence": "Line 2."}
    made = opening().say("main", todo, put("calc.py", WRONG), SUBMIT).say("main", fork("b1", "b2"))
    submit = call("submit", summary="Done.", modules=[told])
    made.say("b1", online("echo fetched"), put("calc.py", RIGHT), submit)
    made.say("b2", put("calc.py", WRONG + "# No.\n"), call("give_up", tried="All.", suggestion="-"))
    made.lines[1]["calls"][-1]["args"]["questions"] = ["What of double('ab')?"]
    made.say("coder/ask-1", call("answer", text="Text is repeated."))
    return made.say("coder/ask-2", call("answer", text="Floats work too."))


def test_from_a_new_run_to_an_accepted_and_applied_branch(service, browsers):
    repo, page = service.fm.repo, browsers.blank()
    write(repo, {"calc.py": "", "app.py": "from calc import double, triple\n"})
    link = service.fm("ui")["url"]
    page.goto(link)
    expect(page.get_by_role("button", name="Watch the demo")).to_be_visible()

    page.get_by_label("Requirement").fill("Double a number.")
    page.get_by_label("Repository").fill("/nowhere/at/all")
    page.get_by_label("Model").fill(script().save(service.fm.folder / "replies.jsonl"))
    press(page, "Start the run")
    expect(page.get_by_role("alert")).to_contain_text("There is no folder /nowhere/at/all")
    assert len(browsers.refusals()) == 1
    page.get_by_label("Repository").fill(str(repo))
    press(page, "Start the run")
    expect(page.locator("#panel")).to_contain_text("It doubles.")
    press(page, "Build this")

    request = page.get_by_label("Permission requests")
    expect(request).to_contain_text("echo fetched")
    expect(node(page, "b1")).to_have_attribute("aria-label", "b1: Running")
    expect(page.locator("#agents")).to_contain_text("Sketch it")
    node(page, "b1").click()
    expect(page.locator("#work")).to_contain_text("run_command")
    request.get_by_label("For how long").select_option("run")
    press(request, "Allow")
    expect(node(page, "b1")).to_have_attribute("aria-label", re.compile("Ready for review"))
    expect(page.locator("#reasoning")).to_contain_text("fetched")
    expect(page.get_by_role("link", name="Join the meeting")).to_be_visible()

    page.get_by_label("Saved steps of main").click()
    expect(page.locator("#side-chain")).to_contain_text("Done: Sketch it")
    follow(page, "Version 1")
    expect(page.locator(".node.lit")).to_have_count(5)
    node(page, "b2").click(modifiers=["Control"])
    node(page, "b1").click(modifiers=["Control"])
    expect(page.locator("del mark")).to_have_text("+")
    expect(page.locator("ins .k")).to_have_text("return")
    follow(page, "Reasoning")
    expect(page.locator("#reasoning section").first).to_contain_text("give_up")
    follow(page, "Snapshot tree")

    follow(page, "Modules")
    page.get_by_label("app.py imports calc.py, which fails").press("Enter")
    expect(page.locator("#materials")).to_contain_text("It imports what is not there: triple")
    page.get_by_label("calc.py: modified").click()
    expect(page.locator("#materials")).to_contain_text("Its evidence: Line 2.")
    page.get_by_label("Note on this module").fill("Where is triple?")
    page.keyboard.press("Enter")
    expect(page.get_by_label("calc.py: modified, discussed")).to_be_visible()

    follow(page.locator("#tabs"), "Changes")
    page.locator('[data-line="2"] > i.new').click()
    page.keyboard.type("Neat.")
    page.keyboard.press("Control+Enter")
    expect(page.locator('.line[data-line="2"] aside')).to_contain_text("Neat.")
    follow(page, "Questions")
    expect(page.locator("#exchanges")).to_contain_text("It is open.")
    press(page, "Put it to b1")
    expect(page.locator("#exchanges")).to_contain_text("Text is repeated.")
    expect(page.locator("#exchanges")).not_to_contain_text("It is open.")
    page.get_by_label("Question").fill("And floats?")
    press(page, "Ask")
    expect(page.locator("#exchanges")).to_contain_text("Floats work too.")

    follow(page, "Scratch")
    follow(page.get_by_label("Files"), "calc.py")
    follow(page, "Edit")
    page.get_by_label("The content of calc.py").fill(RIGHT.replace("2", "3"))
    press(page, "Save")
    expect(page.locator("#edits ins")).to_contain_text("n * 3")
    press(page, "Run tests")
    expect(page.locator("output")).to_contain_text("2 failed")
    press(page, "Discard")
    press(dialog(page), "Discard")
    expect(page.locator("#edits")).to_have_count(0)

    press(page, "Accept b1")
    press(dialog(page), "Accept")
    expect(page.locator("#bar")).to_contain_text("b1 is accepted")
    follow(page, "Apply…")
    press(page, "Apply to the folder")
    assert (repo / "calc.py").read_text() == ""
    press(dialog(page), "Apply")
    expect(page.locator("#apply")).to_contain_text("The folder has all of it")
    assert (repo / "calc.py").read_text() == RIGHT

    follow(page, "Tree")
    node(page, "b2").dblclick()
    dialog(page).get_by_label("Folder").fill(str(folder := service.fm.folder / "b2"))
    press(dialog(page), "Check out")
    press(page, "New file")
    dialog(page).get_by_label("Path").fill("test_it.py")
    dialog(page).get_by_label("Content").fill(
        "from calc import *\ndef test(): assert double(2) == 4"
    )
    press(dialog(page), "Write it")
    press(page, "Run tests")
    expect(page.locator("output")).to_contain_text("1 passed")
    press(page, "Take a snapshot")
    expect(page.get_by_role("heading", name="Snapshot")).to_be_visible()
    assert (folder / "calc.py").read_text().endswith("# No.\n")

    follow(page, "Permissions")
    press(page, "Revoke")
    expect(page.locator("#grants")).to_contain_text("None.")

    stranger = browsers.blank()
    stranger.goto(link)
    expect(stranger.get_by_role("alert")).to_contain_text("works once")
    assert len(browsers.refusals()) == 1
