import os
import random

import pytest
from folkmoot.storage.content import trees
from folkmoot.storage.delivering import delivery
from folkmoot.storage.errors import Error
from folkmoot.storage.files.checkout import checkout
from folkmoot.storage.files.scan import scan
from support.files import picture, write
from test_store import random_tree, tree_of


def planned(store, repo, old, new):
    return delivery.plan(store, repo, trees.diff(store, old, new))


def nothing(txn):
    pass


@pytest.mark.parametrize("seed", range(40))
def test_any_change_is_delivered_exactly_and_can_be_taken_back(store, repo, seed):
    dice = random.Random(seed)
    old, new = random_tree(store, dice), random_tree(store, dice)
    checkout(store, old, repo)
    plan = planned(store, repo, old, new)
    delivery.carry_out(store, repo, plan.steps, nothing)
    assert (plan.conflicts, scan(store, repo).tree) == ([], new)
    back = delivery.plan(store, repo, [trees.Change(s.path, s.new, s.old) for s in plan.steps])
    delivery.carry_out(store, repo, back.steps, nothing)
    assert scan(store, repo).tree == old


@pytest.mark.parametrize("seed", range(40))
def test_a_crash_at_any_step_is_rolled_back(store, repo, monkeypatch, seed):
    dice = random.Random(seed)
    old, new = random_tree(store, dice), random_tree(store, dice)
    checkout(store, old, repo)
    steps, make = planned(store, repo, old, new).steps, delivery._make
    left = iter(range(dice.randint(0, len(steps)), -1, -1))

    def crash(*_):
        raise KeyboardInterrupt  # Like a kill, it runs none of the clean-up.

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(delivery, "_make", lambda *a: make(*a) if next(left) else crash())
        delivery.carry_out(store, repo, steps, crash)
    delivery.recover(store)
    assert scan(store, repo).tree == old


def test_a_file_that_changes_after_the_plan_puts_everything_back(store, repo):
    old, new = tree_of(store, {"a": "1", "b": "1"}), tree_of(store, {"a": "2", "b": "2"})
    checkout(store, old, repo)
    steps = planned(store, repo, old, new).steps
    write(repo, {"b": "mine"})
    with pytest.raises(Error, match="b changed"):
        delivery.carry_out(store, repo, steps, nothing)
    assert picture(repo) == {"a": ("file", b"1"), "b": ("file", b"mine")}


def test_nothing_is_written_through_a_link_or_over_a_pipe(store, repo, tmp_path):
    outside = write(tmp_path / "outside", {"f": "1"})
    (repo / "dir").symlink_to(outside)
    (repo / "file").symlink_to(outside / "f")
    os.mkfifo(repo / "pipe")
    old = tree_of(store, {"dir/f": "1", "file": "1"})
    new = tree_of(store, {"dir/f": "2", "dir/new": "2", "file": "2", "pipe": "2"})
    assert planned(store, repo, old, new) == ([], [b"dir/f", b"dir/new", b"file", b"pipe"])


def test_a_removed_folder_stays_while_it_holds_the_users_file(store, repo):
    old = tree_of(store, {"d/f": "1"})
    write(repo, {"d/f": "1", "d/mine": "2"})
    delivery.carry_out(store, repo, planned(store, repo, old, trees.EMPTY).steps, nothing)
    assert set(picture(repo)) == {"d", "d/mine"}


def test_a_missing_object_is_an_error_at_the_plan(store, repo):
    new = trees.put_listing(store, {b"f": trees.Entry("file", "0" * 32, 1)})
    with pytest.raises(Error, match="missing"):
        planned(store, repo, trees.EMPTY, new)
