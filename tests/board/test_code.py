"""Code tasks on a main line. Plugins play the roles, from a table of small changes."""

import subprocess
import sys

import pytest
from folkmoot.runtime.client import Client, Error
from support.board import Project, finish, verdict
from support.command import Folkmoot
from support.files import write
from support.script import Script, passing, put
from support.service import Service

pytestmark = pytest.mark.sandbox
START = "".join(f"{name} = 0\n\n\n\n\n" for name in "ABCDE")
# The requirement "Set B to A + 1, so 2" is the whole job.
ROLES = """import re
from folkmoot.actors import Agent

def job_of(text):
    return re.search(r"Set (\\w) to (.+), so (\\d+)", text).groups()

class Pm(Agent):
    def on_assignment(self, job):
        said = "Set %s to %s, so %s" % job_of(job.prompt)
        self.hand_in("submit_spec", kind="change", description=said, criteria=[said], contract=[])

class Tester(Agent):
    def on_assignment(self, job):
        name, formula, value = job_of(job.prompt)
        test = f"test_{name}_{value}"
        file = "test_v.py" if "test_v.py" not in self.files() else f"{test}.py"
        check = f"v.{name} == {value}" if formula[0].isalpha() else f"v.{name} >= {value}"
        self.write(file, f"import v\\n\\n\\ndef {test}():\\n    assert {check}\\n")
        self.hand_in("submit_tests", tests=[{"test": test, "criterion": 1}])

class Coder(Agent):
    def on_assignment(self, job):
        name, formula, _ = job_of(job.prompt)
        self.write("v.py", re.sub(f"(?m)^{name} = .*", f"{name} = {formula}", self.read("v.py")))
        self.hand_in("submit", summary="Set.")
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    with Folkmoot(folder, folder) as fm:
        roles = ("pm", "tester", "coder")
        cards = {f"{r}.toml": f'role = "{r}"\nplugin = "roles.py:{r.title()}"\n' for r in roles}
        write(fm.home, {"roles.py": ROLES, **cards})
        more = "[spec]\nalign = false\n[meetings]\nexplain = false\n[service]\nrate = 10000\n"
        yield Service(fm, f"cards = {[*cards]}\n{more}")


def project(service, script=None, **fields):
    made = Project(service, script, **fields)
    write(made.folder, {"v.py": START})
    return made


def code(board, id, title, *after, **fields):
    return board.add(id, title=title, depends_on=after, **{"type": "code"} | fields)


def accept(board, id):
    run = board.until(id, "waiting_human")["run"]
    board.service.decide(run, "accept")
    return run


def test_a_diamond_of_five_ends_on_one_line_that_passes_all_their_tests(service):
    board = project(service)
    code(board, "a", "Set A to 1, so 1")
    code(board, "b", "Set B to A + 1, so 2", "a")
    code(board, "c", "Set C to A + 2, so 3", "a")
    code(board, "d", "Set D to B + C, so 5", "b", "c")
    code(board, "e", "Set E to D * 2, so 10", "d")
    assert board.get("b")["status"] == "blocked"
    accept(board, "a")
    both = [board.until(id, "waiting_human") for id in "bc"]
    for task in both:
        service.decide(task["run"], "accept")
    for id in "de":
        accept(board, id)
    board.until("e", "done")
    assert [board.get(id)["attempts"] for id in "abcde"] == [1] * 5
    assert (board.folder / "v.py").read_text() == START

    service.fm("apply", board.id)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    assert (
        b"5 passed"
        in subprocess.run(command, cwd=board.folder, env=env, capture_output=True).stdout
    )
    assert f"apply {board.id}" in service.fm.error("apply", board.get("e")["run"])

    write(board.folder, {"extra.py": "X = 1\n"})
    code(board, "later", "Set E to 11, so 11")
    tree = service.api.get(f"/api/runs/{board.until('later', 'waiting_human')['run']}/tree")
    assert "extra.py" in service.api.get(f"/api/snapshots/{tree['nodes'][0]['id']}")["files"]
    with pytest.raises(Error, match="as it was"):
        board.post("later", "", changes={"description": "Set E to 12, so 12"})
    service.fm("apply", board.id, "--undo")
    assert sorted(path.name for path in board.folder.iterdir()) == ["extra.py", "v.py"]


def test_a_conflict_and_a_merge_that_breaks_a_test_go_back_to_work(service):
    board = project(service)
    code(board, "one", "Set A to 1, so 1")
    code(board, "two", "Set A to 2, so 2")
    code(board, "uses", "Set B to A + 7, so 7", retries=0)
    runs = [board.until(id, "waiting_human")["run"] for id in ("one", "two", "uses")]
    service.decide(runs[0], "accept")
    board.until("one", "done")
    service.decide(runs[2], "accept")
    assert "test_uses_v.py::test_B_7" in board.until("uses", "escalated")["reason"]
    service.decide(runs[1], "accept")
    again = board.until("two", "waiting_human", attempts=2)["run"]
    assert "conflicts with the accepted changes in v.py" in str(board.entries("two", "events"))
    assert service.event("run.steered", run=again)
    service.decide(again, "accept")
    board.until("two", "done")
    assert "+A = 2" in service.api.get(f"/api/projects/{board.id}/patch")["patch"]
    assert service.metric("line_merges_total", outcome="refused") == 2


def test_by_night_dependents_start_provisionally_and_go_stale_if_decided_otherwise(service):
    board = project(service, provisional=True)
    code(board, "n1", "Set A to 1, so 1")
    code(board, "n2", "Set B to A + 1, so 2", "n1")
    code(board, "n3", "Set C to B + 1, so 3", "n2")
    last = board.until("n3", "waiting_human")
    assert set(last["provisional"]) == {"n1", "n2"}
    service.decide(last["run"], "accept")
    board.until("n3", "review", merging=True)
    first = board.get("n2")["run"]

    service.decide(board.get("n1")["run"], "terminate")
    assert "n1" in board.until("n2", "blocked")["reason"] and board.until("n3", "blocked")
    assert service.event("run.aborted", run=first)
    board.move("n1", "pending")
    board.until("n3", "waiting_human", attempts=2)
    for id in ("n3", "n1", "n2"):
        accept(board, id)
    board.until("n3", "done", attempts=2)


def test_pausing_and_cancelling_a_task_reach_its_run(service):
    board = project(service)
    code(board, "slow", "Set A to 1, so 1")
    run = service.event("run.planning", lambda e: e["run"] == board.get("slow")["run"])["run"]
    board.move("slow", "paused")
    assert service.settled(run)["state"] in ("checkpoint", "meeting")
    task = board.get("slow")
    assert task["status"] == "paused"
    board.move("slow", task["valid_transitions"][0])
    board.until("slow", "waiting_human")
    refused = service.http.post(f"{board.path}/slow/status", json={"status": "done"})
    assert refused.status_code == 409 and "meeting" in refused.json()["detail"]
    kim = Client(service.url, service.api.post("/api/users", name="kim", level="reviewer")["token"])
    with pytest.raises(Error, match="would stop run"):
        board.move("slow", "cancelled", kim)
    board.move("slow", "cancelled")
    service.event("meeting.closed", run=run)
    assert service.settled(run)["state"] == "aborted"


def test_the_feature_pipeline_implements_reviews_and_documents(service):
    script = Script().say("generalist/f-critic", verdict("approved"))
    script.say("generalist/f-writer", put("README.md", "A is 1.\n"), finish())
    board = project(service, script)
    code(board, "f", "Set A to 1, so 1", type="feature")
    accept(board, "f")
    assert board.until("f", "review")["stage"] == "document"
    assert service.fm("task", "review", "f", "approved")["status"] == "done"
    assert service.api.get(f"/api/projects/{board.id}/line")["added"] == ["README.md", "test_v.py"]


def test_a_run_by_hand_files_its_task_with_no_service(fm):
    fm("project", "add", "app", fm.repo)
    run = fm.run(passing())
    (task,) = fm("task", "list")["items"]
    assert (task["project"], task["status"], task["run"]) == ("app", "waiting_human", run["run"])
    fm("meeting", "decide", run["run"], "accept")
    assert fm("apply", "app")["added"] == ["calc.py", "tests/test_calc.py"]
    assert fm("task", "show", task["id"])["status"] == "done"
