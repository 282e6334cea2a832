import json

from folkmoot.runtime.operations.meetings.taking_part import may_be_a_snapshot
from support.command import branches
from support.script import GIVE_UP, RIGHT, SUBMIT, WRONG, fork, forking, opening, put


def decide(fm, run, *decision, status=0):
    return fm("meeting", "decide", run["meeting"], *decision, status=status)


def test_the_meeting_compares_the_branches_and_refuses_what_makes_no_sense(fm):
    run = fm.run(forking())
    shown = fm.text("meeting", "show", run["meeting"][:6])[0]
    assert "FAIL 1/2" in shown and "ok 2/2" in shown and "Recommended\n  b1" in shown
    assert "+    return n * 2" in fm.text("meeting", "show", run["run"], "--diff", "B1")[0]
    assert "no accepted work" in fm.error("apply", run["run"])
    assert "main, b1, b2" in fm.error(
        "meeting", "decide", run["meeting"], "accept", "--target", "b9"
    )
    assert "--prompt" in fm.error("meeting", "decide", run["meeting"], "fork", "--target", "b1")
    assert fm("meeting", "show", run["meeting"])["decisions"] == []

    one, other = (branches(run)[name]["snapshot"] for name in ("b1", "b2"))
    diff = fm("snapshot", "diff", one, other)
    assert (diff["modified"], diff["ancestor"]) == (["calc.py"], branches(run)["main"]["snapshot"])
    assert "give_up" in json.dumps(diff["b"]) and "give_up" not in json.dumps(diff["a"])


def test_a_branchs_name_is_never_the_start_of_a_snapshots_id():
    targets = ("", "b9", "b12", "spec", "b9f", "b123", "7")
    assert list(filter(may_be_a_snapshot, targets)) == ["b9f", "b123", "7"]


def test_two_who_decide_at_once_get_one_outcome(fm):
    run = fm.run(forking())
    racing = [
        fm.start("meeting", "decide", run["meeting"], verb) for verb in ("accept", "terminate")
    ]
    errors = [process.communicate()[1] for process in racing]
    assert sorted(process.returncode for process in racing) == [0, 1]
    (decision,) = fm("meeting", "show", run["meeting"])["decisions"]
    assert f"decided to {decision['verb']}" in "".join(errors)


def test_an_abandoned_branch_is_revived_with_its_files_and_context(fm):
    edit = {"name": "edit_file", "args": {"path": "calc.py", "old": "+", "new": "*"}}
    run = fm.run(forking().say("b2", edit, SUBMIT))
    assert not decide(fm, run, "abandon", "--target", "b2")["closed"]
    assert branches(fm("status", run["run"]))["b2"]["abandoned"]
    after = decide(fm, run, "resume", "--target", "b2", "--prompt", "Multiply.")
    b2 = branches(after)["b2"]
    assert b2["passes"] and not b2["abandoned"] and after["meeting"] != run["meeting"]
    assert "<b2>" in fm.heard(b2["snapshot"]) and "Multiply." in fm.heard(b2["snapshot"])


def test_a_meeting_forks_from_any_snapshot_and_later_reverses_itself(fm, repo):
    other = "def double(n):\n    return n + n\n"
    run = fm.run(forking().code("f1", other))
    root = fm("tree", run["run"])["nodes"][0]["id"]
    run = decide(fm, run, "fork", "--target", root[:8], "--prompt", "Start afresh.")
    assert branches(run)["f1"]["passes"]
    decide(fm, run, "terminate")
    assert fm("status", run["run"])["state"] == "aborted"

    decide(fm, fm("meeting", "open", run["run"]), "accept", "--target", "b1")
    view = fm("status", run["run"])
    assert (view["state"], view["meeting"], branches(view)["b1"]["state"]) == (
        "suspended",
        None,
        "merged",
    )
    fm("apply", run["run"])
    again = fm("meeting", "open", run["run"])
    decide(fm, again, "accept", "--target", "f1")
    fm("apply", run["run"])
    assert (repo / "calc.py").read_text() == other


def test_one_branch_is_merged_into_another_and_tested_again(fm):
    script = forking()
    script.lines.pop()
    run = fm.run(script.say("b2", put("NOTES.md", "Notes."), GIVE_UP))
    b2 = fm.evidence(decide(fm, run, "accept", "--target", "b1", "--into", "b2"))["b2"]
    assert b2["passes"] and b2["files"]["added"] == ["NOTES.md", "calc.py"]


def test_a_model_that_always_forks_gets_exactly_the_limits(fm):
    fm.settings("[limits]\nwidth = 2\ndepth = 2\nrounds = 1\n")
    script = (
        opening().code("main", WRONG).say("main", fork("a", "b", "c")).say("main", fork("a", "b"))
    )
    for number, name in enumerate(("b1", "b2", "b1.1", "b1.2", "b2.1", "b2.2")):
        wrong = WRONG.replace("2", f"1{number}")  # Branches that fail alike would not fork.
        script.code(name, wrong).say(name, fork("a", "b")).code(name, RIGHT)
    run = fm.run(script, status=3)
    kinds = {name: branch["suspension"] for name, branch in branches(run).items()}
    leaves = dict.fromkeys(["b1.1", "b1.2", "b2.1", "b2.2"], "technical")
    assert kinds == dict.fromkeys(["main", "b1", "b2"], "fork") | leaves


def test_a_merge_that_conflicts_is_refused_until_the_branch_replaces(fm):
    script = forking()
    script.lines.pop()
    run = fm.run(script.code("b2", "def double(n):\n    return n + n\n"))
    merge = "meeting", "decide", run["meeting"], "accept", "--target", "b1", "--into", "b2"
    assert "conflicts with b2 in calc.py" in fm.error(*merge)
    assert branches(fm(*merge, "--replace"))["b1"]["state"] == "merged"
