"""Who is sent a task's messages, and what their marks say. The workers' reports are scripted."""

import pytest
from board_driver import OWNER
from folkmoot.actors.agents.control_tools.board_tools import Finish
from folkmoot.actors.agents.messages import Assign
from folkmoot.actors.board import messages as m
from folkmoot.actors.board.hearing.posting import MAX_MESSAGES
from folkmoot.actors.board.mail_records import MAILS
from folkmoot.actors.board.tasks.definition import Pipeline, Stage
from folkmoot.actors.board.tasks.entries import Comment
from folkmoot.actors.kernel.instructions import Send

FINISH = Finish(summary="Done.", confidence=1)


def say(board, text, task="a", by=OWNER):
    """Comment, and return the state and the note of each mark."""
    board.send(m.AddComment(task=task, text=text), by)
    return marks(board, task)


def marks(board, task="a"):
    return [(each.state, each.note) for each in board.entries(task, Comment)[-1].read_marks]


def sent(board, kind):
    return [send.body for send in board.issued(Send) if isinstance(send.body, kind)]


@pytest.fixture
def at_work(board):
    board.configure("researcher", "writer")
    board.serve()
    board.file("a", type="research", risk="low")
    board.launch("a")
    return board


def test_a_message_that_crosses_a_report_puts_the_worker_back_to_work(at_work):
    board = at_work
    say(board, "Count the owls too.")
    board.report("a", FINISH, reads=False)
    assert board.status("a") == "working" and board.recipients(Assign)
    board.report("a", FINISH)
    board.pass_checks("a")
    assert board.status("a") == "done" and marks(board) == [("read", "Read by researcher.")]


def test_work_of_low_risk_waits_for_a_person_whose_message_came_after_it(at_work):
    board = at_work
    board.report("a", FINISH)
    assert say(board, "@researcher Count the owls too.") == [
        ("unread", "researcher reads it only if the work is sent back.")
    ]
    board.pass_checks("a")
    assert (board.status("a"), board.task("a").gate.step) == ("review", "person")
    board.move("a", "done")
    assert marks(board) == [("unheard", "Task a is done, so no agent reads this.")]


def test_a_name_that_nobody_has_is_reported_but_not_in_code(at_work):
    ((state, note),) = say(at_work, "@reseacher Hello.")
    assert state == "unheard" and "nobody called reseacher" in note
    assert at_work.read_steers("a") == []
    say(at_work, "Use `@property`.")
    assert at_work.read_steers("a") == [f"{OWNER} writes: Use `@property`."]
    say(at_work, "Use @cache too.")
    assert at_work.read_steers("a") == [f"{OWNER} writes: Use @cache too."]


def test_a_stages_agent_gets_its_mention_when_its_stage_comes(board):
    board.configure("researcher", "writer")
    board.serve()
    board.file("a", pipeline=Pipeline((Stage("find", "research"), Stage("write", "docs"))))
    assert say(board, "@writer No jargon.") == [
        ("unread", "writer reads it if it gets a stage of this task.")
    ]
    assert board.read_steers("a") == []
    board.report("a", FINISH)
    assert board.read_steers("a") == [f"{OWNER} writes: @writer No jargon."]


def test_an_attached_agent_gets_each_message_once_and_its_successor_too(board):
    board.attach("ann")
    board.attach("bob")
    board.serve()
    board.file("a", assignee="ann", risk="low")
    board.start("a", "ann")
    assert say(board, "First.") == [("unread", "It is in the inbox of ann.")]
    (mention,) = sent(board, m.Mentioned)
    board.acknowledge("ann", *mention.receipts)
    assert marks(board) == [("read", "Read by ann.")]
    board.move("a", "paused")
    board.move("a", "working", reason="Second.")
    assert [each.text for each in sent(board, m.Assigned)] == [
        f"a\n{OWNER} resumed the task: Second."
    ]
    board.move("a", "escalated")
    board.change("a", assignee="bob")
    board.move("a", "pending")
    (assigned,) = sent(board, m.Assigned)
    assert assigned.text == f"a\n{OWNER} writes: First.\n{OWNER} resumed the task: Second."
    board.hand_in("a", "bob")  # It acknowledges its assignment only afterwards.
    board.pass_checks("a")
    assert board.status("a") == "done"


def test_an_attached_agent_that_hands_in_past_a_message_does_not_finish_the_task(board):
    board.attach("ann")
    board.serve()
    board.file("a", assignee="ann", risk="low")
    board.start("a", "ann")
    board.change("a", description="Something else.")
    assert "Something else." in sent(board, m.Mentioned)[0].text
    board.hand_in("a", "ann")
    board.pass_checks("a")
    assert board.task("a").gate.step == "person"


def test_only_people_write_to_a_runs_agents(board):
    board.attach("ann")
    board.send(m.PutProject(id="p", changes={"path": "/p"}, new=True))
    board.file("a", project="p", type="code")
    assert say(board, "@tester The code is `x = 1`.", by="ann")[0][0] == "unheard"
    assert say(board, "@tester Test zero.")[0][0] == "unread"
    assert [message.to for message in board.task("a").work.messages] == ["tester"]


def test_a_notice_to_a_worker_that_is_not_at_work_says_so(at_work):
    at_work.send(m.SendMail(to="writer", text="Hello.", kind="notice"))
    assert at_work.read(MAILS, "m1").read_mark.state == "unheard"


def test_an_agents_message_that_gives_way_to_a_persons_is_marked_unheard(at_work):
    at_work.attach("ann")
    assert say(at_work, "@researcher Hello.", by="ann")[0][0] == "unread"
    for number in range(MAX_MESSAGES):
        at_work.send(m.AddComment(task="a", text=f"Word {number}."))
    assert at_work.entries("a", Comment)[0].read_marks[0].state == "unheard"


def test_past_the_limit_a_message_is_not_passed_on_until_some_are_read(at_work):
    for number in range(MAX_MESSAGES):
        at_work.send(m.AddComment(task="a", text=f"Word {number}."))
    assert say(at_work, "One more.")[0][0] == "unheard"
    assert len(at_work.read_steers("a")) == MAX_MESSAGES
    assert say(at_work, "One more.")[0][0] == "unread"


@pytest.mark.parametrize(
    ("title", "description", "changes", "expected"),
    [
        ("", "Old.\nMore.", {}, "New."),
        ("", "Old.\nMore.", {"title": "Old."}, "New."),
        ("", "# " + "long " * 30, {}, "New."),
        ("long " * 30, "long " * 30, {}, "New."),
        ("Old. More.", "Old.\nMore.", {}, "New."),
        ("Mine", "Old.", {}, "Mine"),
        ("", "Old.", {"title": "Mine"}, "Mine"),
    ],
)
def test_a_title_that_was_the_first_line_follows_it(board, title, description, changes, expected):
    board.file("a", title=title, description=description)
    board.change("a", description="New.\nMore.", **changes)
    assert board.task("a").definition.title == expected
