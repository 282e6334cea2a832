"""Calling a meeting, the questions in it, and each of its decisions."""

import pytest
from folkmoot.actors.agents.control_tools import reports
from folkmoot.actors.agents.messages import Assign, NeedsPerson
from folkmoot.actors.board.tasks.definition import TaskDefinition
from folkmoot.actors.board.tasks.records import TASKS, CodeState, Task, TaskMetadata
from folkmoot.actors.kernel import documents
from folkmoot.actors.kernel.envelope import Refusal, Refused
from folkmoot.actors.meetings.records import Ask, Convene, Decided, Exchange
from folkmoot.actors.meetings.strategy import Strategy
from folkmoot.actors.runs.messages import CallMeeting, ResumeWithSettings
from folkmoot.actors.runs.outcome import scratch
from folkmoot.actors.runs.outcome.decision_turn import NotAllowed
from folkmoot.actors.runs.outcome.merging import Merge, Merged
from folkmoot.actors.runs.records import Run
from folkmoot.storage.content import trees
from run_driver import PERSON, forked, in_meeting, planning, settings, under_test


def merge(manager, name, tested=None):
    """The merge that an acceptance started gives the branch's own files."""
    tree = manager.branch(name).tree
    return manager.receive(Merged(tree, tested, tree), slot="merge")


def with_suspended_spec(store):
    manager = under_test(store)
    manager.receive(CallMeeting(spec=True))
    manager.open_meeting()
    return manager


def test_a_meeting_is_called_when_the_last_branch_stops(store):
    manager = forked(store)
    assert not manager.hand_in("b1", ok=True).sent(Convene)
    call = manager.get_stuck("b2").sent(Convene)["@chair"]
    assert call.reason == "b1 passed."
    assert {PERSON, "pm/r", "tester/r", "coder/r/b1"} <= set(call.invited)
    materials = documents.load(store, manager.last_sent["@chair", Convene].ref, Run)
    assert materials.branches == manager.run.branches
    manager.open_meeting()
    assert (manager.run.state, manager.run.meetings.open) == ("meeting", call.meeting)


def test_a_meeting_that_a_person_calls_lets_the_work_go_on(store):
    manager = forked(store)
    manager.receive(CallMeeting())
    manager.open_meeting()
    assert manager.run.state == "executing"
    manager.hand_in("b1", ok=True)
    with pytest.raises(Refusal, match="moved on from this meeting's materials"):
        manager.decide("accept", target="b1")


def test_a_providers_error_ends_a_question_and_does_not_pause_the_run(store):
    manager = in_meeting(store)
    manager.receive(Ask(manager.run.meetings.open, "coder/b1", "Why so?"))
    output = manager.receive(NeedsPerson("The server is down.", 0), "coder/r/ask-1")
    assert "The server is down." in output.sent(Refused)[PERSON].reason
    assert manager.run.state == "meeting" and not manager.run.consults


def test_a_copy_of_the_agent_answers_a_persons_question(store):
    manager = in_meeting(store)
    output = manager.receive(Ask(manager.run.meetings.open, "coder/b1", "Why so?"))
    assert output.sent(Assign)["coder/r/ask-1"].context == manager.branch("b1").context
    output = manager.report("coder/r/ask-1", reports.Reply("It is short."))
    assert output.sent(Exchange)[PERSON].answer == "It is short."
    with pytest.raises(Refusal, match="Nobody called 'coder'"):
        manager.receive(Ask(manager.run.meetings.open, "coder", "Which of you?"))


def test_accept_merges_the_branch_that_passes_into_main(store):
    manager = in_meeting(store)
    assert manager.decide("accept").started(Merge)["merge"].theirs == manager.branch("b1").snapshot
    assert merge(manager, "b1").sent(Decided)["@chair"] == Decided("b1", "b1 is accepted.", True)
    assert (manager.run.state, manager.branch("b1").state) == ("suspended", "merged")
    assert manager.run.accepted.snapshot == manager.branch().snapshot and manager.branch().passes


def test_accepting_a_branch_that_fails_says_so(store):
    manager = in_meeting(store)
    manager.decide("accept", target="b2")
    assert "though it has not passed the tests" in merge(manager, "b2").notices


def test_a_merge_that_fails_the_tests_is_refused_and_the_meeting_stays_open(store):
    manager = in_meeting(store)
    manager.decide("accept")
    output = merge(manager, "b1", manager.result("b1", manager.branch("b1").tree, ok=False))
    assert "does not pass as it would be delivered" in output.sent(Refused)["@chair"].reason
    assert (manager.run.state, manager.run.accepted) == ("meeting", None)


def test_accepting_into_another_branch_leads_to_a_new_meeting(store):
    manager = in_meeting(store)
    manager.decide("accept", target="b1", into="b2")
    assert merge(manager, "b1").sent(Convene)
    assert manager.branch("b2").passes and not manager.run.accepted


def test_resume_sends_the_branch_back_to_work_with_the_hint(store):
    manager = in_meeting(store)
    assert manager.decide("resume", target="b2", prompt="Try x.").rounds == {"b2": "resume"}
    assert manager.round("b2").assignment.values["prompt"] == "Try x."
    assert (manager.run.state, manager.run.meetings.open) == ("executing", "")


def test_resume_with_allow_lets_the_held_step_through(store):
    manager = forked(store)
    manager.hand_in("b1", ok=True)
    manager.get_stuck("b2", kind="risk", action="pause")
    manager.open_meeting()
    assert manager.decide("resume", allow=True).rounds == {"b2": "follow"}
    assert manager.round("b2").assignment.permit


def test_resume_with_edits_gives_the_coder_all_but_the_blind_tests(store):
    manager = in_meeting(store)
    run = manager.run
    frozen, _ = scratch.trees_of(store, run.meetings.open, run, "b2")
    edited = manager.tree({"calc.py": "fixed = 1\n", "tests/test_double.py": "pass\n"}, frozen)
    with store.write() as txn:
        scratch.SCRATCH.put(txn, f"{run.meetings.open}|b2", edited)
    assert f"{PERSON} edited calc.py." in manager.decide("resume", target="b2", edits=True).notices
    assert list(trees.files(store, manager.round("b2").tree)) == [b"calc.py"]
    assert trees.read(store, manager.round("b2").tree, b"calc.py") == b"fixed = 1\n"


def test_resume_sends_a_stuck_pm_back_to_its_spec(store):
    manager = planning(store)
    manager.fail("pm/r")
    manager.open_meeting()
    assert manager.decide("resume").tasks == {"pm/r": "resume"}
    assert manager.run.state == "planning"


def test_abandon_leaves_the_meeting_open(store):
    manager = in_meeting(store)
    assert not manager.decide("abandon", target="b2").sent(Decided)["@chair"].closes
    assert manager.branch("b2").abandoned and manager.run.state == "meeting"


@pytest.mark.parametrize(
    ("merged", "way_on"), [(True, "task revert t"), (False, "task status t cancelled")]
)
def test_the_manager_refuses_to_give_up_work_that_a_main_line_has_taken(store, merged, way_on):
    manager = in_meeting(store)
    manager.decide("accept", target="b1")
    merge(manager, "b1", manager.branch("b1").tested)
    task = Task(
        id="t",
        project="app",
        scope="t",
        definition=TaskDefinition(title="Double", type="code"),
        meta=TaskMetadata(number=1, filed_by="", created=0, updated=0),
        code=CodeState(base="old", tree="new", accepted_run=manager.run.id, merged=merged),
    )
    with store.write() as txn:
        TASKS.put(txn, task.id, task)
    manager.receive(CallMeeting())
    manager.open_meeting()
    for verb, target in (("abandon", "main"), ("abandon", "b1"), ("terminate", "")):
        with pytest.raises(Refusal, match="main line of app") as refusal:
            manager.decide(verb, target=target)
        assert way_on in refusal.value.hint
    manager.decide("abandon", target="b2")
    assert [branch.id for branch in manager.run.branches.values() if branch.abandoned] == ["b2"]


def test_fork_starts_a_branch_from_the_target(store):
    manager = in_meeting(store)
    assert manager.decide("fork", target="b1", prompt="Use a table.").rounds == {"f1": "resume"}
    assert manager.round("f1").tree == manager.branch("b1").tree


def test_fork_from_the_root_snapshot_builds_afresh(store):
    manager = in_meeting(store)
    assert manager.decide(
        "fork", prompt="Start over.", ref=manager.run.meta.root
    ).rounds.keys() == {"f1"}
    assert (manager.round("f1").tree, manager.round("f1").context) == (manager.start, "")


def test_adjust_requirement_goes_on_from_the_named_branch(store):
    manager = in_meeting(store)
    output = manager.decide("adjust-requirement", target="b2", prompt="Also triple.")
    assert output.tasks == {"pm/r": "revise-spec"}
    manager.write_spec(description="Double and triple n.")
    assert manager.branch("v2").parent == "b2"


def test_adjust_strategy_outlasts_the_settings_until_that_setting_changes(store):
    manager = in_meeting(store)
    assert "tokens = 7" in manager.decide("adjust-strategy", strategy=Strategy(tokens=7)).notices
    manager.receive(ResumeWithSettings(settings=settings(), cards={}))
    assert manager.run.settings.limits.tokens == 7
    manager.receive(ResumeWithSettings(settings=settings(limits={"tokens": 9}), cards={}))
    assert manager.run.settings.limits.tokens == 9


def test_escalate_leaves_the_meeting_to_an_owner(store):
    manager = in_meeting(store)
    assert "meeting.escalated" in manager.decide("escalate", may=["review"]).events
    with pytest.raises(NotAllowed, match="escalated"):
        manager.decide("accept", may=["review"])
    assert manager.decide("accept").started(Merge)


def test_terminate_aborts_the_run(store):
    manager = in_meeting(store)
    assert manager.decide("terminate").sent(Decided)["@chair"].closes
    assert manager.run.state == "aborted"


def test_accepting_a_suspended_spec_lets_the_run_go_on(store):
    manager = with_suspended_spec(store)
    assert manager.run.state == "checkpoint"
    manager.decide("accept")
    assert (manager.run.state, manager.run.latest_version.state) == ("executing", "active")


@pytest.mark.parametrize(("verb", "task"), [("resume", "revise-spec"), ("abandon", "write-spec")])
def test_the_pm_revises_a_resumed_spec_and_starts_over_on_an_abandoned_one(store, verb, task):
    assert with_suspended_spec(store).decide(verb, prompt="Round up.").tasks == {"pm/r": task}


@pytest.mark.parametrize(
    ("verb", "fields", "refusal"),
    [
        ("accept", {"meeting": "earlier"}, "takes no decision now"),
        ("accept", {"target": "b9"}, "no branch 'b9' to accept"),
        ("accept", {"target": "b1", "into": "b1"}, "merged into itself"),
        ("accept", {"allow": True}, "--allow goes with resume"),
        ("accept", {"edits": True}, "forking a branch.$"),
        ("accept", {"may": ["technical"]}, "b1's suspension is review"),
        ("accept", {"target": "spec"}, "spec is not suspended"),
        ("resume", {}, "Say which branch to resume"),
        ("resume", {"target": "pm"}, "pm is not suspended"),
        ("resume", {"target": "b2", "allow": True}, "holds no risky step"),
        ("resume", {"edits": True, "allow": True}, "and not with --allow"),
        ("resume", {"target": "b2", "edits": True}, "has no edits"),
        ("resume", {"test_changes": ["conftest.py"]}, "--test-change goes with accept"),
        ("fork", {"target": "b1"}, "needs a strategy"),
        ("adjust-requirement", {}, "needs the change"),
        ("adjust-strategy", {}, "Nothing is changed"),
        ("escalate", {}, "No level is above"),
        ("terminate", {"may": ["review"]}, "may not decide"),
    ],
)
def test_a_decision_that_does_not_fit_is_refused(store, verb, fields, refusal):
    with pytest.raises(Refusal, match=refusal):
        in_meeting(store).decide(verb, **fields)


def test_a_meeting_is_announced_in_the_turn_in_which_the_run_names_it(store):
    manager = forked(store)
    manager.hand_in("b1", ok=True)
    assert "meeting.opened" not in manager.get_stuck("b2").events
    output = manager.open_meeting()
    assert output.events[-2:] == ["meeting.opened", "run.meeting"]
    assert output.notices == f"Meeting {manager.run.last_meeting} is open: b1 passed."
