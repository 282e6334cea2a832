from support.command import branches
from support.script import GIVE_UP, RIGHT, SUBMIT, TESTS, call, fork, hand_in, opening, put

MISTAKEN = TESTS.replace("== 10", "== 11")
NAMES = hand_in("test_two", "test_five")
MARKED = "def double(n):\n    twofold_marker_7 = n * 2\n    return twofold_marker_7\n"


def dispute(argument="Twice 5 is 10."):
    return call("dispute", test="test_five", criterion=1, argument=argument)


def test_a_wrong_test_is_disputed_and_corrected_and_every_branch_is_tested_again(service):
    script = opening(MISTAKEN).code("main", MARKED).say("main", fork("b1", "b2"))
    script.say("b1", dispute("Twice 5 is 10, as twofold_marker_7 shows.")).say("b2", GIVE_UP)
    run = service.begin(script.say("tester", put("tests/test_calc.py", TESTS), NAMES))
    found = branches(service.settled(run))
    assert found["b1"]["passes"] and found["main"]["passes"]
    (held,) = service.api.get(f"/api/meetings/{run}")["disputes"]
    assert (held["outcome"], held["branch"]) == ("corrected", "b1")
    assert service.metric("disputes_total", outcome="corrected") == 1

    nodes = service.api.get(f"/api/runs/{run}/tree")["nodes"]
    heard = service.heard([n for n in nodes if n["author"].startswith("tester")][-1]["id"])
    assert "Twice 5 is 10" in heard and "twofold" not in heard


def test_an_upheld_test_reaches_the_meeting_with_both_sides(service):
    marked = f"eleven_marker = 11\n{MISTAKEN}"
    script = opening(marked).code("main", RIGHT).say("main", dispute())
    script.say("tester", call("uphold", reason="Line 9 wants eleven_marker."))
    script.say("main", dispute("I insist.")).say("main", fork("b1"))
    script.code("b1", MARKED).say("b1", SUBMIT)
    run = service.begin(
        script.say("tester", put("tests/test_calc.py", TESTS), NAMES), {"limits": {"depth": 1}}
    )
    found = branches(service.settled(run))
    shown = service.fm.text("meeting", "show", run)[0]
    for said in ("test_five: upheld", "criterion 1: Twice 5 is 10.", "wants eleven_marker"):
        assert said in shown
    assert service.api.get(f"/api/meetings/{run}")["suspect"] == ["tests/test_calc.py::test_five"]
    heard = service.heard(found["b1"]["snapshot"])
    assert "The tester upheld" in heard and "dispute is refused" in heard
    assert "Line 9 wants" in heard and "eleven_marker" not in heard

    service.decide(run, "resume", target="tester", prompt="The coder is right.")
    assert all(branch["passes"] for branch in service.settled(run)["branches"])


def test_cases_that_give_no_feedback_expose_answers_that_were_hard_coded(service):
    tests = "import pytest\nfrom calc import double\n\n"
    tests += "@pytest.mark.parametrize('n', [1, 2, 3, 4])\n"
    tests += "def test_it(n):\n    assert double(n) == 2 * n\n"
    script = opening(tests, ["test_it"]).code("main", "def double(n):\n    return -1\n")
    settings = {"tests": {"hold_out": 0.5}}
    probe = service.begin(script.say("main", GIVE_UP), settings)
    service.settled(probe)
    failures = branches(service.api.get(f"/api/meetings/{probe}"))["main"]["failures"]
    told = [failure["test"][-2] for failure in failures]
    assert len(told) == 2

    script.lines.pop()
    table = {int(n): 2 * int(n) for n in told}
    script.say("main", fork("b1", "b2")).code("b1", f"double = {table}.get\n").code("b2", RIGHT)
    run = service.begin(script.say("b1", GIVE_UP), settings)
    service.settled(run)
    view = service.api.get(f"/api/meetings/{run}")
    assert view["ranking"] == ["b2"]
    hidden = branches(view)["b1"]["held_out_failed"]
    assert len(hidden) == 2
    assert not any(test in service.heard(branches(view)["b1"]["snapshot"]) for test in hidden)
