"""One round, as the branch's own actor carries it out."""

import pytest
from folkmoot.actors.agents.control_tools.reports import Dispute, Fork, Submit
from folkmoot.actors.agents.messages import NeedsPerson, Stop
from folkmoot.actors.kernel.envelope import Escalation, Failed
from folkmoot.actors.runs.branches.actor import BranchActor
from folkmoot.actors.runs.messages import ResumeRound, RoundOver
from folkmoot.actors.verdicts.effects import BranchTested, CheckBranch
from run_driver import BLIND_TEST, Driver, repairing, team

CODER = "coder/r/main"


@pytest.fixture
def branch(store):
    """A branch whose coder is at work on a repair."""
    driver = Driver(store, BranchActor(store), "branch/r/main")
    assert driver.receive(repairing(store).round(), "manager/r").tasks == {CODER: "repair"}
    return driver


def submit(branch):
    return branch.report(CODER, Submit("Fixed."), branch.tree({"calc.py": "fixed = 1\n"}))


def test_submitted_work_is_tested_before_the_manager_hears_of_it(branch):
    output = submit(branch)
    assert not output.sent(RoundOver)
    tested = BranchTested(output.started(CheckBranch)["test"].tree, True, 2, 0, "", "", "", [])
    result = branch.receive(tested, slot="test").sent(RoundOver)["@manager"]
    assert (result.tree, result.tested, result.coder_note) == (tested.tree, tested, "Fixed.")


def test_a_fork_ends_the_round_without_a_test_run(branch):
    output = branch.report(CODER, Fork("Five.", "Adding.", "Rounding.", ["Left.", "Right."]))
    result = output.sent(RoundOver)["@manager"]
    assert (
        result.directions == ["Left.", "Right."]
        and "Suspected cause: Rounding." in result.coder_note
    )


@pytest.mark.parametrize(("named", "heard"), [("test_two", BLIND_TEST), ("test_nine", None)])
def test_a_dispute_must_name_a_failing_or_an_existing_test(branch, named, heard):
    report = Dispute(test=named, criterion=1, argument="No.")
    dispute = branch.report(CODER, report).sent(RoundOver)["@manager"].dispute
    assert (None if dispute.reply else dispute.test) == heard


def test_a_coder_that_keeps_crashing_is_stopped_and_reported(branch):
    output = branch.receive(Escalation(CODER, "KeyError"))
    assert CODER in output.sent(Stop)
    assert output.sent(RoundOver)["@manager"].failure.reason == "Its coder keeps crashing: KeyError"


def test_a_test_run_that_could_not_start_is_tried_again_on_resume(branch):
    submit(branch)
    assert branch.receive(Failed("error", "The disk is full."), slot="test").sent(NeedsPerson)
    assert branch.receive(ResumeRound(team()["coder"]), "manager/r").started(CheckBranch)


def test_a_report_that_comes_after_a_stop_is_dropped(branch):
    assert CODER in branch.receive(Stop(), "manager/r").sent(Stop)
    assert not submit(branch)
