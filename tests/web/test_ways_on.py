"""A failure has a way on from the page, and the lists and forms keep their place.

The model's replies are scripted.
"""

import httpx2
import pytest
from playwright.sync_api import expect
from support.board import Project
from support.browser import Browsers, dialog, follow, press, status_of
from support.command import Folkmoot
from support.provider import Failure, Provider
from support.script import passing
from support.service import Service, bearer

pytestmark = pytest.mark.needs("chromium")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Its account's home is its own folder, and its provider knows one model."""
    folder = tmp_path_factory.mktemp("service")
    (folder / "repo").mkdir()
    with Folkmoot(folder, folder / "repo") as fm, Provider() as provider:
        provider.serve(fm, passing())
        provider.answer = lambda request: (
            provider.scripted(request)
            if request.body["model"] == "scripted"
            else Failure(404, "No such model.")
        )
        fm.env["HOME"] = str(folder)
        yield Service(fm, "[service]\nrate = 10000\n")


def test_a_run_gets_past_a_mistyped_model_missing_trust_and_a_spent_budget(service, browsers):
    (service.fm.repo / "folkmoot.toml").write_text(
        '[limits]\ntokens = 100\n[tests]\npass_env = ["LANG"]\n'
    )
    page = browsers.open()
    page.get_by_label("Requirement").fill("Quokka arithmetic\n\nDouble a wombat's number.")
    page.get_by_label("Repository").fill("~/repo")
    page.get_by_label("Let me confirm").uncheck()
    page.get_by_label("Model").fill("opnai:scripted")
    press(page, "Start the run")
    expect(page.get_by_role("alert")).to_contain_text("is not a model")
    expect(page.get_by_role("alert")).not_to_contain_text("--model")

    page.get_by_label("Model").fill("openai:scriptd")
    press(page, "Start the run")
    with page.context.expect_page() as opened:
        follow(page.get_by_role("alert"), "Trust a repository")
    trust = opened.value
    expect(trust.locator("#trust")).to_contain_text('tests.pass_env = ["LANG"]')
    press(trust, "Trust it")
    expect(trust.locator("#trust")).to_contain_text("It is trusted")
    assert status_of(trust, f"/trust?repo={service.url}/never-fetched.git") == 404
    trust.close()
    assert len(browsers.refusals()) == 3

    press(page, "Start the run")
    expect(page.locator("#stopped")).to_contain_text("openai:scriptd was not found")
    run = page.url.rpartition("/")[2]
    # It has no spec, so only its requirement can be found.
    (hit,) = service.fm("search", "wombat")["results"]
    assert (hit["title"], hit["run"]) == ("Quokka arithmetic", run)
    assert "Quokka" in service.fm.text("search", "quokka")[0]

    press(page, "Model and budget")
    dialog(page).get_by_label("Model").fill("openai:scripted")
    press(dialog(page), "Resume")
    follow(page, "Join the meeting")
    expect(page.locator("#materials")).to_contain_text("used its budget")
    follow(page.locator("#materials"), "Adjust the strategy")
    dialog(page).get_by_label("Tokens a run").fill("500000")
    press(dialog(page), "Adjust")
    expect(dialog(page)).to_have_count(0)
    assert service.api.get(f"/api/runs/{run}")["strategy"]["tokens"] == 500_000

    page.goto("/archive")
    for words in ("quokka ARITHMETIC", "wombat", "doubles"):
        page.get_by_label("Words").fill(words)
        page.get_by_label("Run").select_option(label="Quokka arithmetic")
        press(page, "Search")
        page.wait_for_url(f"**text={words.replace(' ', '+')}&run={run}")
        expect(page.locator("#entries .name").first).to_have_text("Quokka arithmetic")


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ("modle = 'local'\n", "Did you mean 'model'?"),
        ("model = 'local:/moved/away.gguf'\n", "There is no file /moved/away.gguf"),
        ("model = \n", "not valid TOML"),
    ],
)
def test_broken_settings_are_mended_on_the_settings_page(service, browsers, broken, cause):
    file = service.fm.home / "folkmoot.toml"
    hook = f"{service.url}/HookKey"
    sound = f'[service]\nrate = 10000\n[[hooks]]\nevents = ["none"]\nurl = "{hook}"\n'
    file.write_text(broken + sound)
    for path in ("/board", "/goals", "/lessons", "/agents", "/cards", "/projects", "/mail"):
        assert service.http.get(path).status_code == 200, path
    page = browsers.open()
    follow(page.locator("#new-run"), "Mend the settings")
    expect(page.locator("#trouble")).to_contain_text(cause)
    expect(page.locator("#users")).to_be_visible()
    shown = page.get_by_label("folkmoot.toml").input_value()
    assert "HookKey" not in page.content() + shown
    page.get_by_label("folkmoot.toml").fill(f"{broken}# Still.\n")
    press(page, "Save the file")
    expect(page.get_by_role("alert")).to_contain_text(cause)
    assert file.read_text() == broken + sound and len(browsers.refusals()) == 1
    page.get_by_label("folkmoot.toml").fill(shown.removeprefix(broken))
    press(page, "Save the file")
    expect(page.locator("#defaults")).to_be_visible()
    assert file.read_text() == sound


def test_levels_are_changed_and_tokens_renewed(service, browser, browsers):
    def me(token):
        return httpx2.get(f"{service.url}/api/me", headers=bearer(token))

    first = service.fm("user", "add", "dana")["token"]
    page = browsers.open("/settings")
    row = page.locator("#user-dana")
    press(row, "Change level")
    dialog(page).get_by_label("Level").select_option("reviewer")
    press(dialog(page), "Change")
    expect(row).to_contain_text("reviewer, decides on review, technical")
    press(row, "Change level")
    dialog(page).get_by_label("Risky steps").check()
    press(dialog(page), "Change")
    expect(row).to_contain_text("review, technical, risk")
    assert "decide:risk" in me(first).json()["card"]["capabilities"]

    assert service.fm("user", "set", "dana", "--level", "owner")["decides"] is None
    assert "Only a reviewer" in service.fm.error("user", "set", "dana", "--decides", "risk")
    expect(row.locator("small")).to_have_text("owner")

    # She renews her own token, which signs her out, but not before she has seen the new one.
    own = Browsers(browser, service)
    hers = own.open("/settings", first)
    press(hers.locator("#user-dana"), "Renew token")
    press(dialog(hers), "Renew")
    expect(hers.locator("#link-state")).to_have_text("Reconnecting…")
    with hers.expect_response(lambda response: "/sign-in" in response.url):
        field = hers.get_by_label("It is shown this once")
        expect(field).not_to_have_value("")  # The stream can end before the answer comes.
        second = field.input_value()
    press(dialog(hers), "Done")
    expect(hers.get_by_role("heading", name="Sign in")).to_be_visible()
    own.close()
    assert (me(first).status_code, me(second).status_code) == (401, 200)

    press(page, "Check the store")
    expect(page.locator("#check")).to_contain_text("None is damaged")
    press(page, "Free space")
    expect(page.locator(".toast").last).to_contain_text("Freed")


def test_filters_and_the_folder_box_say_what_is_shown(service, browsers):
    board = Project(service)
    owner = service.api.get("/api/me")["address"]
    board.add("old", title="Order paper", tags=["#Office"], type="general")
    board.move("old", "cancelled")
    board.post("old", "archive")
    board.add("new", title="Order ink", tags=["office"], type="general", assignee=owner)
    board.add("other", title="Order tea", type="general", assignee=owner)
    page = browsers.open(f"/board?view=list&project={board.id}")
    names = page.locator("#tasks .name")
    for label in ("Tag", "Search the tasks"):
        page.get_by_label(label, exact=True).fill("#office")
        press(page, "Filter")
        expect(names).to_have_text(["Order ink"])
        page.go_back()
        expect(names).to_have_text(["Order tea", "Order ink"])
        expect(page.get_by_label(label, exact=True)).to_be_empty()
    follow(page, "Archived")
    expect(names).to_have_text(["Order paper"])
    page.get_by_label("Search the tasks").fill("order")
    press(page, "Filter")
    page.wait_for_url("**text=order*")
    expect(names).to_have_text(["Order paper"])
    expect(page.locator("#tasks")).to_contain_text(" #office")

    page.goto("/projects")
    press(page, "Add a schedule")
    dialog(page).get_by_label("Name").fill("weekly")
    dialog(page).get_by_label("What is to be done").fill("Count the ink")
    dialog(page).get_by_label("When").fill("0 3 1 1 *")
    press(dialog(page), "Add")
    expect(page.locator("#schedules")).to_contain_text("Count the ink")

    page.goto("/workspace")
    for name in ("a", "b"):
        (service.fm.folder / name).mkdir()
        (service.fm.folder / name / f"{name}.txt").touch()
        page.get_by_label("Folder", exact=True).fill(f"~/{name}")
        press(page, "Open")
        expect(page.get_by_label("Files")).to_contain_text(f"{name}.txt")
    page.go_back()
    expect(page.get_by_label("Files")).to_contain_text("a.txt")
    expect(page.get_by_label("Folder", exact=True)).to_have_value("~/a")


def test_a_pages_stream_has_names_for_its_notifications_and_a_programs_has_addresses(service):
    owner = service.api.get("/api/me")["address"]
    service.api.post("/api/users", name="lee")
    service.api.post("/api/mail", to="lee", text="Hello.")
    assert service.event("mail.sent")["text"] == f"From {owner} to human://lee."
    as_a_page = {"Folkmoot-Session-Key": "any"}
    shown = service.event("mail.sent", headers=as_a_page)["text"]
    assert shown == f"From {owner.removeprefix('human://')} to lee."
