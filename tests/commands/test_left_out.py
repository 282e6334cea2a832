"""An agent is told which of its files are not kept."""

import json
import pickle
import shutil

import pytest
from folkmoot.actors.agents.shell_request import ShellRequest
from folkmoot.actors.cards import Card
from folkmoot.actors.kernel.effects import Job
from folkmoot.actors.kernel.records import Registration
from folkmoot.actors.settings.run import RunSettings
from folkmoot.actors.tools.toolbox import RunCommand
from folkmoot.actors.tools.workspace_request import ExecutionContext
from folkmoot.storage.content import trees
from folkmoot.storage.files.workspaces import Workspaces
from support.files import commit, write
from support.script import RIGHT, SUBMIT, opening, put, shell

RULES = {".gitignore": "*.cfg\ndata/\n__pycache__/\n"}
MAKING = "mkdir data __pycache__; touch data/a app.cfg __pycache__/a"
NOTE = "[Not kept with your work: app.cfg (ignored), data (ignored)]"


def notes(fm, run):
    heard = fm.heard(fm.evidence(run)["main"]["snapshot"])
    return [line for line in heard.splitlines() if "Not kept" in line]


def test_a_command_names_an_ignored_file_once_and_a_file_tool_each_time(fm, repo):
    commit(write(repo, RULES))
    calls = shell(MAKING), shell("touch late.cfg"), shell("true"), put("data/b", "")
    run = fm.run(opening().say("main", *calls, put("calc.py", RIGHT), SUBMIT))
    assert notes(fm, run) == [
        NOTE,
        "[Not kept with your work: late.cfg (ignored)]",
        "[Not kept with your work: data (ignored)]",
    ]


@pytest.mark.sandbox
def test_a_coding_agent_is_told_after_its_turn(fm, repo):
    commit(write(repo, RULES))
    command = json.dumps(["sh", "-c", f"{MAKING}; echo '{RIGHT}' > calc.py"])
    card = f'role = "coder"\n[program]\nprotocol = "command"\ncommand = {command}\n'
    write(fm.folder, {"mine.toml": card})
    fm.settings("[spec]\nalign = false\n[meetings]\nexplain = false\nquestions = false\n")
    assert notes(fm, fm.run(opening(), "--agent", fm.folder / "mine.toml")) == [NOTE]


@pytest.mark.sandbox
def test_a_command_takes_the_rules_along_to_a_worker_that_lacks_the_repository(
    store, tmp_path, repo
):
    commit(write(repo, {".gitignore": "/pkg/a\n", "pkg/file": ""}))
    write(repo, {".git/info/exclude": "b\n"})
    job = Job(Registration("coder", "", Card("coder")))
    setup = RunSettings(repo=str(repo / "pkg"))
    (home := tmp_path / "home").mkdir()
    place = ExecutionContext(store, Workspaces(store, home / "workspaces"), home, setup, job)
    order = ShellRequest(
        trees.EMPTY, RunCommand("touch a b c"), "coder", "coder", 1000, None, [], ""
    )
    sent = pickle.dumps(order.for_worker(place))
    shutil.rmtree(repo)
    used = pickle.loads(sent).carry_out(place)
    assert list(trees.files(store, used.tree)) == [b"c"]
    assert used.lost == ["a (ignored)", "b (ignored)"]
