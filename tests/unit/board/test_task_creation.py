"""Filing, changing, moving and archiving tasks."""

import pytest
from board_driver import OWNER, RefusedError
from folkmoot.actors.board import messages as m
from folkmoot.actors.board.tasks.definition import TaskDefinition
from folkmoot.actors.kernel.instructions import Announce, Send


def test_a_filed_task_is_numbered_pending_counted_and_announced(board):
    definition = TaskDefinition(description="Count the cats.", tags=["A", " a ", ""])
    assert board.send(m.FileTask(definition=definition)) == m.Committed("t1")
    task = board.task("t1")
    assert (task.status, task.meta.filed_by, task.definition.tags) == ("pending", OWNER, ["a"])
    assert task.definition.title.startswith("Count the cats")
    assert board.project("general").counts == {"pending": 1}
    assert [event.type for event in board.issued(Announce)] == ["task.filed"]


@pytest.mark.parametrize(
    ("id", "fields", "why"),
    [
        ("first", {}, "is taken"),
        ("t7", {}, "is taken"),
        ("no spaces", {}, "cannot be a task's id"),
        ("a", {"title": ""}, "needs a title"),
        ("a", {"depends_on": ["nothing"]}, "no task 'nothing'"),
        ("a", {"assignee": "nobody"}, "nobody called"),
        ("a", {"type": "code"}, "needs a project"),
        ("a", {"type": "goal", "parent": "first"}, "A goal has no parent"),
        ("a", {"parent": "first", "depends_on": ["first"]}, "cycle"),
    ],
)
def test_a_refused_task_writes_nothing(board, id, fields, why):
    board.file("first")
    with pytest.raises(RefusedError, match=why):
        board.file(id, **fields)
    assert board.instructions == board.issued(Send)


def test_an_agent_files_only_subtasks_of_its_task_and_no_less_risky_or_more_urgent(board):
    board.attach("bot")
    board.file("parent")
    with pytest.raises(RefusedError, match="Only an owner files a task"):
        board.file("child", "bot", parent="parent")
    board.start("parent", "bot")
    with pytest.raises(RefusedError, match="commands to verify"):
        board.file("child", "bot", parent="parent", verify=["true"])
    board.file("child", "bot", parent="parent", risk="low", priority="critical")
    child = board.task("child")
    assert (child.definition.risk, child.definition.priority) == ("standard", "normal")
    assert child.scope == board.task("parent").scope


def test_an_agent_cannot_change_what_a_person_has_set(board):
    board.attach("bot")
    board.file("parent")
    board.start("parent", "bot")
    board.file("child", "bot", parent="parent")
    board.change("child", "bot", description="Mine.")
    board.change("child", description="Yours.")
    with pytest.raises(RefusedError, match="Only a person changes the description"):
        board.change("child", "bot", description="Mine again.")


def test_a_change_from_an_old_version_is_refused(board):
    board.file("a")
    board.change("a", priority="high")
    with pytest.raises(RefusedError, match="has changed since version 1"):
        board.send(m.ChangeTask(task="a", version=1, changes={"priority": "low"}))


def test_a_new_dependency_reaches_the_subtasks_and_may_not_close_a_cycle(board):
    board.file("first")
    board.file("parent")
    board.file("child", parent="parent")
    board.change("parent", depends_on=["first"])
    assert board.task("child").definition.depends_on == ["first"]
    assert board.status("child") == "blocked"
    with pytest.raises(RefusedError, match="first → child → first"):
        board.change("first", depends_on=["child"])


def test_a_task_moves_to_another_project_with_its_subtasks(board):
    board.send(m.PutProject(id="app", changes={"path": "/app"}, new=True))
    board.file("parent")
    board.file("child", parent="parent")
    with pytest.raises(RefusedError, match="only with its parent"):
        board.send(m.MoveTask(task="child", to="app"))
    board.send(m.MoveTask(task="parent", to="app"))
    assert board.task("child").project == "app"
    assert board.project("app").counts == {"pending": 2}
    assert board.project("general").counts == {"pending": 0}


def test_only_a_closed_task_is_archived(board):
    board.file("a")
    with pytest.raises(RefusedError, match="done or cancelled"):
        board.send(m.ArchiveTask(task="a"))
    board.complete("a")
    assert board.send(m.ArchiveDone(project="general")).number == 1
    assert board.task("a").meta.archived


def test_a_schedule_files_no_task_while_its_last_is_open(board):
    board.serve()
    board.send(m.PutSchedule(id="daily", cron="0 9 * * *", terms=TaskDefinition(title="Sweep")))
    board.fire("cron/daily")
    board.fire("cron/daily")
    assert board.task("t1").definition.title == "Sweep"
    assert not board.task("t2")
    board.complete("t1")
    board.fire("cron/daily")
    assert board.task("t2")
