"""An unverified branch in the meeting room. The model's replies are scripted."""

import pytest
from playwright.sync_api import expect
from support.browser import dialog, follow, press
from support.files import write
from support.script import RIGHT, SUBMIT, TESTS, Script, hand_in, put, spec

pytestmark = pytest.mark.needs("chromium")
OLD = "def test_old():\n    assert 1 + 1 == 2\n\n\ndef test_bad():\n    assert 0, '<b>long</b>'\n"


def test_it_is_not_shown_as_a_pass_and_a_test_change_is_accepted_by_name(service, browsers, repo):
    write(repo, {"tests/test_old.py": OLD})
    script = Script().say("pm", spec(criteria=["It doubles.", "The README mentions it."]))
    script.say("tester", put("tests/test_calc.py", "def test_two(:"), hand_in("test_two"))
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    weaker = put("tests/test_old.py", OLD.replace("== 2", "> 0"))
    run = service.begin(script.say("main", put("calc.py", RIGHT), weaker, SUBMIT), repo=str(repo))
    page = browsers.open(f"/meetings/{service.meeting(run)}")
    expect(page.locator("#verdict h2")).to_have_text("Not verified: main")
    expect(page.locator("#not-proved .criteria")).to_contain_text("The README mentions it.")
    expect(page.locator("#not-proved")).to_contain_text("Tests that cannot count: 1")
    follow(page, "Its changes to tests that are left out: 1")
    expect(page.locator("#evidence .mark.yellow")).to_have_text(["unverified", "unverified"])
    expect(page.locator("#evidence")).not_to_contain_text("recommended")
    expect(page.locator("#doubts")).to_contain_text("test_bad Fails at the start")
    expect(page.locator("#doubts")).to_contain_text("<b>long</b>")
    expect(page.locator("#doubts")).to_contain_text("SyntaxError")

    press(page, "Accept main")
    dialog(page).get_by_label("tests/test_old.py").check()
    press(dialog(page), "Accept")
    service.event("run.suspended", run=run)
    assert "+    assert 1 + 1 > 0" in service.api.get(f"/api/runs/{run}/patch")["patch"]
