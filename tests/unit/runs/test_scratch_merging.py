"""What a tool changed in a scratch copy is merged with the edits that were made meanwhile."""

from folkmoot.actors.runs.outcome.scratch import SCRATCH, ScratchTrees
from folkmoot.actors.user_files.scratch import Copy, merge_into_copy
from folkmoot.storage.content import trees


def tree_of(store, **files):
    entries = {name.encode(): trees.put_bytes(store, text.encode()) for name, text in files.items()}
    return trees.update(store, "", entries)


def kept(store):
    with store.read() as txn:
        return SCRATCH.get(txn, "m|main")


def test_edits_to_other_files_are_both_kept_and_a_conflict_keeps_the_first(store):
    start = tree_of(store, a="1\n", b="1\n")
    copy = Copy(run="r", meeting="m", branch="main", trees=ScratchTrees(start, start))
    assert merge_into_copy(store, copy, tree_of(store, a="saved\n", b="1\n")) == []
    assert merge_into_copy(store, copy, tree_of(store, a="1\n", b="built\n")) == []
    both = tree_of(store, a="saved\n", b="built\n")
    assert kept(store) == both

    assert merge_into_copy(store, copy, tree_of(store, a="late\n", b="1\n", c="new\n")) == [b"a"]
    assert kept(store) == both
