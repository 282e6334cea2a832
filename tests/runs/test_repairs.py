"""What a failed test costs: a repair, a fork, and siblings that stop. The replies are scripted."""

from support.command import branches
from support.files import write
from support.script import RIGHT, SUBMIT, WRONG, call, fork, hand_in, opening, put

OLD_TEST = "tests/test_old.py::test_three"
OLD_SOURCE = "from calc import double\n\n\ndef test_three():\n    assert double(3) == 5\n"
OLD_FILES = {"calc.py": WRONG, "tests/test_old.py": OLD_SOURCE}


def test_a_first_failure_gets_a_plain_repair(fm):
    run = fm.run(opening().code("main", WRONG).code("main", RIGHT))
    (main,) = run["branches"]
    assert main["passes"] and (main["rounds"], main["usage"]["calls"]) == (2, 2)


def test_a_repair_that_fails_is_followed_by_a_fork(fm):
    script = opening().code("main", WRONG).code("main", WRONG.replace("2", "3"))
    run = fm.run(script.say("main", fork("b1")).code("b1", RIGHT))
    assert branches(run)["b1"]["passes"]
    assert "Change nothing yet. Call fork" in fm.heard(branches(run)["main"]["snapshot"])


def race(fm, provider, *flags):
    """b1 passes while b2's first model call is under way. b2 needs a second to pass."""
    del fm.env["FOLKMOOT_LIMITS_FINISH_SIBLINGS"]
    script = opening().code("main", WRONG).say("main", fork("b1", "b2")).code("b1", RIGHT)
    script.say("b2", put("half.txt", "Half done.")).code("b2", RIGHT)
    reached, release = provider.hold(("coder", "b2", 0))
    process = fm.start(*fm.run_arguments(provider.serve(fm, script)), *flags)
    assert reached.wait(120)
    assert any("b1 is suspended" in line for line in process.stderr)
    release.set()
    fm.finish(process)
    return fm("status", fm("status")["items"][0]["run"])


def test_a_sibling_stops_once_one_passes_and_a_person_can_resume_it(fm, provider):
    run = race(fm, provider)
    b2 = branches(run)["b2"]
    assert (b2["suspension"], b2["usage"]["calls"]) == ("unneeded", 1)
    assert b2["reason"] == "b1 passed, so this branch stopped spending."
    after = fm("meeting", "decide", run["meeting"], "resume", "--target", "b2")
    assert branches(after)["b2"]["passes"]
    assert "half.txt" in fm.evidence(after)["b2"]["files"]["added"]


def test_a_flag_lets_siblings_finish(fm, provider):
    assert branches(race(fm, provider, "--finish-siblings"))["b2"]["passes"]


def stubborn_coder(provider):
    """A coder whose code is right from the start, and that forks three ways whenever asked to."""

    def answer(request):
        role, branch, turn = request.place
        if role != "coder":
            return provider.scripted(request)
        if "Change nothing yet" in str(request.body["messages"][-1]):
            prefix = "b" if branch == "main" else f"{branch}."
            return {"calls": [fork(*(f"{prefix}{n}" for n in (1, 2, 3)))]}
        return {"calls": [put("calc.py", f"# {branch} {turn}\n{RIGHT}"), SUBMIT]}

    provider.answer = answer


def test_an_old_test_that_every_branch_fails_alike_goes_to_a_meeting(fm, repo, provider):
    write(repo, OLD_FILES)
    stubborn_coder(provider)
    run = fm.run(provider.serve(fm, opening()), status=3)
    found = branches(run)
    rounds = {name: branch["rounds"] for name, branch in found.items()}
    assert rounds == {"main": 2, "b1": 2, "b2": 1, "b3": 1}
    assert all(OLD_TEST in found[name]["reason"] for name in ("b1", "b2", "b3"))
    assert "call dispute" in str(provider.sent_for("coder")[-1].body["messages"][-1])
    assert fm("meeting", "show", run["meeting"])["suspect"] == [OLD_TEST]


def test_an_old_test_that_every_branch_fails_alike_is_disputed_and_superseded(fm, repo):
    write(repo, OLD_FILES)
    script = opening().code("main", RIGHT).say("main", fork("b1", "b2"))
    script.say("b1", SUBMIT).say("b2", SUBMIT)
    script.say("b1", call("dispute", test=OLD_TEST, criterion=1, argument="Twice 3 is 6."))
    script.say("pm/dispute-1", call("supersede", reason="It pins the bug."))
    revised = put("tests/test_old.py", OLD_SOURCE.replace("5", "6"))
    script.say("tester", revised, hand_in("test_two", "test_five", "test_three"))
    found = branches(fm.run(script))
    assert set(found) == {"main", "b1", "b2"} and found["b1"]["passes"]
