"""The size of a change, as a report gives it."""

from folkmoot.storage.content import trees
from folkmoot.storage.content.trees import Change
from folkmoot.storage.files import git


def test_a_renamed_file_counts_only_the_lines_that_differ(store):
    text = b"".join(b"line %d\n" % number for number in range(50))
    old = trees.put_bytes(store, text)
    new = trees.put_bytes(store, text + b"one more\n")
    changes = [Change(b"tests/test_a.py", old, None), Change(b"test/test_a.py", None, new)]
    assert git.line_counts(store, changes) == (1, 0)
