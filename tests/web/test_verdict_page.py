"""An unverified branch in the meeting room. The model's replies are scripted."""

import pytest
from playwright.sync_api import expect
from support.browser import dialog, follow, press
from support.files import write
from support.script import GIVE_UP, RIGHT, SUBMIT, TESTS, Script, fork, hand_in, opening, put, spec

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
    in_terminal = service.fm.text("meeting", "show", run)[0].partition("\nChanged\n")[0]
    assert "Tests that cannot count: 1" in in_terminal.partition("Not proved")[2]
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


def test_each_branch_has_its_own_findings_and_its_own_tests_to_accept(service, browsers, repo):
    old = "".join(
        f"def test_{n}():\n    assert half({n}) == {n / 2}\n\n\n" for n in (1, 3, 5, 7, 9)
    )
    old = f"from halves import half\n\n\n{old}"
    half = "def half(n):\n    return n / 2\n"
    write(repo, {"halves.py": half, "tests/test_old.py": old})
    mine = put("tests/test_mine.py", "def test_mine():\n    assert 0\n")
    script = opening().say("main", put("calc.py", RIGHT), mine, SUBMIT)
    script.say("main", fork("b1", "b2"))
    script.say("b1", put("halves.py", half.replace("/", "//")), SUBMIT).say("b1", GIVE_UP)
    weaker = put("tests/test_old.py", old.replace("== 0.5", "> 0"))
    script.say("b2", put("tests/test_mine.py", ""), weaker, SUBMIT)
    run = service.begin(script, repo=str(repo))
    meeting = service.settled(run)["meeting"]

    page = browsers.open(f"/meetings/{meeting}?branch=main")
    expect(page.locator("#verdict")).to_contain_text("1 of its own tests fails.")
    expect(page.locator("#not-proved")).not_to_contain_text("Old tests")

    page.goto(f"/meetings/{meeting}?branch=b1")
    expect(page.locator("#verdict")).to_contain_text("5 old tests now fail.")
    old_failures = page.locator(".failure:visible", has_text="test_old.py")
    expect(old_failures).to_have_count(3)
    page.get_by_text("2 more").click()
    expect(old_failures).to_have_count(5)
    press(page, "Accept b1")
    expect(dialog(page).locator("[name=target] option")).to_contain_text(["main", "b1"])
    expect(dialog(page).locator("[name=target] option")).to_have_count(2)

    page.goto(f"/meetings/{meeting}?branch=b2")
    press(page, "Accept b2")
    expect(dialog(page).get_by_label("tests/test_old.py")).to_be_visible()
    expect(dialog(page).locator("[name=target] option")).to_have_count(1)
