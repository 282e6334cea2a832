"""Who hears a coder's dispute, and what follows from each answer."""

import pytest
from folkmoot.actors.agents.control_tools.reports import (
    CommandCheck,
    Dispute,
    Spec,
    Supersede,
    Uphold,
)
from folkmoot.actors.agents.messages import Assign
from folkmoot.actors.kernel import documents
from folkmoot.actors.runs.branches import disputes
from folkmoot.actors.runs.messages import Pause, Unpause
from folkmoot.actors.verdicts.commands import PROMPT
from folkmoot.actors.verdicts.records import Verdict
from msgspec.structs import replace
from run_driver import BLIND_TEST, EXISTING_TEST, planning, repairing, under_test

LINT = f"{PROMPT}make lint"


def outcomes(manager):
    return [(dispute.outcome, dispute.ruled_by) for dispute in manager.run.checks.disputes]


def active_spec(manager):
    return documents.load(manager.store, manager.run.test_inputs.spec, Spec)


def test_the_tester_hears_the_relayed_argument_while_the_branch_waits(store):
    output = repairing(store).dispute(BLIND_TEST)
    assert output.tasks == {"tester/r": "dispute"} and not output.rounds
    assert output.sent(Assign)["tester/r"].values["argument"] == "Relayed."


def test_a_test_that_is_upheld_cannot_be_disputed_again(store):
    manager = repairing(store, limits={"rounds": 9})
    assert "dispute" in manager.round().assignment.ends
    manager.dispute(BLIND_TEST)
    assert manager.report("tester/r", Uphold("The spec says so.")).rounds == {"main": "repair"}
    assignment = manager.round().assignment
    assert "The spec says so." in assignment.values["news"] and "dispute" not in assignment.ends
    assert "has upheld it already" in manager.dispute(BLIND_TEST).notices
    assert outcomes(manager) == [("upheld", "tester"), ("refused", "runtime")]


def test_a_branch_loses_the_tool_after_three_refusals(store):
    manager = repairing(store, limits={"rounds": 9})
    manager.dispute(BLIND_TEST)
    manager.report("tester/r", Uphold("The spec says so."))
    for _ in range(3):
        assert "dispute" in manager.round().assignment.also
        manager.dispute(BLIND_TEST)
    assignment = manager.round().assignment
    assert "dispute" not in (*assignment.ends, *assignment.also)


def test_corrected_tests_are_what_the_next_round_runs(store):
    manager = repairing(store)
    before = manager.run.test_inputs.suite
    manager.dispute(BLIND_TEST)
    manager.write_tests("assert double(2) == 2 + 2\n")
    assert outcomes(manager) == [("corrected", "tester")]
    assert manager.round().test_inputs.suite == manager.run.test_inputs.suite != before


def test_handing_in_the_same_tests_upholds_them(store):
    manager = repairing(store)
    manager.dispute(BLIND_TEST)
    manager.write_tests()
    assert outcomes(manager) == [("upheld", "tester")]


def test_the_pm_supersedes_an_existing_test_and_no_branch_goes_stale(store):
    manager = repairing(store, failing=EXISTING_TEST)
    assert manager.dispute(EXISTING_TEST).tasks == {"pm/r/dispute-1": "amend"}
    output = manager.report("pm/r/dispute-1", Supersede("It pins the old rounding."))
    assert output.tasks == {"tester/r": "revise-tests"}
    assert active_spec(manager).supersedes == [EXISTING_TEST]
    assert (manager.run.version, manager.branch().version, manager.branch().stale) == (2, 2, False)


def test_a_pm_that_gives_no_answer_upholds_the_test(store):
    manager = repairing(store, failing=EXISTING_TEST)
    manager.dispute(EXISTING_TEST)
    assert manager.fail("pm/r/dispute-1").rounds == {"main": "repair"}
    assert outcomes(manager) == [("upheld", "pm")]


def test_the_pm_replaces_a_command_of_the_spec(store):
    manager = repairing(store, {"commands": [CommandCheck(1, "make lint")]}, failing=LINT)
    assert manager.dispute(LINT).tasks == {"pm/r/dispute-1": "amend-command"}
    manager.report("pm/r/dispute-1", Supersede("Wrong target.", command="make check"))
    assert active_spec(manager).commands == [CommandCheck(1, "make check")]
    assert outcomes(manager) == [("amended", "pm")]


def test_a_command_of_the_settings_is_upheld_without_asking_anyone(store):
    manager = repairing(store, failing=LINT)
    output = manager.dispute(LINT)
    assert not output.tasks and output.rounds == {"main": "repair"}
    assert outcomes(manager) == [("upheld", "runtime")]


CONFLICT = Dispute(criterion=1, argument="The user said to add double.")
PART = "criterion 1 of the spec"


def at_work(store):
    manager = planning(store)
    manager.write_spec()
    return manager


def coder_disputes_the_spec(manager, branch="main"):
    return manager.end_round(branch, dispute=disputes.of_spec(CONFLICT, "Relayed."))


def test_the_pm_hears_of_a_conflict_at_once_and_the_testers_work_does_not_answer_it(store):
    manager = at_work(store)
    output = coder_disputes_the_spec(manager)
    assert output.tasks == {"pm/r/dispute-1": "amend-spec"} and not output.rounds
    assert not manager.write_tests().rounds and outcomes(manager) == [("open", "tester")]
    assert manager.report("pm/r/dispute-1", Uphold("It says so.")).rounds == {"main": "build"}
    assert manager.round().assignment.values["news"] == f"The pm upheld {PART}. It says so."


def test_the_tester_waits_for_the_pm_and_then_carries_on(store):
    manager = at_work(store)
    assert manager.report("tester/r", CONFLICT).tasks == {"pm/r/dispute-1": "amend-spec"}
    assert not manager.hand_in(ok=False).rounds and manager.branch().live
    assert manager.report("pm/r/dispute-1", Uphold("No.")).tasks == {"tester/r": "spec-stands"}
    for _ in range(3):
        assert manager.last_sent["tester/r", Assign].body.also == ("dispute",)
        assert "has upheld it already" in manager.report("tester/r", CONFLICT).notices
    assert not manager.last_sent["tester/r", Assign].body.also


def test_the_pm_is_not_told_what_the_tester_quotes_of_its_tests(store):
    manager = at_work(store)
    line = "assert double(unusual_name) == 2468"
    tree = manager.tree({"tests/test_double.py": f"{line}\n"}, manager.start)
    output = manager.report("tester/r", Dispute(criterion=1, argument=f"See {line}"), tree)
    assert "unusual_name" not in str(output.sent(Assign)["pm/r/dispute-1"].values)


def test_a_correction_is_a_new_version_for_both_and_the_pm_hears_no_argument(store):
    manager = at_work(store)
    manager.report("tester/r", CONFLICT)
    output = manager.report("pm/r/dispute-1", Supersede("It must double."))
    rewrite = output.sent(Assign)["pm/r"]
    assert rewrite.task == "mend-spec" and rewrite.context == "context of pm/r"
    assert "It must double." in rewrite.values["problems"] and "user said" not in str(rewrite)
    output = manager.write_spec()
    assert output.tasks == {"tester/r": "revise-tests"} and list(output.rounds) == ["v2"]
    assert outcomes(manager) == [("corrected", "pm")]
    assert len({version.requirement for version in manager.run.versions}) == 1


def test_a_correction_waits_while_the_run_is_paused(store):
    manager = at_work(store)
    manager.report("tester/r", CONFLICT)
    manager.receive(Pause())
    assert not manager.report("pm/r/dispute-1", Supersede("It must double.")).tasks
    assert manager.run.state == "checkpoint"
    assert manager.receive(Unpause()).tasks == {"pm/r": "mend-spec"}


def test_one_requirement_has_its_spec_corrected_at_most_three_times(store):
    manager = at_work(store)
    for number, branch in enumerate(["main", "v2", "v3"], 1):
        coder_disputes_the_spec(manager, branch)
        manager.report(f"pm/r/dispute-{number}", Supersede("It must double."))
        manager.write_spec()
    assert "corrected the spec 3 times" in coder_disputes_the_spec(manager, "v4").notices


def fail_by_the_tests(manager):
    tested = manager.result("main", manager.round().tree, False, failing=[LINT])
    verdict = manager.publish(Verdict(faults_of_tests={"make lint": "Untidy."}))
    return manager.end_round(tested=replace(tested, verdict=verdict, tests_at_fault=True))


def test_a_fault_in_the_testers_files_goes_to_it_until_it_has_used_its_attempts(store):
    manager = under_test(store)
    for number in range(manager.run.cards["tester"].temperament.attempts):
        output = fail_by_the_tests(manager)
        assert output.tasks == {"tester/r": "mend-tests"} and not output.rounds
        assert "Untidy." in output.sent(Assign)["tester/r"].values["problems"]
        assert manager.write_tests(f"assert {number}\n").rounds == {"main": "test"}
    assert fail_by_the_tests(manager).rounds == {"main": "repair"}
    assert manager.branch().round_counts.total == 1


@pytest.mark.parametrize("upholds", [True, False])
def test_the_coder_hears_of_a_fault_that_the_tester_upholds_or_gives_up_on(store, upholds):
    manager = under_test(store)
    fail_by_the_tests(manager)
    output = manager.report("tester/r", Uphold("No.")) if upholds else manager.fail("tester/r")
    assert output.rounds == {"main": "test"}
    assert fail_by_the_tests(manager).rounds == {"main": "repair"}
