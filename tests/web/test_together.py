"""Several people, a lost connection, and what a live page must keep."""

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, dialog, follow, more, press
from support.script import SUBMIT, call, forking, hand_in, passing, spec

pytestmark = pytest.mark.needs("chromium")


def room(service, script):
    return f"/meetings/{service.settled(service.begin(script))['meeting']}"


def note(page, text):
    page.get_by_label("Note", exact=True).fill(text)
    press(page.locator("#new-note"), "Add note")


def test_two_people_see_each_others_notes_and_the_later_decision_is_told(service, browsers):
    path = room(service, forking())
    owner, kim = browsers.open(path), browsers.person("kim", "reviewer", path)
    viewer = browsers.person("val", "viewer", path)
    expect(owner.locator("#present")).to_contain_text("kim")
    note(kim, "From Kim.")
    expect(owner.locator("#notes")).to_contain_text("From Kim.")
    note(owner, "And back.")
    for page in (kim, viewer):
        expect(page.locator("#notes")).to_contain_text("And back.")

    expect(viewer.locator("#bar button, #new-note, #dialogs dialog")).to_have_count(0)
    attempt = """path => fetch(path, {method: "POST", body: '{"decision": "accept"}',
        headers: {"Content-Type": "application/json",
            "Folkmoot-Session-Key": localStorage.getItem("session-key")}})
        .then(answer => answer.status)"""
    assert viewer.evaluate(attempt, f"/api{path}/decisions") == 403
    viewer.goto("/")
    expect(owner.locator("#present")).not_to_contain_text("val")

    press(owner, "Accept b1")
    dialog(owner).get_by_label("Target").select_option("b2")
    press(dialog(owner), "Cancel")
    expect(kim.locator("#bar").get_by_text("Terminate the run")).to_have_count(0)
    press(owner, "Accept b1")
    press(more(kim, "Abandon b1"), "Abandon")
    expect(owner.locator("#decided")).to_contain_text("b1 is abandoned")
    press(dialog(owner), "Accept")
    expect(dialog(owner).get_by_role("alert")).to_contain_text("kim has decided to abandon b1")
    dialog(owner).get_by_label("Reverse their decision").check()
    press(kim, "Resume")
    dialog(kim).get_by_label("What it should do").fill("Half a thought")
    press(dialog(owner), "Accept")
    expect(kim.locator("#bar")).to_contain_text("This meeting is closed")
    press(dialog(kim), "Resume")
    expect(dialog(kim).get_by_role("alert")).to_contain_text("decided to accept")
    expect(dialog(kim).get_by_label("What it should do")).to_have_value("Half a thought")
    assert len(browsers.refusals()) == 3

    service.api.request("DELETE", "/api/users/kim")
    expect(kim.get_by_label("Token")).to_be_visible()
    browsers.refusals()


def test_a_live_page_keeps_its_place_and_catches_up_after_a_restart(service, browsers):
    path = room(service, passing())
    page = browsers.open(path, viewport={"width": 1200, "height": 420})
    second = page.context.new_page()  # It hears of events through the first tab.
    second.goto(path)
    page.get_by_label("Note", exact=True).fill("Half-typ")
    page.evaluate(
        "scrollTo(0, 150); getSelection().selectAllChildren(document.querySelector('#asked p'))"
    )
    service.api.post(f"/api{path}/notes", text="First.")
    for tab in (page, second):
        expect(tab.locator("#notes")).to_contain_text("First.")

    service.stop()
    expect(page.locator("#link-state")).to_have_text("Reconnecting…")
    service.fm("meeting", "note", path.rpartition("/")[2], "While it was down.")
    service.start(service.url.rpartition(":")[2])
    for tab in (page, second):
        expect(tab.locator("#notes")).to_contain_text("While it was down.")
    expect(page.locator("#link-state")).to_be_empty()
    assert page.evaluate(
        "[scrollY, String(getSelection()).trim(), document.activeElement.name]"
    ) == [
        150,
        "Double a number.",
        "text",
    ]
    follow(page.locator("#tabs"), "Changes")
    expect(page.locator("ins").first).to_be_visible()
    expect(page.get_by_label("Note", exact=True)).to_have_value("Half-typ")
    page.locator('[data-line="2"] > i.new').click()
    page.keyboard.type("On a li")
    page.go_back()
    expect(page.locator("#verdict")).to_be_visible()
    page.go_forward()
    expect(page.get_by_label("Note on this line")).to_have_value("On a li")

    page.close()
    service.api.post(f"/api{path}/notes", text="With one tab left.")
    expect(second.locator("#notes")).to_contain_text("With one tab left.")
    browsers.refusals()


@pytest.mark.parametrize("was", ["", "was = 1\n"])
def test_a_save_does_not_overwrite_what_another_person_wrote(service, browsers, was):
    path = room(service, passing())
    service.api.post(f"/api{path}/tools/write_file", args={"path": "calc.py", "content": was})
    page = browsers.open(f"{path}/scratch?path=calc.py&edit=1")
    page.get_by_label("The content of calc.py").fill("mine = 1\n")
    theirs = {"path": "calc.py", "content": "theirs = 1\n"}
    service.api.post(f"/api{path}/tools/write_file", args=theirs)
    expect(page.locator("#edits")).to_contain_text("theirs")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Someone has changed calc.py")
    expect(page.get_by_label("The content of calc.py")).to_have_value("mine = 1\n")
    assert len(browsers.refusals()) == 1


def test_a_meeting_raises_a_notification_and_every_decision_is_taken_on_a_phone(service, browsers):
    page = browsers.open("/settings", viewport=PHONE, has_touch=True, permissions=["notifications"])
    page.evaluate("""window.told = []; window.Notification = new Proxy(Notification, {
        construct: (real, given) => (told.push(given[0]), new real(...given))}); 0""")
    page.get_by_label("Notify me").check()
    give_up = call("give_up", tried="No.", suggestion="-")
    script = forking().say("b2", give_up).say("f1", give_up).say("pm", spec())
    run = service.begin(script.say("tester", hand_in("test_two", "test_five")).say("v2", SUBMIT))
    while not page.evaluate("told.length"):
        page.wait_for_timeout(100)
    assert page.evaluate("told") == ["A meeting needs you"]

    def decided(form, button, outcome):
        press(form, button)
        expect(page.locator("#decided")).to_contain_text(outcome)
        if meeting := service.settled(run)["meeting"]:
            page.goto(f"/meetings/{meeting}")

    page.goto(f"/meetings/{run}")
    form = more(page, "Adjust the strategy")
    form.get_by_label("Abandon a branch").check()
    decided(form, "Adjust", 'powers = ["life"]')
    press(page, "Resume")
    dialog(page).get_by_label("Target").select_option("b2")
    decided(dialog(page), "Resume", "b2 is back at work")
    (form := more(page, "Fork a new branch")).get_by_label("What it should try").fill("Shift.")
    decided(form, "Fork", "f1 forks from b1")
    (form := more(page, "Adjust the requirement")).get_by_label("The change").fill("Faster.")
    decided(form, "Publish a new version", "The pm writes version 2")
    reviewer = browsers.person("lee", "reviewer", f"/meetings/{run}")
    press(more(reviewer, "Escalate to an owner"), "Escalate")
    expect(page.get_by_text("For an owner")).to_be_visible()
    decided(more(page, "Terminate the run"), "Terminate", "aborted")


def test_an_event_in_the_middle_of_a_change_of_view_does_not_end_the_updates(service, browsers):
    path, held = room(service, passing()), []
    page = browsers.open(path)
    page.route("**/questions", lambda route: held.append(route), times=1)
    follow(page.locator("#tabs"), "Questions")
    script = page.locator("script[type=module]").get_attribute("src").replace("main", "page")
    page.evaluate("script => import(script).then(page => { page.refresh(); })", script)
    while not held:
        page.wait_for_timeout(50)
    held[0].continue_()
    expect(page.locator("#exchanges")).to_be_visible()
    service.api.post(f"/api{path}/notes", text="Still live.")
    expect(page.locator("#notes")).to_contain_text("Still live.")


def test_a_banner_that_appears_disturbs_nothing_beneath_it(service, browsers):
    run = service.begin(passing().say("pm", spec()))
    service.settled(run)
    page = browsers.open(f"/runs/{run}")
    search = page.get_by_label("Search the snapshots")
    search.fill("Half-typ")
    page.locator("#agents h2").dblclick(position={"x": 10, "y": 8})
    selected = page.evaluate("String(getSelection())")
    assert selected.lower().strip() == "agents"

    service.api.post(f"/api/runs/{run}/versions", requirement="Faster.", confirm=True)
    expect(page.locator("#confirming")).to_be_visible()
    assert search.input_value() == "Half-typ"
    assert page.evaluate("String(getSelection())") == selected


def test_an_update_leaves_the_focus_where_it_is_in_a_dialog(service, browsers):
    path = room(service, passing())
    page = browsers.open(path)
    more(page, "Terminate the run").get_by_role("button", name="Terminate").focus()
    service.api.post(f"/api{path}/notes", text="Meanwhile.")
    expect(page.locator("#notes")).to_contain_text("Meanwhile.")
    assert page.evaluate("document.activeElement.textContent.trim()") == "Terminate"


def test_an_update_leaves_a_refusal_in_its_form(service, browsers):
    service.settled(service.begin(passing()))
    page = browsers.open()
    page.get_by_label("Requirement").fill("Triple a number.")
    page.get_by_label("Repository").fill("/nowhere/at/all")
    press(page, "Start the run")
    expect(page.get_by_role("alert")).to_be_visible()
    assert len(browsers.refusals()) == 1

    run = service.begin(passing(), requirement="Meanwhile.")
    service.settled(run)
    expect(page.locator("main")).to_contain_text("Meanwhile.")
    assert page.get_by_role("alert").count() == 1
