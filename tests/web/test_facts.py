"""Pages show facts, and stay true: results, what is applied, and what waits for a person.

The model's replies are scripted.
"""

import json
import re
import signal

import pytest
from playwright.sync_api import expect
from support.board import KEEP, Project, frame, part, plan, saying, shown, verdict
from support.browser import Browsers, dialog, follow, node, press
from support.files import commit, write
from support.script import (
    RIGHT,
    WRONG,
    Script,
    forking,
    hand_in,
    online,
    opening,
    passing,
    put,
    spec,
)
from support.service import Service, eventually

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.sandbox]
UNITTEST = """import unittest

from calc import double


class Doubling(unittest.TestCase):
    def test_five(self):
        self.assertEqual(double(5), 10)
"""


def run_command(page, line):
    page.get_by_label("Command", exact=True).fill(line)
    press(page, "Run tests")


def test_a_result_in_the_scratch_copy_belongs_to_its_files(service, browsers, repo):
    script = Script().say("pm", spec())
    script.say("tester", put("test_calc.py", UNITTEST), hand_in("test_five")).code("main", RIGHT)
    run = service.begin(script, {"tests": {"runner": "unittest"}}, repo=str(repo))
    room = f"/meetings/{service.meeting(run)}"
    copy = f"/api{room}/scratch/main"
    page = browsers.open(f"{room}/scratch?path=calc.py")
    passed = page.get_by_text("✓ It passed")
    stale = page.get_by_text("Stale: the files have changed since it passed")
    expect(page.get_by_label("Command", exact=True)).to_have_value("python -m unittest")
    press(page, "Run tests")
    expect(passed).to_be_visible()
    page.reload()
    expect(passed).to_be_visible()
    expect(page.locator("output")).to_contain_text("Ran 1 test")
    expect(page.locator("#edits")).to_have_count(0)

    follow(page, "Edit")
    page.get_by_label("The content of calc.py").fill(WRONG)
    expect(stale).to_be_visible()
    expect(passed).to_be_hidden()
    expect(page.get_by_text("Your edits are not saved")).to_be_visible()
    press(page, "Save")
    expect(page.locator("#edits")).to_be_visible()
    page.reload()
    expect(stale).to_be_visible()
    expect(passed).to_be_hidden()
    press(page, "Discard")
    press(dialog(page), "Discard")
    expect(passed).to_be_visible()

    # A long command holds up no save and no other command, and anyone who decides can stop it.
    run_command(page, "echo half | tee half.txt; sleep 600")
    expect(page.locator(".running pre")).to_have_text("half")
    service.api.post(copy, path="idea.py", text="x = 1\n")
    quick = service.api.post(f"/api{room}/tools/run_command", args={"command": "cat idea.py"})
    assert quick["output"] == "x = 1\n"
    reviewer = browsers.person("rita", "reviewer", f"{room}/scratch")
    press(reviewer, "Stop")
    expect(page.locator("output pre")).to_have_text("half rita stopped it.")
    expect(page.locator("output")).to_contain_text("It did not finish")
    assert "half.txt" not in service.api.get(copy)["entries"]
    assert service.api.get(f"{copy}/commands")["running"] == []

    arguments = json.dumps({"command": "sleep 600"})
    waiting = service.fm.start("meeting", "tool", run, "run_command", "--args", arguments)
    press(page, "Stop")
    assert "stopped it" in service.fm.finish(waiting, 1)[0]

    # A restart waits for no command.
    service.api.post(f"{copy}/commands", command="echo Begun; sleep 3000")
    eventually(lambda: service.api.get(f"{copy}/commands")["running"][0]["printed"])
    page.context.close()
    reviewer.context.close()
    service.restart()
    eventually(lambda: not service.api.get(f"{copy}/commands")["running"])
    assert "Interrupted" in service.api.get(f"{copy}/commands")["last"]["result"]["output"]
    service.decide(run, "terminate", drop_edits=True)
    assert "is closed" in service.http.post(f"{copy}/commands", json={"command": "true"}).text


def test_the_workspace_keeps_a_result_marks_it_stale_and_stops_a_command(service, browsers, repo):
    files = {"calc.py": RIGHT, "test_calc.py": UNITTEST}
    write(repo, files | {"folkmoot.toml": "[tests]\nrunner = 'unittest'\n"})
    page = browsers.open(f"/workspace?dir={repo}&path=calc.py")
    expect(page.get_by_label("Command", exact=True)).to_have_value("python -m unittest")
    press(page, "Run tests")
    expect(page.get_by_text("✓ It passed")).to_be_visible()
    page.reload()
    follow(page, "Edit")
    expect(page.get_by_label("The content of calc.py")).to_be_visible()
    expect(page.get_by_text("✓ It passed")).to_be_visible()
    page.get_by_label("The content of calc.py").fill(WRONG)
    press(page, "Save")
    expect(page.locator(".source")).to_contain_text("n + 2")
    expect(page.get_by_text("Stale: the files have changed")).to_be_visible()

    run_command(page, "echo Begun; sleep 600")
    expect(page.locator(".running pre")).to_have_text("Begun")
    page.reload()
    press(page, "Stop")
    expect(page.locator("output pre")).to_have_text(re.compile(r"Begun\s\S+ stopped it"))


def test_applied_comes_from_the_folder_and_a_git_branch_has_its_warnings(service, browsers, repo):
    top = "".join(f"LIMIT_{number} = {number}\n" for number in range(8))
    commit(write(repo, {"calc.py": top}))
    start = f"# Not committed.\n{top}"
    write(repo, {"calc.py": start})
    run = service.begin(opening().code("main", start + RIGHT), repo=str(repo))
    service.meeting(run)
    service.decide(run, "accept")
    assert f"folkmoot apply {run}" in service.fm.text("status")[0]
    page = browsers.open()
    follow(page.locator(f"#waiting-{run}"), "Apply…")
    section = page.locator("#apply")
    expect(page.get_by_role("button", name="Undo the last apply")).to_have_count(0)

    assert run in str(service.api.get("/api/waiting"))
    press(page, "Commit to a git branch")
    press(dialog(page), "Commit")
    expect(page.get_by_role("alert")).to_contain_text("so check the commit: calc.py.")
    press(page, "Dismiss")
    assert run not in str(service.api.get("/api/waiting"))

    press(page, "Apply to the folder")
    press(dialog(page), "Apply")
    expect(section).to_contain_text("The folder has all of it")
    write(repo, {"calc.py": start})
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_role("button", name="Apply to the folder")).to_be_visible()
    expect(section).not_to_contain_text("has all of it")

    write(repo, {"calc.py": start + RIGHT.replace("double", "twice")})
    follow(page, "Look again")
    expect(section).to_contain_text(re.compile("conflicts calc.py|differs from what was tested"))
    expect(section).not_to_contain_text("has all of it")

    write(repo, {"calc.py": f"{start}LAST = 9\n"})
    follow(page, "Look again")
    press(page, "Write conflict markers")
    press(dialog(page), "Apply")
    expect(section).to_contain_text("has markers already")
    expect(section).not_to_contain_text("has all of it")
    follow(page, "Edit and test it in the Workspace")
    expect(page.get_by_label("Files")).to_contain_text("calc.py")

    repo.rename(repo.with_name("moved"))
    page.goto(f"/runs/{run}/apply")
    expect(section).to_contain_text("There is no folder")
    expect(page.get_by_role("link", name="Download it as a patch")).to_be_visible()


def test_accepted_work_that_did_not_pass_stays_marked(service, browsers, repo):
    run = service.begin(forking(), repo=str(repo))
    first = service.settled(run)["meeting"]
    service.decide(run, "accept", target="b2")
    page = browsers.open(f"/runs/{run}/apply")
    expect(page.locator("#heading .badge")).to_have_text("Accepted, no pass")
    expect(page.locator("#no-pass")).to_contain_text("has not passed the tests")
    follow(page, "Tree")
    expect(page.get_by_label("main: Accepted, no pass")).to_be_visible()
    page.goto("/")
    expect(page.locator(f"#run-{run}")).to_contain_text("Accepted, no pass")
    assert "accepted, no pass" in service.fm.text("status", run)[0]
    assert "has not passed the tests" in service.fm.text("apply", run, "--dry-run")[1]

    # The first meeting froze `main` at 1 of 2. It says so once `main` has other files.
    service.api.post("/api/meetings", run=run)
    service.decide(run, "accept", target="b1")
    page.goto(f"/meetings/{first}")
    expect(page.locator("#branches")).to_contain_text("1/2")
    expect(page.locator("#changed-main")).to_contain_text(re.compile(r"has changed since:\s+2/2"))
    page.goto(f"/runs/{run}")
    expect(page.locator("#heading .badge")).to_have_text("Accepted")
    expect(page.locator("#no-pass")).to_have_count(0)


def test_needs_you_has_requests_and_paused_or_interrupted_runs(fm, browser):
    service = Service(fm)
    runs = {}
    for name in ("shop", "blog"):
        (fm.folder / name).mkdir()
        script = opening().code("main", WRONG).say("main", online("true")).code("main", RIGHT)
        settings = {"limits": {"depth": 0}}
        folder = str(fm.folder / name)
        runs[name] = service.begin(script, settings, requirement=f"Mend the {name}.", repo=folder)
        service.request(runs[name])
    service.api.post(f"/api/runs/{runs['shop']}/pause")
    service.stop(signal.SIGKILL)
    printed = fm.text("status")[0]
    assert "Interrupted: Mend the blog." in printed
    assert f"folkmoot resume {runs['shop']}" in printed

    fm.env["FOLKMOOT_TOKEN"] = service.token
    assert fm.start("ui", "--port", service.url.rpartition(":")[2], "--json").stdout.readline()
    browsers = Browsers(browser, service)
    page = browsers.open()
    items = service.api.get("/api/waiting")["items"]
    assert items == fm("status")["waiting"]
    assert sorted(item["kind"] for item in items) == ["interrupted", "paused", *["permission"] * 2]
    expect(page.locator("#top .due")).to_have_text("4")
    for item in items:
        name = next(name for name, run in runs.items() if run == item["subject"]["run"])
        names_it = re.compile(f"Mend the {name}.*/{name}", re.S)
        expect(page.locator(f"#waiting-{item['id']}")).to_contain_text(names_it)
        if item["kind"] == "permission":
            expect(page.locator(f"#request-{item['id']}")).to_contain_text(names_it)

    for name, state in (("shop", "Paused"), ("blog", "Interrupted")):
        page.goto(f"/runs/{runs[name]}")
        label = f"main: {state}, 1 passed, 1 failed, stale"
        expect(node(page, "main")).to_have_attribute("aria-label", label)
    page.goto("/")
    press(page.locator(f"#waiting-{runs['blog']}"), "Resume")
    expect(page.locator("#top .due")).to_have_text("3")
    browsers.close()
    assert not browsers.errors


def test_a_goal_says_that_its_task_waits_for_acceptance(service, browsers):
    commander = [frame(), plan(part("a", 1, risk="standard")), KEEP]
    script = {
        "g1-commander": commander,
        "g1.a-researcher": [shown("Tea costs 3.")],
        "g1.a.review.1-critic": [verdict()],
    }
    board = Project(service, saying(script))
    service.api.post("/api/goals", id="g1", project=board.id, text="Explain the shop")
    page = browsers.open("/goals/g1")
    press(page, "Approve plan 1")
    expect(page.locator("#heading .badge")).to_have_text("Waits for you, on 1 task")
    page.goto("/")
    item = page.locator("[id='waiting-g1.a']")
    expect(item).to_contain_text(re.compile(f"To accept.*/{board.id}", re.S))
    assert "waits for you on g1.a" in service.fm.text("goal", "show", "g1")[0]
    assert "task review g1.a approved" in service.fm.error("meeting", "decide", "g1.a", "resume")
    assert "is accepted" in service.fm.text("meeting", "decide", "g1.a", "accept")[0]
    board.until("g1.a", "done")
    printed = service.fm.text("task", "show", "g1.a")[0]
    assert "human://" not in printed and "human://" in str(service.fm("task", "show", "g1.a"))


def test_a_task_leads_to_its_paused_run_and_then_to_its_meeting(service, browsers):
    board = Project(service, passing())
    write(board.folder, {"tests/test_a.py": "import not_installed_anywhere\n"})
    task = board.add("mend", type="code", risk="low")
    run = board.until(task, "waiting_human")["run"]
    assert service.fm.text("task", "show", task)[0].endswith(f"Next: folkmoot resume {run}\n")
    assert f"folkmoot resume {run}" in service.fm.error("meeting", "decide", task, "accept")

    page = browsers.open()
    expect(page.locator(f"#waiting-{task}")).to_have_count(0)
    follow(page.locator(f"#waiting-{run}"), "Open")
    expect(page.locator("#stopped")).to_contain_text("not_installed_anywhere")
    write(board.folder, {"folkmoot.toml": "[tests]\nbaseline = false\n"})
    model = passing().save(service.fm.folder / "other.jsonl")
    press(page, "Model and budget")
    dialog(page).get_by_role("textbox", name="Model").fill(model)
    press(dialog(page), "Resume")
    meeting = service.settled(run)["meeting"] or service.meeting(run)
    assert service.api.get(f"/api/runs/{run}")["model"] == model
    eventually(lambda: f"meeting show {meeting}" in service.fm.text("task", "show", task)[0])
    assert service.fm("meeting", "decide", task, "accept")["closed"]
