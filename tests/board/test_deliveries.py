"""A project through its deliveries, from the installed command. Plugins play the roles."""

import subprocess
import sys

import pytest
from folkmoot.runtime.client import Error
from support.code_tasks import accept, code, merge, project, service_with_roles
from support.command import LEAN, Folkmoot
from support.files import commit, git, write

pytestmark = pytest.mark.sandbox


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deliveries")
    with Folkmoot(folder, folder) as fm:
        yield service_with_roles(fm)


def edit(folder, old, new):
    text = (folder / "v.py").read_text()
    assert old in text
    write(folder, {"v.py": text.replace(old, new)})
    return commit(folder)


def subjects(folder, branch):
    return git(folder, "log", "--reverse", "--format=%s", f"trunk..{branch}").splitlines()


def states(fm, board, status=0):
    line = fm("project", "sync", board.id, status=status)
    return {change["name"]: change["state"] for change in line["changes"]}


def starting_files(service, run):
    root = service.api.get(f"/api/runs/{run}/tree")["nodes"][0]["id"]
    return service.api.get(f"/api/snapshots/{root}")["files"]


def test_three_deliveries_with_review_edits_a_teammates_commits_and_a_revert(service):
    fm = service.fm
    board = project(service)
    folder = board.folder
    write(folder, {"old.py": "OLD = 1\n"})
    commit(folder)

    # The first is edited in review, in the task's own line, and squashed under a new message.
    merge(board, "a", "Set A to 1, so 1")
    assert fm("apply", board.id, "--git-branch", "p1")["tested"]
    message = git(folder, "log", "-1", "--format=%B", "p1")
    assert message.startswith("Set A to 1, so 1\n") and "1. Set A to 1, so 1" in message
    assert "1 test passed, 0 failed" in message and "Folkmoot-Task: a" in message
    assert message.count("Set A to 1, so 1") == 2  # A spec that repeats the title is left out.
    assert states(fm, board) == {"a": "waiting"}
    assert "The git branch p1 still has the work" in fm.text("task", "revert", "a", "--dry-run")[0]
    git(folder, "switch", "-q", "p1")
    edit(folder, "A = 1", "A = 2 - 1")
    git(folder, "switch", "-q", "trunk")
    git(folder, "merge", "--squash", "p1")
    commit(folder)
    git(folder, "branch", "-D", "p1")
    git(folder, "rm", "-q", "old.py")
    write(folder, {"theirs.py": "THEIRS = 1\n"})
    commit(folder)

    # The next tasks see all that. Nothing says that c needs b, but its test fails without b.
    run = merge(board, "b", "Set B to A + 1, so 2")
    assert set(starting_files(service, run)) == {"v.py", "test_v.py", "theirs.py"}
    last = merge(board, "d", "Set D to 4, so 4")
    merge(board, "c", "Set C to B + 1, so 3")
    head = edit(folder, "E = 0", "E = 5")
    second = fm("apply", board.id, "--git-branch", "p2", "--task", "c")
    assert [(c["name"], c["needed"]) for c in second["changes"]] == [("b", True), ("c", False)]
    assert second["tested"] and git(folder, "rev-parse", "p2~2") == head
    git(folder, "switch", "-q", "p2")
    edit(folder, "C = B + 1", "C = 1 + B")
    git(folder, "switch", "-q", "trunk")
    git(folder, "merge", "--no-ff", "p2")
    assert states(fm, board) == {"d": "waiting"}

    # Merged work is not given up in name only.
    assert "task revert d" in fm.error("task", "status", "d", "cancelled")
    fm("meeting", "open", last)
    assert "task revert d" in fm.error("meeting", "decide", last, "abandon", "--target", "main")
    assert "task revert d" in fm.error("meeting", "decide", last, "terminate")
    refusal = fm.error("task", "revert", "b")
    assert "c goes too, since its tests fail without it" in refusal
    assert "Later edits to its lines go too, in v.py" in refusal
    assert board.get("b")["status"] == "done"
    assert fm("task", "revert", "b", "--yes")["tasks"] == ["c", "b"]
    assert [board.get(id)["status"] for id in "bcd"] == ["cancelled", "cancelled", "done"]

    # The third carries the reverts, and is rebased onto one more commit.
    fm("apply", board.id, "--git-branch", "p3")
    reverts = ['Revert "Set C to B + 1, so 3"', 'Revert "Set B to A + 1, so 2"']
    assert subjects(folder, "p3") == ["Set D to 4, so 4", *reverts]
    write(folder, {"theirs.py": "THEIRS = 2\n"})
    commit(folder)
    git(folder, "rebase", "trunk", "p3")
    git(folder, "switch", "-q", "trunk")
    git(folder, "merge", "--ff-only", "p3")
    assert states(fm, board) == {}
    assert "nothing to change" in fm.text("apply", board.id)[0]
    values = [line for line in (folder / "v.py").read_text().splitlines() if line]
    assert values == ["A = 2 - 1", "B = 0", "C = 0", "D = 4", "E = 5"]
    command = [sys.executable, "-B", "-m", "pytest", "-q"]
    assert b"2 passed" in subprocess.run(command, cwd=folder, env=LEAN, capture_output=True).stdout


def test_a_conflict_holds_the_tasks_until_the_work_is_done_again(service):
    fm = service.fm
    board = project(service)
    commit(board.folder)
    board.add("whole")
    code(board, "one", "Set A to 1, so 1", parent="whole")
    accept(board, "one")
    board.until("one", "done")
    with pytest.raises(Error, match="Work under whole is on the main line: one"):
        board.move("whole", "cancelled")
    board.move("whole", "cancelled", keep_merged=True)

    edit(board.folder, "A = 0", "A = -1")
    code(board, "two", "Set B to 2, so 2")
    assert "the conflict of one on the main line" in board.until("two", "blocked")["reason"]
    notices = service.api.get("/api/notifications")["items"]
    assert [n["project"] for n in notices if n["kind"] == "conflict"] == [board.id]
    shown = fm.text("project", "sync", board.id, status=1)[0]
    assert f"folkmoot project resolve {board.id} one redo" in shown
    assert "one conflicts with your files in v.py" in fm.error(
        "apply", board.id, "--git-branch", "p"
    )

    fm("project", "resolve", board.id, "one", "redo")
    for id in ("one", "two"):
        accept(board, id)
        board.until(id, "done")

    edit(board.folder, "E = 0", "E = 0\nassert B == 0")
    assert "these would fail: test_" in fm.error("apply", board.id)
    assert "differs from what was tested" in fm.text("apply", board.id, "--untested")[1]
    assert states(fm, board) == {"one": "applied", "two": "applied"}


def test_work_that_the_folder_loses_needs_a_person_again(service):
    fm = service.fm
    board = project(service)
    commit(board.folder)
    merge(board, "lost", "Set A to 1, so 1")

    def waits_after(*command):
        fm(*command)
        return board.id in [item["id"] for item in service.api.get("/api/waiting")["items"]]

    assert not waits_after("apply", board.id)
    # A page from before the apply may still ask for a file's diff.
    of = f"projects/{board.id}/line"
    late = service.http.get("/parts/diff", params={"of": of, "path": "v.py"})
    assert late.status_code == 200 and "not among the changes now" in late.text
    assert waits_after("apply", board.id, "--undo")
    assert not waits_after("apply", board.id)
    git(board.folder, "stash", "-u")
    assert waits_after("project", "sync", board.id)
    assert not waits_after("apply", board.id, "--git-branch", "p1")
