"""A project's main line in a browser. Plugins play the roles."""

import pytest
from playwright.sync_api import expect
from support.browser import DESKTOP, PHONE, dialog, follow, press
from support.code_tasks import START, accept, merge, project, service_with_roles
from support.command import Folkmoot
from support.files import commit, git, write

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.sandbox]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("main-line-page")
    with Folkmoot(folder, folder) as fm:
        yield service_with_roles(fm)


@pytest.mark.timeout(900)
def test_changes_are_delivered_settled_and_reverted_with_buttons(service, browsers, tmp_path):
    board = project(service)
    folder = board.folder
    commit(folder)
    merge(board, "a", "Set A to 1, so 1")
    merge(board, "b", "Set B to A + 1, so 2", "a")
    merge(board, "c", "Set C to 3, so 3")
    page = browsers.open(f"/projects/{board.id}")

    def confirm(button, verb):
        press(page, button)
        press(dialog(page), verb)
        expect(dialog(page)).to_have_count(0)

    def look(name):
        page.set_viewport_size(PHONE)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.screenshot(path=tmp_path / f"{name}-phone.png", full_page=True)
        page.set_viewport_size(DESKTOP)
        page.screenshot(path=tmp_path / f"{name}.png", full_page=True)

    press(page, "Commit to a git branch…")
    dialog(page).get_by_label("New branch").fill("p1")
    dialog(page).get_by_label("b: Set B").check()
    look("branch")
    press(dialog(page), "Commit")
    expect(page.locator("#change-a")).to_contain_text("on the git branch p1, which is not merged")
    expect(page.locator("#change-c")).not_to_contain_text("p1")
    git(folder, "merge", "p1")
    page.reload()
    expect(page.locator("#earlier > li")).to_have_count(2)
    expect(page.locator("#change-c")).to_contain_text("New: test_C_3.py")
    link = page.get_by_role("link", name="Patch").get_attribute("href")
    assert "+C = 3" in service.http.get(link).text

    def set_c(value):
        merged = START.replace("A = 0", "A = 1").replace("B = 0", "B = A + 1")
        write(folder, {"v.py": merged.replace("C = 0", f"C = {value}")})
        commit(folder)

    set_c(-1)
    press(page, "Sync")
    expect(page.locator("#conflict-c")).to_contain_text("c conflicts with your files in v.py")
    page.goto("/")
    follow(page.locator(f"#waiting-{board.id}"), "Settle")
    expect(page.locator("#conflict-c")).to_be_visible()
    look("conflict")
    press(page, "Write conflict markers")
    expect(page.locator("#change-c")).to_contain_text("Markers in the folder")
    confirm("Undo the last apply…", "Undo")
    confirm("Have it done again…", "Do it again")
    accept(board, "c")
    expect(page.locator("#change-c")).to_contain_text("Not delivered")

    write(folder, {"test_mine.py": "import v\n\n\ndef test_mine():\n    assert v.C < 0\n"})
    press(page, "Apply…")
    press(dialog(page), "Apply")
    expect(dialog(page)).to_contain_text("these would fail: test_mine.py::test_mine")
    dialog(page).get_by_label("Deliver it untested").check()
    press(dialog(page), "Apply")
    expect(page.get_by_role("alert")).to_contain_text(
        "differs from what was tested, in: test_mine.py"
    )
    expect(dialog(page)).to_have_count(0)
    expect(page.locator("#change-c")).to_contain_text("In the folder")
    confirm("Undo the last apply…", "Undo")
    (folder / "test_mine.py").unlink()
    set_c(7)
    page.reload()
    confirm("Keep my files…", "Count it as delivered")
    expect(page.locator("#changes")).to_contain_text("All of the accepted work is delivered.")

    page.goto("/tasks/a")
    page.locator("#more summary").click()
    press(page, "Revert its work")
    press(dialog(page), "Revert")
    expect(dialog(page)).to_contain_text("b goes too, since it depends on a.")
    look("revert")
    dialog(page).get_by_label("Go on all the same").check()
    press(dialog(page), "Revert")
    expect(page.locator("#change-revert-a")).to_contain_text("Removed: test_v.py")
    expect(page.locator("#files ins").first).to_be_visible()
    look("reverted")
    assert len(browsers.refusals()) == 2
