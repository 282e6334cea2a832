"""Kills, crashes and errors in mid-run."""

import collections
import json
import os
import re
import resource
import shutil
import signal
import sys

import pytest
from folkmoot.actors.kernel.actor import Actor
from folkmoot.actors.kernel.records import EFFECTS
from folkmoot.runtime.config import variables
from folkmoot.runtime.connection.local import LocalConnection
from folkmoot.runtime.operations.meetings.taking_part import DecideMeeting
from folkmoot.runtime.operations.runs.starting import StartRun
from folkmoot.runtime.operations.runs.status import Follow
from support.files import write
from support.marks import heavy
from support.provider import Failure
from support.script import (
    RIGHT,
    SUBMIT,
    Script,
    call,
    forking,
    online,
    opening,
    passing,
    put,
    shell,
)

# The real command, which kills itself straight after the commit of a chosen audit record.
DYING = """
import os, sys
from folkmoot.actors.kernel import commits, turn_writer
from folkmoot.runtime.cli.main import main
topic, sender = sys.argv.pop(1), sys.argv.pop(1)
due, close, commit = [], turn_writer.TurnWriter.close, commits.Commits.announce
def closing(self):
    close(self)
    due.extend(a for a in self.audit.written if a.topic == topic and a.sender.startswith(sender))
turn_writer.TurnWriter.close = closing
commits.Commits.announce = lambda *a: os.kill(os.getpid(), 9) if due else commit(*a)
main()
"""
# The same, which kills itself between the first call of a batch and the second.
DYING_IN_A_READ = """
import os
from folkmoot.actors.agents.tool_call import ToolCaller
from folkmoot.runtime.cli.main import main
made, call_first = [], ToolCaller._call_first
def calling(self, request, job):
    if made and request.count > 1:
        os.kill(os.getpid(), 9)
    made.append(request)
    return call_first(self, request, job)
ToolCaller._call_first = calling
main()
"""
PHASES = {
    "the baseline": ("measure", "manager"),
    "the pm's call": ("think", "pm"),
    "the spec's check": ("check_spec", "manager"),
    "the coder's edit": ("act", "coder"),
    "the tests' check": ("check_tests", "manager"),
    "a test run": ("examine", "branch"),
    "a test result": ("tested", "router"),
    "a suspension": ("stuck", "coder"),
    "the call to the meeting": ("convene", "manager"),
}
USUAL = ("the pm's call", "a test run")
OUTCOME = {
    "main": ("suspended", "fork", {"passed": 1, "failed": 1}),
    "b1": ("suspended", "review", {"passed": 2, "failed": 0}),
    "b2": ("suspended", "technical", None),
}


def outcome(run):
    return {b["id"]: (b["state"], b["suspension"], b["tests"]) for b in run["branches"]}


def only_run(fm):
    (run,) = fm("status")["items"]
    return run


def finished_calls(fm, run):
    return {
        (a["role"], a["branch"] or "main", n)
        for a in run["agents"]
        for n in range(a["usage"]["calls"])
    }


@pytest.mark.parametrize("phase", [*USUAL, *heavy(*sorted(PHASES.keys() - USUAL))])
def test_a_kill_in_any_phase_resumes_to_the_same_meeting(fm, provider, phase):
    arguments = fm.run_arguments(provider.serve(fm, forking()))
    process = fm.start(*PHASES[phase], *arguments, program=(sys.executable, "-c", DYING))
    assert process.wait() == -signal.SIGKILL
    shutil.rmtree(fm.home / "workspaces", ignore_errors=True)
    cut = only_run(fm)
    assert cut["interrupted"]

    run = fm("resume", cut["run"])
    assert (run["state"], outcome(run)) == ("meeting", OUTCOME)
    asked = collections.Counter(request.place for request in provider.requests)
    assert len(asked) == run["usage"]["calls"] == 6
    assert all(asked[place] == 1 for place in finished_calls(fm, cut))


def test_a_kill_between_a_command_and_its_result_is_an_unknown_outcome(fm):
    script = (
        opening().say("main", shell("echo x >> log"), put("calc.py", RIGHT)).say("main", SUBMIT)
    )
    dying = (sys.executable, "-c", DYING, "act", "coder")
    assert fm.start(*fm.run_arguments(script), program=dying).wait() == -signal.SIGKILL
    main = fm.evidence(fm("resume", only_run(fm)["run"]))["main"]
    assert "Interrupted, outcome unknown" in fm.heard(main["snapshot"])
    assert main["files"]["added"] == ["calc.py"]


def test_a_kill_in_a_batch_of_reads_makes_them_again_and_gives_each_one_result(fm, repo, provider):
    files = {"a.txt": "first", "b.txt": "second", "c.txt": "third"}
    write(repo, files)
    script = Script().say("pm", *(call("read_file", path=path) for path in files))
    script.lines += passing().lines
    arguments = fm.run_arguments(provider.serve(fm, script))
    dying = (sys.executable, "-c", DYING_IN_A_READ)
    assert fm.start(*arguments, program=dying).wait() == -signal.SIGKILL
    assert len(provider.requests) == 1

    assert fm.evidence(fm("resume", only_run(fm)["run"]))["main"]["passes"]
    _, second = provider.sent_for("pm")
    results = [each["content"] for each in second.body["messages"] if each["role"] == "tool"]
    for text, result in zip(files.values(), results, strict=True):
        assert text in result and "Interrupted" not in result


def test_a_command_that_is_killed_before_it_asks_still_asks(fm):
    script = opening().say("main", online("true")).code("main", RIGHT)
    dying = (sys.executable, "-c", DYING, "act", "coder")
    assert fm.start(*fm.run_arguments(script), program=dying).wait() == -signal.SIGKILL
    main = fm.evidence(fm("resume", only_run(fm)["run"]))["main"]
    assert re.search(r"It needs to reach .*: denied", fm.heard(main["snapshot"]))


def test_ctrl_c_loses_nothing_and_status_restarts_no_paid_work(fm, provider):
    reached, release = provider.hold(("coder", "b1", 0))
    process = fm.start(*fm.run_arguments(provider.serve(fm, forking())))
    assert reached.wait(120)
    process.send_signal(signal.SIGINT)
    assert "folkmoot resume" in fm.finish(process, 130)[1]
    release.set()
    count, run = len(provider.sent_for("coder")), only_run(fm)["run"]
    assert "interrupted" in fm.text("status", run)[0]
    assert sum(r.place == ("coder", "b1", 0) for r in provider.requests) == 1
    assert outcome(fm("resume", run)) == OUTCOME and len(provider.sent_for("coder")) <= count + 2


def test_a_second_command_works_during_a_run_and_takes_over_from_a_killed_one(fm, provider):
    reached, release = provider.hold(("coder", "b1", 0))
    first = fm.start(*fm.run_arguments(provider.serve(fm, forking())))
    assert reached.wait(120)
    view = only_run(fm)
    assert (view["state"], view["interrupted"]) == ("executing", False)
    assert "b1" in fm.text("tree", view["run"])[0]
    second = fm.start("resume", view["run"], "--json")
    assert view["run"] in second.stderr.readline()
    first.kill()
    assert outcome(json.loads(fm.finish(second)[0])) == OUTCOME
    release.set()


def test_a_wrong_key_is_one_error_and_the_run_can_be_resumed(fm, provider):
    def answer(request):
        known = request.headers["authorization"] == "Bearer right" or request.place[0] == "pm"
        return provider.scripted(request) if known else Failure(401, "Incorrect key.")

    provider.answer = answer
    error = fm.error(*fm.run_arguments(provider.serve(fm, passing())))
    assert error.count("Error:") == 1 and "OPENAI_API_KEY" in error and "folkmoot resume" in error
    assert only_run(fm)["state"] == "checkpoint"
    fm.env["OPENAI_API_KEY"] = "right"
    assert fm("resume", only_run(fm)["run"])["state"] == "meeting"
    assert len(provider.sent_for("pm")) == 1
    assert b"test-key-openai" not in (fm.home / "store/data.mdb").read_bytes()


def test_a_store_that_cannot_grow_is_one_error_and_the_run_can_be_resumed(fm, provider):
    reached, release = provider.hold(("pm", "main", 0))
    process = fm.start(*fm.run_arguments(provider.serve(fm, forking())))
    assert reached.wait(120)
    size = (fm.home / "store/data.mdb").stat().st_size
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, size))
    release.set()
    error = fm.finish(process, 1)[1]
    assert error.count("Error:") == 1 and "disk is full" in error
    assert outcome(fm("resume", only_run(fm)["run"])) == OUTCOME


@pytest.mark.parametrize("victim", ["branch", "agent"])
def test_a_crashing_branch_restarts_then_suspends_while_its_sibling_goes_on(fm, victim):
    link, crashes = LocalConnection(fm.home), []
    runtime = link.try_to_own().runtime
    make = runtime.behaviours[victim]

    class Crashing(Actor):
        def turn(self, me, state, envelope):
            if me.branch == "b2" and envelope.topic in ("round", "assign") and len(crashes) < 3:
                crashes.append(envelope.id)
                raise RuntimeError("a planted fault")
            return make().turn(me, state, envelope)

    def settled(run):
        while not (progress := link.call(Follow(run))).settled:
            pass
        return progress.view

    runtime.behaviours[victim] = Crashing
    script = forking()
    script.lines.pop()
    model = script.code("b2", RIGHT).save(fm.folder / "replies.jsonl")
    choices = variables.read_overrides({"model": model}, os.environ | fm.env)
    try:
        view = settled(link.call(StartRun("Double.", str(fm.repo), choices=choices)).run)
        _, b1, b2 = view.branches
        assert b1.passes and b2.suspension == "technical" and "a planted fault" in b2.reason
        assert len(crashes) == 3 and len(set(crashes)) == 1
        link.call(DecideMeeting(view.meeting, "resume", "b2"))
        assert settled(view.run).branches[2].passes
        with runtime.store.read() as txn:
            assert EFFECTS.values(txn) == []
    finally:
        link.close()
