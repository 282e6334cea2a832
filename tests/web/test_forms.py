"""Two people with one form open, in a browser. The model's replies are scripted."""

import re

import pytest
from folkmoot.runtime.operations.catalog import OPERATIONS
from playwright.sync_api import expect
from support.board import Project
from support.browser import dialog, press, status_of
from support.script import passing

pytestmark = pytest.mark.needs("chromium")
CHANGED = "Someone has changed"


def edit_task(page):
    page.get_by_text("More", exact=True).click()
    press(page, "Edit")
    return dialog(page)


def test_each_form_of_a_route_that_takes_seen_sends_it(service, browsers):
    board = Project(service)
    id = board.add()
    (board.folder / "a.txt").write_text("A")
    board.move(board.add(), "cancelled")
    goal = service.api.post("/api/goals", text="Improve it.")["id"]
    meeting = service.settled(service.begin(passing()))["meeting"]
    service.api.post("/api/lessons", text="Count the sheep.")
    service.api.post("/api/skills/s", text="---\nname: s\ndescription: S.\n---\nS.")
    service.outsider("bot")
    service.api.post("/api/users", name="gone")
    service.api.post("/api/schedules", id="nightly", cron="0 3 * * *", title="A")
    takers = [
        re.sub(r"{\w+}", "[^/]+", kind.ROUTE)
        for kind in OPERATIONS.values()
        if "seen" in kind.__struct_fields__
    ]
    describe = """forms => forms.map(form => {
        const id = form.closest("dialog")?.id ?? form.id;
        const opener = document.querySelector(`[data-open="${id}"][data-seen]`);
        const names = [...form.elements].map(control => control.name);
        return {api: form.dataset.api, id, names, seen: (opener ?? form).dataset.seen};
    })"""
    page = browsers.open()
    checked = set()
    for path in (
        *("/", "/board", "/settings", "/agents", "/lessons", "/skills/s", "/projects", "/goals"),
        *(f"/tasks/{id}", f"/projects/{board.id}", f"/goals/{goal}"),
        f"/meetings/{meeting}/scratch?path=calc.py&edit=1",
        f"/workspace?dir={board.folder}&path=a.txt&edit=1",
    ):
        assert status_of(page, path) == 200
        for form in page.locator("form[data-api]").evaluate_all(describe):
            adds = form["id"] in ("new-file", "comment")
            edits_nothing = "decision" in form["names"] and "strategy.tries" not in form["names"]
            route = next((r for r in takers if re.fullmatch(r, form["api"])), "")
            if route and not (adds or edits_nothing):
                assert form.get("seen"), (path, form)
                checked.add(route)
    assert len(checked) == 20


def test_two_owners_edit_one_task(service, browsers):
    board = Project(service)
    id = board.add(title="", description="Old words", goal="Two\nlines", tags=["old"])
    one, two = browsers.open(f"/tasks/{id}"), browsers.person("ann", "owner", f"/tasks/{id}")
    first, second = edit_task(one), edit_task(two)
    first.get_by_label("Risk").select_option("extreme")
    press(first, "Save")
    expect(one.locator("#about")).to_contain_text("extreme")
    second.get_by_label("Description").fill("New words")
    second.get_by_label("Tags").fill("")
    press(second, "Save")
    for page in (one, two):
        expect(page.get_by_role("heading", name="New words")).to_be_visible()
    both = {"risk": "extreme", "description": "New words", "goal": "Two\nlines", "tags": []}
    assert both.items() <= board.get(id).items()

    first, second = edit_task(one), edit_task(two)
    first.get_by_label("Priority").select_option("low")
    press(first, "Save")
    expect(one.locator("#about")).to_contain_text("low")
    second.get_by_label("Priority").select_option("critical")
    press(second, "Save")
    expect(second.get_by_role("alert")).to_contain_text('Its priority is now "low"')
    expect(second.get_by_label("Priority")).to_have_value("critical")
    press(second, "Discard my edits")
    expect(two.locator("#edit [name='changes.priority']")).to_have_value("low")
    assert len(browsers.refusals()) == 1


def test_two_owners_edit_the_settings(service, browsers):
    one, two = browsers.open("/settings"), browsers.person("bob", "owner", "/settings")
    watcher = browsers.open("/settings")
    two.get_by_label("Abandon a branch").check()
    one.get_by_label("Its tries").fill("7")
    press(one, "Save")
    expect(watcher.get_by_label("Its tries")).to_have_value("7")
    press(two, "Save")
    expect(one.get_by_label("Abandon a branch")).to_be_checked()
    expect(two.get_by_label("Its tries")).to_have_value("7")
    assert "tokens" not in (service.fm.home / "folkmoot.toml").read_text()

    two.get_by_label("Its tries").fill("9")
    one.get_by_label("Its tries").fill("8")
    press(one, "Save")
    expect(watcher.get_by_label("Its tries")).to_have_value("8")
    service.api.post("/api/users", name="late")
    expect(two.locator("#users")).to_contain_text("late")  # The page has caught up.
    press(two, "Save")
    expect(two.get_by_role("alert")).to_contain_text("Its tries is now 8")
    press(two, "Discard my edits")
    expect(two.get_by_label("Its tries")).to_have_value("8")
    assert len(browsers.refusals()) == 1


def test_the_workspace_overwrites_no_ignored_file_and_no_appended_line(service, browsers):
    folder = Project(service).folder
    for name, text in ((".gitignore", ".env\n"), (".env", "KEY=1\n"), ("a.txt", "One.\n")):
        (folder / name).write_text(text)
    page = browsers.open(f"/workspace?dir={folder}&path=a.txt&edit=1")
    press(page, "New file")
    dialog(page).get_by_label("Path").fill(".env")
    press(dialog(page), "Write it")
    expect(dialog(page).get_by_role("alert")).to_contain_text("There is a file .env already")
    press(dialog(page), "Cancel")
    assert (folder / ".env").read_text() == "KEY=1\n"

    editor = page.get_by_label("The content of a.txt")
    editor.fill("Mine.\n")
    (folder / "a.txt").write_text("One.\nTwo.\n")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text(CHANGED)
    expect(editor).to_have_value("Mine.\n")
    assert (folder / "a.txt").read_text() == "One.\nTwo.\n"
    press(page, "Discard my edits")
    expect(editor).to_have_value("One.\nTwo.\n")
    editor.fill("")
    press(page, "Save")
    expect(page.get_by_text("It is empty.")).to_be_visible()
    assert len(browsers.refusals()) == 2


def test_a_card_and_a_skill_that_changed_behind_an_open_form(service, browsers):
    service.outsider("swapped")
    page = browsers.open("/agents")
    press(page.locator("#agent-swapped"), "Swap card")
    service.api.post("/api/cards", agent="swapped", card="viewer")
    dialog(page).get_by_label("Card").fill("editor")
    press(dialog(page), "Swap")
    expect(dialog(page).get_by_role("alert")).to_contain_text(CHANGED)

    text = "---\nname: t\ndescription: T.\n---\n"
    service.api.post("/api/skills/t", text=f"{text}Old.")
    page.goto("/skills/t")
    page.get_by_label("SKILL.md").fill(f"{text}Mine.")
    press(page, "Deprecate")
    expect(page.locator("#heading .badge")).to_have_text("Deprecated")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text(CHANGED)
    expect(page.get_by_label("SKILL.md")).to_have_value(f"{text}Mine.")
    assert len(browsers.refusals()) == 2


def test_a_schedule_that_changed_behind_its_remove_button(service, browsers):
    weekly = {"id": "weekly", "cron": "0 3 * * mon", "title": "Größe & 100%"}
    service.api.post("/api/schedules", **weekly)
    page = browsers.open("/projects")
    row = page.locator("#schedules li", has_text="weekly")
    press(row, "Remove")
    service.fm("task", "schedule", "remove", "weekly")
    service.api.post("/api/schedules", **weekly | {"cron": "0 4 * * mon"})
    press(dialog(page), "Remove")
    expect(dialog(page).get_by_role("alert")).to_contain_text(CHANGED)
    press(dialog(page), "Cancel")
    expect(row).to_contain_text("0 4")
    press(row, "Remove")
    press(dialog(page), "Remove")
    expect(row).to_have_count(0)
    assert len(browsers.refusals()) == 1


def test_accepting_asks_before_it_drops_scratch_edits(service, browsers):
    path = f"/meetings/{service.settled(service.begin(passing()))['meeting']}"
    service.api.post(f"/api{path}/scratch/main", path="idea.py", text="x = 1\n")
    page = browsers.open(path)
    press(page, "Accept main")
    press(dialog(page), "Accept")
    expect(dialog(page).get_by_role("alert")).to_contain_text("main: idea.py")
    dialog(page).get_by_label("Drop the scratch edits").check()
    press(dialog(page), "Accept")
    expect(page.locator("#bar")).to_contain_text("This meeting is closed")
    assert len(browsers.refusals()) == 1


def test_a_task_with_no_work_offers_no_accept_and_asks_before_it_is_done(service, browsers):
    board = Project(service)
    board.move(id := board.add(), "waiting_human")
    page = browsers.open(f"/tasks/{id}")
    expect(page.get_by_label(f"Have it worked on {id}")).to_be_visible()
    expect(page.get_by_label(f"Accept {id}")).to_have_count(0)
    page.get_by_text("More", exact=True).click()
    press(page, "Change its status")
    dialog(page).locator("[name=status]").select_option("done")
    press(dialog(page), "Change it")
    expect(dialog(page).get_by_role("alert")).to_contain_text("No work has been done")
    dialog(page).get_by_label("Make it done, though").check()
    press(dialog(page), "Change it")
    expect(page.locator("#thread")).to_contain_text("It is done without work.")
    assert len(browsers.refusals()) == 1
