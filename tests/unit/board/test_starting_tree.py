"""The tree that a task's work starts from, and the one that its checks run on."""

import pytest
from folkmoot.actors.board.dispatching import starting_tree
from folkmoot.actors.board.messages import Launch
from folkmoot.actors.board.records import MainLine
from folkmoot.actors.board.reviews.records import ReviewProtocol
from folkmoot.actors.settings import run
from folkmoot.storage.content import trees


@pytest.fixture
def tree(store):
    def put(**files):
        entries = {n.encode(): trees.put_bytes(store, text.encode()) for n, text in files.items()}
        return trees.update(store, trees.EMPTY, entries)

    return put


def start(store, accepted=None, own=None, early_work=()):
    line = MainLine(accepted, accepted, epoch=1) if accepted else None
    request = Launch(
        task="b",
        project="app",
        line=line,
        tree=own,
        early_work=list(early_work),
        for_run=False,
        has_own_model=False,
        requirement="",
    )
    settings = run.RunSettings(repo="/workspace", tests=run.Tests(runner="pytest"))
    return starting_tree.for_work(store, settings, request, line)


def test_a_project_with_no_directory_starts_from_nothing(store):
    assert start(store) == (trees.EMPTY, "")


def test_a_task_starts_from_the_accepted_changes_unless_it_has_files_of_its_own(store, tree):
    assert start(store, tree(a="1")).tree == tree(a="1")
    assert start(store, tree(a="1"), own=tree(a="2")).tree == tree(a="2")


def test_an_early_start_adds_the_dependencys_work(store, tree):
    early_work = [("a", tree(a="1"), tree(a="1", new="x"))]
    assert start(store, tree(a="2"), early_work=early_work) == (tree(a="2", new="x"), "")


def test_a_conflict_in_the_early_work_is_reported_even_for_a_task_with_files(store, tree):
    early_work = [("a", tree(notes="1\n"), tree(notes="3\n"))]
    result = start(store, tree(notes="2\n"), own=tree(b="1"), early_work=early_work)
    assert result.conflicts == "notes"


def test_checks_need_the_repository_for_a_command_or_for_sources_that_the_task_lacks(board, tree):
    board.file("command", verify=["make"])
    board.file("plain")
    cites = ReviewProtocol(sources=True)
    assert starting_tree.checks_need_repository(board.task("command"), ReviewProtocol())
    task = board.task("plain")
    assert not starting_tree.checks_need_repository(task, ReviewProtocol())
    assert starting_tree.checks_need_repository(task, cites)
    starting_tree.put_on_line(task, MainLine(tree(a="1"), tree(a="2"), epoch=1))
    assert not starting_tree.checks_need_repository(task, cites)
