import pytest
from folkmoot.runtime.client import Error
from support.command import branches
from support.script import (
    RIGHT,
    SUBMIT,
    TESTS,
    Script,
    call,
    hand_in,
    online,
    opening,
    passing,
    put,
    spec,
)
from support.service import eventually

VAGUE = spec(examples=["double('ab')", "double({})"])
SECOND = spec(criteria=["It doubles.", "Below zero it gives 0."])
REVISED = TESTS + "\n\ndef test_negative():\n    assert double(-1) == 0\n"
CLAMPED = "def double(n):\n    return max(n, 0) * 2\n"


def reading(script, branch, coder, tester):
    """The pm's spec, and the work of the coder and the tester, each with its answers."""
    tests = hand_in("test_two", "test_five", expected=[tester, "Raises TypeError('no')."])
    code = call("submit", summary="Done.", expected=[coder, "raises TypeError"])
    script.say("pm", VAGUE).say("tester", put("tests/test_calc.py", TESTS), tests)
    return script.say(branch, put("calc.py", RIGHT), code)


def ambiguous():
    script = reading(Script(), "main", "'abab'", "raises TypeError")
    return reading(script, "v2", "'abab'", "raises TypeError")


def revised(script):
    covers = {"test_two": 1, "test_five": 1, "test_negative": 2}
    names = call("submit_tests", tests=[{"test": t, "criterion": n} for t, n in covers.items()])
    script.say("pm", SECOND).say("tester", put("tests/test_calc.py", REVISED), names)
    return script.code("v2", CLAMPED)


def chain(service, run):
    return [version["state"] for version in service.api.get(f"/api/runs/{run}/spec")["versions"]]


def test_an_ambiguous_requirement_stops_before_any_pass_and_goes_on_once_clarified(fm):
    run = fm.run(reading(ambiguous(), "v3", "'abab'", '`"abab"`'), status=3)
    assert [branch["tests"] for branch in run["branches"]] == [None, None]
    shown = fm.text("meeting", "show", run["meeting"])[0]
    assert "double('ab'): the coder expects 'abab', the tester expects raises TypeError" in shown
    assert "double({})" not in shown
    assert "adjust-requirement" in fm.error("meeting", "decide", run["run"], "fork", "--prompt=x")

    after = fm("meeting", "decide", run["run"], "resume", "--prompt", "Text is repeated.")
    assert branches(after)["v3"]["passes"] and after["version"] == 3
    versions = fm("spec", run["run"])["versions"]
    assert [version["state"] for version in versions] == ["superseded", "superseded", "active"]
    assert "Text is repeated." in fm.heard(versions[2]["snapshot"])


def test_a_suspended_spec_can_be_accepted_or_written_anew(service):
    run = service.begin(ambiguous())
    service.settled(run)
    assert service.metric("suspensions_total", kind="spec") == 1
    assert service.metric("alignments_total", outcome="differed") == 2
    service.decide(run, "accept")
    assert branches(service.settled(run))["v2"]["passes"]
    assert chain(service, run) == ["superseded", "active"]

    script = ambiguous().say("pm", spec()).say("tester", hand_in("test_two", "test_five"))
    run = service.begin(script.say("v3", SUBMIT))
    service.settled(run)
    service.decide(run, "abandon", prompt="Numbers only.")
    assert branches(service.settled(run))["v3"]["passes"]
    heard = service.heard(service.api.get(f"/api/runs/{run}/spec")["versions"][2]["snapshot"])
    assert "Double a number.\n\nLater: Numbers only." in heard


@pytest.mark.sandbox
def test_a_change_in_mid_run_leaves_a_line_of_versions_and_a_new_branch_that_passes(service):
    run = service.begin(revised(opening().say("main", put("calc.py", RIGHT), online("true"))))
    request = service.request(run)
    eventually(
        lambda: len(service.api.get(f"/api/runs/{run}/tree")["nodes"]) == 3
    )  # With the tests.
    assert service.api.post("/api/meetings", run=run)["open"]
    assert service.api.get(f"/api/runs/{run}")["state"] == "executing"
    with pytest.raises(Error, match="main is at work"):
        service.decide(run, "accept", target="main")

    service.decide(run, "adjust-requirement", prompt="Clamp at zero.")
    found = branches(service.settled(run))
    assert chain(service, run) == ["superseded", "active"]
    assert found["main"]["stale"] and not found["main"]["passes"]
    assert found["v2"]["passes"] and found["v2"]["tests"]["passed"] == 3
    assert service.api.pull(f"{found['main']['snapshot']}#calc.py") == RIGHT
    nodes = service.api.get(f"/api/runs/{run}/tree")["nodes"]
    assert {n["branch"]: n["version"] for n in nodes if n["branch"]} == {"main": 1, "v2": 2}
    with pytest.raises(Error, match="withdrawn"):
        service.answer(request, "allow")
    with pytest.raises(Error, match="stale"):
        service.decide(run, "accept", target="main")
    service.decide(run, "accept")
    assert "test_negative" in service.api.get(f"/api/runs/{run}/patch")["patch"]


def test_a_follow_up_to_an_applied_run_applies_again_on_the_same_lines(fm, repo):
    run = fm.accepted(revised(opening().code("main", RIGHT)))
    fm("apply", run)
    after = fm("run", "--continue", run, "Clamp at zero.")
    (repo / "calc.py").write_text("# Mine.\n\n\n" + RIGHT)
    assert "Implement this" in fm.heard(branches(after)["v2"]["snapshot"])
    assert "test_negative" not in fm("apply", run, "--patch")["patch"]  # Not accepted yet.
    fm("meeting", "decide", run, "accept")
    assert fm("apply", run)["conflicts"] == []
    assert (repo / "calc.py").read_text() == "# Mine.\n\n\n" + CLAMPED
    assert (repo / "tests/test_calc.py").read_text() == REVISED


def test_a_follow_up_revives_an_aborted_run(service):
    run = service.begin(revised(opening().code("main", RIGHT)))
    service.settled(run)
    service.decide(run, "terminate")
    service.api.post(f"/api/runs/{run}/versions", requirement="Clamp at zero.")
    assert branches(service.settled(run))["v2"]["passes"]


def test_pause_stops_the_spending_and_a_steer_is_heard_before_the_next_call(fm, provider):
    script = opening().say("main", put("calc.py", RIGHT)).say("main", SUBMIT)
    reached, release = provider.hold(("coder", "main", 0))
    process = fm.start(*fm.run_arguments(provider.serve(fm, script)))
    assert reached.wait(120)
    run = fm("status")["items"][0]["run"]
    assert "pm, coder, tester, main" in fm.error("steer", run, "Hello.", "--to", "b9")
    fm("steer", run, "Keep it to one line.", "--to", "coder")
    assert fm("pause", run)["state"] == "checkpoint"
    release.set()
    fm.finish(process)
    assert len(provider.sent_for("coder")) == 1
    assert not any(agent["working"] for agent in fm("status", run)["agents"])

    assert branches(fm("resume", run))["main"]["passes"]
    first, second = provider.sent_for("coder")
    assert "Keep it to" not in first.text and second.text.count("Keep it to one line.") == 1
    assert "nothing to pause" in fm.error("pause", run)


def test_only_a_confirmation_confirms_a_spec_and_only_the_one_that_was_read(service):
    run = service.begin(
        opening().say("pm", spec(description="Twice.")).code("main", RIGHT), confirm=True
    )
    path = f"/api/runs/{run}/resume"
    first = {"spec_digest": service.settled(run)["spec_digest"]}
    for fields in ({}, {"objection": "Say twice."}):
        service.api.post(path, confirm=True, seen=first, **fields)
        assert service.settled(run)["awaits_confirmation"]
    refusal = service.http.post(path, json={"confirmed": True, "seen": first})
    assert refusal.status_code == 409
    second = {"spec_digest": service.settled(run)["spec_digest"]}
    service.api.post(path, confirm=True, confirmed=True, seen=second)
    assert service.api.get(f"/api/meetings/{service.meeting(run)}")["description"] == "Twice."


@pytest.mark.sandbox
def test_a_person_suspends_the_spec_and_the_work_waits(service):
    run = service.begin(opening().say("main", online("true")).code("main", RIGHT))
    request = service.request(run)
    assert "spec" in service.api.post("/api/meetings", run=run, spec=True)["suspended"]
    service.answer(request, "allow")
    service.api.post(f"/api/runs/{run}/resume")
    assert service.settled(run)["state"] == "checkpoint" and chain(service, run) == ["suspended"]
    service.decide(run, "accept")
    assert branches(service.settled(run))["main"]["passes"] and chain(service, run) == ["active"]


def test_a_spec_is_aligned_on_its_examples_if_it_has_any(service):
    run = service.begin(reading(Script(), "main", "-2", "- 2"))
    assert service.event("spec.aligned", run=run)["data"]["outcome"] == "agreed"
    run = service.begin(passing())
    assert service.event("spec.aligned", run=run)["data"]["outcome"] == "skipped"


def test_a_run_that_passes_first_time_calls_a_model_only_for_the_three_assignments(fm):
    tests = hand_in("TestCalc::test_two[2]", expected=["true"], questions=["Are floats meant?"])
    tests["args"]["tests"].append({"test": "calc_test.py::test_five", "criterion": 2})
    module = {"path": "calc.py", "duty": "It doubles.", "evidence": "Line 2."}
    code = call("submit", summary="Done.", expected=["It returns `True`."], modules=[module])
    script = Script().say("pm", spec(criteria=["Two.", "Five."], examples=["double(1) > 1"]))
    script.say("tester", put("tests/test_calc.py", TESTS), tests)
    script.say("main", put("calc.py", RIGHT), code).say("coder/ask-1", call("answer", text="No."))
    run = fm.run(script)
    assert run["usage"]["calls"] == 3 and len(run["agents"]) == 3
    shown = fm.text("meeting", "show", run["meeting"])[0]
    assert "agree on 1 example." in shown and "calc.py, says the coder: It doubles." in shown
    assert "Are floats meant?\n  It is open." in shown and f"meeting ask {run['meeting']}" in shown

    assert "main says: No." in fm.text("meeting", "ask", run["meeting"])[0]
    (exchange,) = fm("meeting", "show", run["meeting"])["questions"]
    assert (exchange["by"], exchange["answer"]) == ("tester", "No.")
    assert "No question is open" in fm.error("meeting", "ask", run["meeting"])
