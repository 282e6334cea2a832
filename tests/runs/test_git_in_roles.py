"""Git in the workspaces of a run, its meeting and the board. The model's replies are scripted."""

import json

import pytest
from support.board import Project, finish, saying
from support.files import commit, write
from support.script import RIGHT, TESTS, Script, hand_in, put, shell, spec

pytestmark = pytest.mark.sandbox
LOOK = "git log --format='by %an'; git status --short"


def test_each_role_of_a_run_finds_what_it_may(fm, repo, provider):
    coder = f"""echo draft > notes.txt; echo '{RIGHT}' > calc.py
    git commit -qam Mine; git stash -u; {LOOK}"""
    commit(write(repo, {"calc.py": "", "agent.sh": coder}))
    card = 'role = "coder"\n[program]\nprotocol = "command"\ncommand = ["sh", "agent.sh"]\n'
    write(fm.folder, {"mine.toml": card})
    script = Script().say("pm", shell(LOOK)).say("pm", spec())
    script.say("tester", put("tests/test_calc.py", TESTS), shell(LOOK))
    script.say("tester", hand_in("test_two", "test_five"))
    agents = ("--agent", "strict-tester", "--agent", "mine.toml")
    run = fm.run(provider.serve(fm, script), *agents)

    assert "by Test" in provider.sent_for("pm")[-1].text
    tester = provider.sent_for("tester")[-1].text
    assert "AM tests/test_calc.py" in tester and "by Test" not in tester
    main = fm.evidence(run)["main"]
    assert main["passes"] and main["files"]["added"] == ["notes.txt"]
    assert "by Test" in json.dumps(fm("snapshot", "trace", main["snapshot"]))
    arguments = json.dumps({"command": LOOK})
    scratch = fm("meeting", "tool", run["meeting"], "run_command", "--args", arguments)["output"]
    assert scratch == "by Test\n M calc.py\nAM notes.txt\nAM tests/test_calc.py\n"


def test_a_worker_of_the_board_sees_its_own_work(service):
    report = shell(f'seen=$({LOOK}); echo "$seen" > seen.md')
    replies = [[put("notes.md", "Notes"), report, finish(outputs=["seen.md"])]]
    board = Project(service, saying({"w-writer": replies}))
    commit(write(board.folder, {"README": "Hello"}))
    board.add("w", type="docs")
    board.until("w", "review")
    assert service.fm.text("task", "output", "w")[0] == "by Test\nAM notes.md\n"
