"""Code tasks on a main line. Plugins play the roles, from a table of small changes."""

import subprocess
import sys

import pytest
from folkmoot.runtime.client import Client, Error
from support.board import finish, verdict
from support.code_tasks import START, accept, code, project, service_with_roles
from support.command import Folkmoot
from support.files import write
from support.script import Script, passing, put

pytestmark = pytest.mark.sandbox


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    with Folkmoot(folder, folder) as fm:
        yield service_with_roles(fm)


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
    with pytest.raises(Error, match="keeps the commands"):
        board.post("later", "", changes={"verify": ["true"]})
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
    assert "conflicts with the main line in v.py" in str(board.entries("two", "events"))
    assert service.event("run.steered", run=again)
    assert service.event("message.read", lambda e: e["actor"].startswith("coder/"), run=again)
    service.decide(again, "accept")
    board.until("two", "done")
    token = service.api.post("/api/users", name="reader", level="viewer")["token"]
    for client, still_waits in ((Client(service.url, token), True), (service.api, False)):
        assert "+A = 2" in client.get(f"/api/projects/{board.id}/patch")["patch"]
        waiting = [item["id"] for item in service.api.get("/api/waiting")["items"]]
        assert (board.id in waiting) == still_waits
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
