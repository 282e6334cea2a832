"""What comes with a hand-in: answers to the examples, explanations and questions."""

import pytest
from folkmoot.actors.agents.control_tools.reports import (
    ModuleAccount,
    Question,
    Reply,
    Ruling,
    Submit,
)
from folkmoot.actors.agents.messages import Assign
from folkmoot.actors.evidence.graph import Explanation
from folkmoot.actors.kernel import documents
from folkmoot.actors.meetings.records import MEETINGS, Ask, Convene
from folkmoot.actors.runs.messages import Pause
from folkmoot.runtime.operations.meetings.evidence import meeting_view
from run_driver import planning, under_test


def aligning(store, examples=("double(2)",), **changes):
    manager = planning(store, spec={"align": True}, **changes)
    manager.write_spec(examples=list(examples))
    return manager


def submit(manager, name="main", *, ok=False, **fields):
    return manager.hand_in(name, ok=ok, report=Submit("Done.", **fields))


def answer(manager, coder, tester, name="main"):
    manager.write_tests(expected=tester)
    return submit(manager, name, expected=coder)


def suspended(store):
    manager = aligning(store)
    answer(manager, ["4"], ["22"])
    manager.write_spec()
    answer(manager, ["4"], ["22"], "v2")
    return manager


def view(manager):
    if not manager.run.meetings.open:
        manager.open_meeting()
    with manager.store.read() as txn:
        meeting = MEETINGS.get(txn, manager.run.meetings.open)
    return meeting_view(manager.store, meeting)


def told_tester(manager):
    return manager.last_sent["tester/r", Assign].body.postscript


def test_a_run_that_passes_first_time_consults_nobody(store):
    manager = aligning(store, meetings={}, suspension={"cognitive": True})
    assert "1. double(2)" in manager.round().assignment.postscript
    assert "1. double(2)" in told_tester(manager)
    manager.write_tests(expected=["4.0"], questions=["Why so?"])
    output = submit(manager, expected=["4"])
    assert "agree on 1 example." in output.notices and output.rounds == {"main": "test"}
    assert manager.hand_in(ok=True).sent(Convene)
    assert {to for to, body in manager.last_sent if body is Assign} == {"pm/r", "tester/r"}


def test_the_coder_may_answer_first_and_the_tester_does_not_hear_it(store):
    manager = aligning(store)
    assert not submit(manager, expected=["424242"]).rounds
    assert "424242" not in str(manager.last_sent["tester/r", Assign])
    assert "agree on 1 example." in manager.write_tests(expected=["424242"]).notices


def test_nothing_is_asked_for_that_the_settings_turn_off(store):
    manager = planning(store)
    manager.write_spec(examples=["double(2)"])
    assert manager.round().assignment.postscript == told_tester(manager) == ""
    assert answer(manager, ["4"], ["22"]).rounds == {"main": "test"}


@pytest.mark.parametrize(
    ("coder", "tester", "why"),
    [
        ([], ["4"], "the coder gave no answers"),
        (["4"], ["4", "5"], "the tester gave no answers"),
        ([], [], "the coder and the tester gave no answers"),
        (["twice two"], ["4"], "the answers could not be compared"),
    ],
)
def test_work_goes_on_without_answers_and_people_are_told(store, coder, tester, why):
    manager = aligning(store)
    output = answer(manager, coder, tester)
    assert why in output.notices and output.rounds == {"main": "test"} and not output.tasks
    manager.hand_in(ok=True)
    assert view(manager).alignment[0] == f"The spec is not aligned, since {why}."


def test_a_spec_with_no_examples_is_built_and_is_not_aligned(store):
    output = planning(store, spec={"align": True}).write_spec()
    assert "the pm gave no examples" in output.notices and output.rounds == {"main": "build"}


def test_a_repair_is_not_asked_and_changes_no_answer(store):
    manager = aligning(store, limits={"depth": 0})
    answer(manager, ["4"], ["4"])
    assert manager.hand_in(ok=False).rounds == {"main": "repair"}
    assert "double(2)" not in manager.round().assignment.postscript
    assert submit(manager, ok=True, expected=["22"]).sent(Convene)
    assert view(manager).recommended == "main"


def test_the_pm_clarifies_a_difference_and_both_revise_their_work(store):
    manager = aligning(store)
    output = answer(manager, ["4"], ["22"])
    assert output.tasks == {"pm/r": "clarify"} and not output.rounds
    output = manager.write_spec(description="Twice n.")
    assert output.rounds == {"v2": "revise"} and output.tasks == {"tester/r": "revise-tests"}
    assert manager.round("v2").tree == manager.branch().tree
    assert "double(2)" in manager.round("v2").assignment.postscript
    assert "22" not in str(manager.round("v2").assignment.values)
    assert answer(manager, ["4"], ["4"], "v2").rounds == {"v2": "test"}


def test_a_clarified_spec_is_confirmed_again(store):
    manager = aligning(store, confirm=True)
    manager.confirm()
    answer(manager, ["4"], ["22"])
    assert not manager.write_spec().rounds and manager.run.controls.awaits_confirmation


def test_a_second_difference_suspends_the_spec_with_no_pass(store):
    meeting = view(suspended(store))
    assert meeting.reason == "the spec is suspended." and meeting.recommended is None
    assert "the coder expects 4, the tester expects 22" in meeting.suspended["spec"]
    assert not any(branch.passes for branch in meeting.branches)


def test_the_work_is_tested_once_a_person_accepts_the_spec_as_it_is(store):
    manager = suspended(store)
    manager.open_meeting()
    assert manager.decide("accept").rounds == {"v2": "test"}
    manager.hand_in("v2", ok=True)
    meeting = view(manager)
    assert meeting.recommended == "v2" and "the tester expects 22" in meeting.alignment[1]


def test_a_pass_that_comes_with_a_different_answer_does_not_count(store):
    manager = aligning(store)
    manager.write_tests(expected=["22"])
    manager.get_stuck()
    manager.open_meeting()
    manager.decide("resume", target="main")
    manager.receive(Pause())
    assert manager.round().test_run
    submit(manager, ok=True, expected=["4"])
    assert not manager.branch().passes


def explained(manager):
    ref = manager.branch().current_explanation
    modules = documents.load(manager.store, ref, Explanation).modules if ref else []
    return {module.path: module.duty for module in modules}


def test_an_explanation_holds_until_its_file_changes(store):
    manager = planning(store, meetings={}, limits={"depth": 0})
    manager.write_spec()
    manager.write_tests()
    submit(manager, modules=[ModuleAccount("./calc.py", "Adds."), ModuleAccount("b.py", "Helps.")])
    manager.hand_in(ok=False)
    assert explained(manager) == {"calc.py": "Adds.", "b.py": "Helps."}
    submit(manager, ok=True)  # It changes calc.py alone.
    assert explained(manager) == {"b.py": "Helps."}


def test_a_repair_answers_the_questions_that_show_nothing_of_the_tests(store):
    telling = ["Is 7 odd?", "Does double(x) copy?", "Is 'ab' fine?", "Why is secret_name_1 so?"]
    manager = planning(store, meetings={}, limits={"depth": 0})
    manager.write_spec()
    manager.write_tests("secret_name_1 = 7\n", questions=["Are floats meant?", *telling])
    manager.hand_in(ok=False)
    manager.hand_in(ok=False)
    assert manager.round().assignment.values["questions"] == "1. Are floats meant?"
    submit(manager, ok=True, answers=["Yes."])
    meeting = view(manager)
    assert (meeting.questions[0].to, meeting.questions[0].answer) == ("main", "Yes.")
    assert [exchange.question for exchange in meeting.open_questions] == telling


def test_a_person_puts_an_open_question(store):
    manager = under_test(store, questions=["Why so?"], meetings={})
    manager.hand_in(ok=True)
    (question,) = view(manager).open_questions
    manager.receive(Ask(manager.run.meetings.open, question.to, question.question))
    manager.report("coder/r/ask-1", Reply("It is short."))
    assert [(e.by, e.to, e.answer) for e in view(manager).questions] == [
        ("tester", "main", "It is short.")
    ]


def test_the_supervisors_questions_come_with_its_ruling_and_stay_open(store):
    manager = planning(store, meetings={}, suspension={"powers": ["technical"]})
    manager.write_spec()
    manager.write_tests()
    manager.get_stuck()
    ruling = Ruling("leave", "No idea.", [Question("coder", "What is missing?")])
    assert manager.report("supervisor/r/main", ruling).sent(Convene)
    assert [(e.by, e.to) for e in view(manager).open_questions] == [("supervisor", "main")]
