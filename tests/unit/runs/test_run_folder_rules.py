"""A new version starts from the person's folder as it is now."""

from folkmoot.actors.agents.messages import Assign
from folkmoot.actors.kernel.envelope import Failed
from folkmoot.actors.kernel.instructions import Cancel
from folkmoot.actors.runs.messages import FollowUp, Unpause
from folkmoot.actors.runs.outcome.merging import Merge, Merged
from folkmoot.actors.runs.spec.folder import ReadFolder
from folkmoot.actors.verdicts.effects import RunBaseline
from folkmoot.actors.verdicts.records import load_suite
from folkmoot.storage.content import trees
from msgspec.structs import replace
from run_driver import in_meeting, team, under_test

BLIND = "tests/test_double.py"


def follow_up(manager, cards=None):
    message = FollowUp(settings=manager.run.settings, cards=cards or team())
    return manager.receive(message, ref=manager.publish("Also triple."))


def edit(manager, files):
    manager.folder = manager.tree(files, manager.folder)


def blind_files(manager):
    return [c.path.decode() for c in load_suite(manager.store, manager.run.checks.last_suite).files]


def accept_and_apply(manager):
    manager.decide("accept", target="b1")
    tree = manager.branch("b1").tree
    delivered = manager.tree({BLIND: "assert double(2) == 4\n"}, tree)
    manager.receive(Merged(tree, None, delivered), slot="merge")
    manager.applied.add(delivered)
    manager.folder = delivered


def test_an_unchanged_folder_needs_no_new_baseline(store):
    output = follow_up(in_meeting(store))
    assert output.started(ReadFolder) and not output.started(RunBaseline)


def test_a_run_of_a_project_keeps_its_start(store):
    manager = under_test(store, project="app")
    edit(manager, {"mine.py": "1"})
    assert not follow_up(manager).started(ReadFolder)
    assert manager.run.test_inputs.start == manager.start


def test_unapplied_work_moves_onto_the_folder_and_its_tests_stay_blind(store):
    manager = in_meeting(store)
    expected = manager.tree({"mine.py": "1"}, manager.branch("b1").tree)
    edit(manager, {"mine.py": "1"})
    assert follow_up(manager).started(RunBaseline)["baseline"].inputs.start == manager.folder
    follow_up(manager)  # The best branch is still known, though its files have moved on.
    pm = manager.finish_baseline().sent(Assign)["pm/r"]
    assert pm.tree == manager.folder and "mine.py" in pm.values["news"]
    assert manager.run.settings.start == manager.folder  # What git compares the work to.
    assert pm.values["kind"] == "The kind is change." and blind_files(manager) == [BLIND]
    manager.write_spec()
    assert manager.round("v3").tree == expected and manager.branch("v3").parent == "b1"
    assert "mine.py" in manager.round("v3").assignment.values["news"]


def test_applied_work_is_the_start_as_the_person_has_edited_it(store):
    manager = in_meeting(store)
    accept_and_apply(manager)
    edit(manager, {BLIND: "assert double(3) == 6\n"})
    follow_up(manager)
    pm = manager.finish_baseline().sent(Assign)["pm/r"]
    assert "refactor if" in pm.values["kind"] and blind_files(manager) == []
    assert manager.branch().tree == manager.folder
    assert manager.run.accepted.start == manager.run.folder.without_work == manager.start


def test_work_that_is_stashed_after_a_follow_up_is_carried_over_again(store):
    manager = in_meeting(store)
    accept_and_apply(manager)
    applied = manager.folder
    follow_up(manager)
    manager.folder = manager.start
    follow_up(manager)
    assert manager.run.test_inputs.start == manager.start and manager.branch().tree == applied


def test_a_strict_tester_keeps_its_applied_tests_and_learns_no_name_of_a_file(store):
    manager = in_meeting(store)
    accept_and_apply(manager)
    edit(manager, {"mine.py": "1"})
    follow_up(manager, {"tester": replace(team()["tester"], reads=("spec", "tests"))})
    assert blind_files(manager) == [BLIND]
    assert "applied" in manager.run.tester.news and "mine.py" not in manager.run.tester.news


def test_a_conflict_pauses_the_run_until_the_person_has_heard_of_it(store):
    manager = in_meeting(store)
    manager.folder = trees.EMPTY
    follow_up(manager)
    assert "calc.py conflict with b1's work" in manager.run.controls.error
    assert manager.run.test_inputs.start == manager.start
    assert manager.receive(Unpause()).started(RunBaseline)
    assert manager.branch("b1").tree == trees.EMPTY
    assert "calc.py conflicted" in manager.branch("b1").coder.news


def test_a_failed_or_halted_reading_starts_again(store):
    manager = in_meeting(store)
    manager.folder = None
    follow_up(manager)
    output = follow_up(manager)
    assert "folder" in [cancel.slot for cancel in output.of(Cancel)] and output.started(ReadFolder)
    manager.receive(Failed("error", "It is gone."), slot="folder")
    assert manager.run.controls.error == "It is gone."
    assert manager.receive(Unpause()).started(ReadFolder)


def test_old_snapshots_never_bring_the_old_files_back(store):
    manager = in_meeting(store)
    old = manager.branch("b1")
    edit(manager, {"mine.py": "1"})
    follow_up(manager)
    manager.finish_baseline()
    manager.start = manager.folder
    manager.write_spec()
    manager.write_tests()
    manager.hand_in("v2", ok=False)
    manager.hand_in("v2", ok=True)
    manager.open_meeting()
    meeting = manager.state
    assert manager.decide("accept", target="v2").started(Merge)["merge"].replace
    manager.state = meeting
    manager.decide("fork", prompt="Again.", ref=old.snapshot)
    assert manager.round("f1").tree == manager.tree({"mine.py": "1"}, old.tree)
