"""From a requirement to an active spec, and on to later versions."""

import pytest
from folkmoot.actors.agents.messages import Assign, Stop
from folkmoot.actors.kernel import documents
from folkmoot.actors.kernel.envelope import Failed, Refusal
from folkmoot.actors.meetings.records import Adjourn, Convene
from folkmoot.actors.runs.messages import FollowUp, ResumeWithSettings
from folkmoot.actors.verdicts.effects import CheckSpec, Rejected, RunBaseline
from run_driver import ManagerDriver, a_spec, forked, in_meeting, planning, settings, team

ALIGN = {"align": True}


def resume(manager, **fields):
    return manager.receive(ResumeWithSettings(settings=manager.run.settings, cards={}, **fields))


def follow_up(manager, text="Also triple."):
    return manager.receive(FollowUp(settings=settings(), cards=team()), ref=manager.publish(text))


def test_the_baseline_runs_before_the_pm_starts(store):
    manager = ManagerDriver(store)
    output = manager.begin()
    assert output.started(RunBaseline) and not output.tasks
    assert manager.finish_baseline().tasks == {"pm/r": "write-spec"}
    assert manager.run.state == "planning"


def test_a_run_begins_only_once(store):
    with pytest.raises(Refusal, match="begun already"):
        planning(store).begin()


def test_a_baseline_that_fails_pauses_the_run_and_runs_again_on_resume(store):
    manager = ManagerDriver(store)
    manager.begin()
    manager.receive(Failed("error", "The disk is full."), slot="baseline")
    assert (manager.run.state, manager.run.controls.error) == ("checkpoint", "The disk is full.")
    assert resume(manager).started(RunBaseline)


def test_a_spec_is_checked_and_then_starts_the_coder_and_the_tester(store):
    manager = planning(store)
    output = manager.write_spec()
    assert output.tasks == {"tester/r": "write-tests"} and output.rounds == {"main": "build"}
    assert (manager.run.state, manager.run.latest_version.state) == ("executing", "active")


def test_a_docs_spec_has_no_tester(store):
    output = planning(store, spec=ALIGN).write_spec(kind="docs")
    assert output.rounds == {"main": "build"} and not output.tasks


def test_a_rejected_spec_goes_back_until_the_pm_has_used_its_attempts(store):
    manager = planning(store)
    for _ in range(team()["pm"].temperament.attempts - 1):
        assert manager.report("pm/r", a_spec()).started(CheckSpec)
        assert manager.receive(Rejected("- Vague."), slot="pm").tasks == {"pm/r": "mend-spec"}
    manager.report("pm/r", a_spec())
    output = manager.receive(Rejected("- Vague."), slot="pm")
    assert output.sent(Convene)["@chair"].reason == "the pm cannot go on."
    assert manager.run.checks.sent_back[-1].problems == "- Vague."


def test_a_spec_waits_for_confirmation_and_an_objection_sends_it_back(store):
    manager = planning(store, confirm=True)
    assert not manager.write_spec().rounds
    assert manager.run.state == "checkpoint" and manager.run.controls.awaits_confirmation
    assert resume(manager, objection="Shorter.").sent(Assign)["pm/r"].values["prompt"] == "Shorter."
    manager.write_spec()
    assert manager.confirm().rounds == {"main": "build"}
    with pytest.raises(Refusal, match="No spec is waiting"):
        resume(manager, confirmed=True)


def test_a_follow_up_stops_the_branches_and_has_the_spec_revised(store):
    manager = forked(store)
    output = follow_up(manager)
    assert set(output.sent(Stop)) == {"branch/r/b1", "branch/r/b2"}
    assert output.tasks == {"pm/r": "revise-spec"}
    draft = manager.run.latest_version
    assert (draft.number, manager.run.version) == (2, 1)
    assert documents.load(store, draft.requirement, str) == "Add double.\n\nLater: Also triple."


def test_a_new_version_goes_on_from_the_best_branch_and_the_others_go_stale(store):
    manager = in_meeting(store)
    assert follow_up(manager).sent(Adjourn)
    output = manager.write_spec(description="Double and triple n.")
    assert output.rounds == {"v2": "revise"}
    assert output.tasks == {"tester/r": "revise-tests"}
    assert manager.branch("v2").tree == manager.branch("b1").tree
    assert [b.id for b in manager.run.branches.values() if b.stale] == ["main", "b1", "b2"]
    assert [version.state for version in manager.run.versions] == ["superseded", "active"]


def test_a_change_that_the_pm_never_heard_is_carried_into_the_next_version(store):
    manager = ManagerDriver(store)
    manager.begin()
    follow_up(manager)
    change = documents.load(store, manager.run.latest_version.change, str)
    assert change == "Add double.\n\nAlso triple."
