"""A follow-up starts from the folder as it is now. The model's replies are scripted."""

import shutil

import pytest
from support.command import branches
from support.files import commit, git, picture, write
from support.script import RIGHT, SUBMIT, TESTS, call, hand_in, opening, passing, put, spec

CLAMPED = "def double(n):\n    return max(n, 0) * 2\n"
NEGATIVE = "from calc import double\n\n\ndef test_negative():\n    assert double(-1) == 0\n"
MINE = {"mine.py": "LIMIT = 7\n", "tests/test_mine.py": "def test_mine():\n    assert True\n"}
READ_MINE = call("read_file", path="mine.py")


@pytest.fixture(autouse=True)
def quiet(fm):
    fm.settings("[spec]\nalign = false\n[meetings]\nexplain = false\nquestions = false\n")


def clamping(script, *earlier_tests, code=CLAMPED):
    """Add the replies for version 2, in which each agent first reads a file of the user's."""
    script.say("pm", READ_MINE).say("pm", spec(criteria=["Below zero it gives 0."]))
    tests = put("tests/test_clamp.py", NEGATIVE)
    script.say("tester", READ_MINE).say("tester", tests, hand_in("test_negative", *earlier_tests))
    return script.say("v2", READ_MINE).code("v2", code)


def follow_up(fm, run, status=0):
    return fm("run", "--continue", run, "Clamp at zero.", status=status)


def heard_by(fm, run):
    """All that each role was told, up to its newest snapshot."""
    nodes = fm("tree", run)["nodes"]
    newest = {node["author"].split("/")[0]: node["id"] for node in nodes}
    return {role: fm.heard(newest[role]) for role in ("pm", "tester", "coder")}


def test_everyone_sees_applied_work_with_later_edits_and_each_form_delivers_it(fm, repo):
    write(repo, {"README.md": "Sums.\n"})
    commit(repo)
    run = fm.accepted(clamping(passing(), code="# Mine.\n" + CLAMPED))
    fm("apply", run)
    write(repo, MINE)
    git(repo, "add", *MINE)
    git(repo, "commit", "-qm", "Mine")  # HEAD moves, and the applied work stays uncommitted.
    write(repo, {"calc.py": "# Mine.\n" + RIGHT, "tests/test_calc.py": "# Mine too.\n" + TESTS})
    before = picture(repo)

    v2 = branches(follow_up(fm, run))["v2"]
    assert v2["passes"] and v2["tests"]["passed"] == 4
    heard = heard_by(fm, run)
    for told in heard.values():
        assert "LIMIT = 7" in told and "has been applied" in told
        assert "calc.py, mine.py, tests/test_calc.py, tests/test_mine.py" in told
    assert "test_clamp" not in heard["coder"]
    assert fm.evidence({"meeting": run})["v2"]["files"]["modified"] == ["calc.py"]
    assert "mine.py" not in fm("apply", run, "--patch")["patch"]  # That is still version 1.

    fm("meeting", "decide", run, "accept")
    git(repo, "apply", "--check", stdin=fm("apply", run, "--patch")["patch"].encode())
    made = fm("apply", run, "--git-branch", "work")
    assert made["untested"] == made["overlaps"] == []
    assert git(repo, "rev-parse", "work^") == git(repo, "rev-parse", "HEAD")
    applied = fm("apply", run)
    assert applied["conflicts"] == applied["untested"] == []
    assert (repo / "calc.py").read_text() == "# Mine.\n" + CLAMPED
    git(repo, "add", "-A")
    assert git(repo, "write-tree") == git(repo, "rev-parse", "work^{tree}")
    after = picture(repo)

    fm("apply", run, "--undo")
    assert picture(repo) == before
    git(repo, "reset", "-q", "--hard")
    assert fm("apply", run)["untested"] == []  # It writes the work of both versions.
    assert picture(repo) == after


def test_unapplied_work_is_carried_over_and_may_be_applied_meanwhile(fm, repo):
    write(repo, {"app/README.md": "Sums.\n", "other.txt": "Outside.\n"})
    commit(repo)
    fm.repo = app = repo / "app"
    run = fm.accepted(clamping(passing(), "test_two", "test_five"))
    write(app, MINE)
    write(repo, {"other.txt": "Changed.\n"})
    commit(repo)
    fm("meeting", "open", run)
    after = fm("meeting", "decide", run, "adjust-requirement", "--prompt", "Clamp at zero.")
    assert branches(after)["v2"]["tests"] == {"passed": 4, "failed": 0}
    heard = heard_by(fm, run)
    assert all("LIMIT = 7" in told and "been applied" not in told for told in heard.values())
    assert "test_calc" not in fm("meeting", "show", run, "--diff", "v2")["patch"]

    assert sorted(fm("apply", run)["added"]) == ["calc.py", "tests/test_calc.py"]  # Version 1.
    fm("meeting", "decide", run, "accept")
    applied = fm("apply", run)
    assert applied["conflicts"] == applied["untested"] == []
    assert (app / "calc.py").read_text() == CLAMPED
    assert fm("apply", run, "--git-branch", "work")["untested"] == []


def test_a_conflict_with_unapplied_work_pauses_once_and_loses_neither_side(fm, repo):
    write(repo, {"calc.py": "def double(n):\n    return n\n"})
    run = fm.run(clamping(passing(), "test_two", "test_five"))["run"]
    write(repo, MINE | {"calc.py": "def double(n):\n    return n + n + 1\n"})
    error = fm.error("run", "--continue", run, "Clamp at zero.")
    assert "Your edits to calc.py conflict with main's work" in error
    assert f"folkmoot resume {run}" in error and fm("status", run)["state"] == "checkpoint"

    found = branches(fm("resume", run))
    assert found["v2"]["passes"]
    assert "Your changes to calc.py conflicted" in fm.heard(found["v2"]["snapshot"])
    assert "-    return n + n + 1" in fm("meeting", "show", run, "--diff", "v2")["patch"]
    fm("snapshot", "checkout", found["main"]["snapshot"], fm.folder / "old")
    assert (fm.folder / "old/calc.py").read_text() == RIGHT
    fm("meeting", "decide", run, "accept")
    assert fm("apply", run)["conflicts"] == [] and (repo / "calc.py").read_text() == CLAMPED


def test_committed_work_can_be_followed_by_docs_and_deleted_tests_stay_deleted(fm, repo):
    commit(repo)
    check = [{"criterion": 1, "command": "grep -q double README.md"}]
    docs = spec(kind="docs", criteria=["It is documented."], contract=[], commands=check)
    script = passing().say("pm", docs).say("v2", put("README.md", "double\n"), SUBMIT)
    run = fm.accepted(script)
    fm("apply", run)
    shutil.rmtree(repo / "tests")
    commit(repo)
    assert follow_up(fm, run)["kind"] == "docs"
    fm("meeting", "decide", run, "accept")
    made = fm("apply", run, "--git-branch", "work")
    assert (made["added"], made["overlaps"], made["untested"]) == (["README.md"], [], [])
    assert fm("apply", run)["added"] == ["README.md"]


def test_applied_tests_are_no_evidence_of_a_further_change(fm, repo):
    script = passing().say("pm", spec(criteria=["Below zero it gives 0."]))
    script.say("tester", hand_in("test_two", "test_five"))
    script.say("tester", put("tests/test_clamp.py", NEGATIVE), hand_in("test_negative"))
    run = fm.accepted(script.code("v2", CLAMPED))
    fm("apply", run)
    _, err = fm.text("run", "--continue", run, "Clamp at zero.")
    assert "The repository's own tests: 2 passed" in err
    assert "None fails on the code as it is" in err


def test_a_folder_that_is_gone_or_broken_is_read_again_on_resume(fm, repo):
    run = fm.run(clamping(passing(), "test_two", "test_five"))["run"]
    moved = repo.rename(fm.folder / "moved")
    assert "that folder is gone" in fm.error("run", "--continue", run, "Clamp at zero.")
    write(moved, MINE | {"conftest.py": "raise SystemExit(9)\n"})
    repo.symlink_to(moved)
    assert "paused" in fm.error("resume", run)
    (moved / "conftest.py").unlink()
    assert branches(fm("resume", run))["v2"]["tests"] == {"passed": 4, "failed": 0}


def test_a_run_from_a_url_goes_on_from_the_newest_commit(fm, repo):
    write(repo, {"README.md": "Sums.\n"})
    commit(repo)
    fm.repo = f"file://{repo}"
    run = fm.accepted(clamping(opening().code("main", RIGHT)))
    git(repo, "apply", stdin=fm("apply", run, "--patch")["patch"].encode())
    commit(write(repo, MINE))
    assert branches(follow_up(fm, run))["v2"]["tests"] == {"passed": 4, "failed": 0}
    fm("meeting", "decide", run, "accept")
    git(repo, "apply", stdin=fm("apply", run, "--patch")["patch"].encode())
    assert (repo / "calc.py").read_text() == CLAMPED


def test_a_follow_up_in_a_projects_folder_adds_only_its_own_work_to_the_project(fm, repo):
    write(repo, {"README.md": "Sums.\n"})
    fm("project", "add", "app", repo)
    run = fm.accepted(clamping(passing(), "test_two", "test_five"))
    assert "calc.py" in fm("apply", "app", "--patch")["patch"]
    write(repo, MINE)
    follow_up(fm, run)
    fm("meeting", "decide", run, "accept")
    patch = fm("apply", "app", "--patch")["patch"]
    assert "max(n, 0)" in patch and "test_five" in patch and "mine.py" not in patch
