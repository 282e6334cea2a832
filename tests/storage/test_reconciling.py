"""What is delivered depends on what the folder holds, whatever was delivered before."""

import pytest
from folkmoot.storage.delivering import delivery, reconciling
from folkmoot.storage.files.scan import scan
from support.files import picture, write
from test_store import tree_of


def text(**changed):
    """Nine lines. `l2="x"` replaces the second."""
    return "".join(changed.get(f"l{n}", f"This is line {n}") + "\n" for n in range(1, 10))


NEW = "def new():\n    return 1\n\n\ndef newer():\n    return 2\n"
START = {"a": text()}
FIRST = {"a": text(l1="first"), "new": NEW}
SECOND = {"a": text(l1="first", l9="second"), "new": NEW}
MARKED = text(l1="<<<<<<< yours\nmine\n=======\nfirst\n>>>>>>> folkmoot")


@pytest.fixture
def deliver(store, repo):
    """The folder's files after the last of `versions` is delivered, or the paths in conflict."""

    def do(folder, *versions):
        *earlier, work = (tree_of(store, files) for files in versions)
        due = reconciling.due(store, repo, earlier, work, scan(store, write(repo, folder)).tree)
        plan = delivery.plan(store, repo, due.changes)
        if conflicts := [*due.conflicts, *plan.conflicts]:
            return sorted(path.decode() for path in conflicts)
        delivery.carry_out(store, repo, plan.steps, lambda txn: None)
        return {
            name: data.decode() for name, (kind, data) in picture(repo).items() if kind != "dir"
        }

    return do


def crlf(files):
    return {name: content.replace("\n", "\r\n") for name, content in files.items()}


@pytest.mark.parametrize(
    ("folder", "versions", "expected"),
    [
        (crlf(START), (START, FIRST), crlf(FIRST) | {"new": NEW}),
        (START, (crlf(START), crlf(FIRST)), FIRST | crlf({"new": NEW})),
        (crlf(FIRST), (START, FIRST, FIRST), crlf(FIRST)),
        (crlf(FIRST), (START, FIRST, SECOND), crlf(SECOND)),
        (crlf(FIRST), (FIRST, START), crlf(START)),
        (
            crlf({"a": text(l5="mine")}),
            (START, {"a": text(l1="first")}),
            crlf({"a": text(l1="first", l5="mine")}),
        ),
        (crlf({"a": text(l1="mine")}), (START, FIRST), ["a"]),
    ],
)
def test_line_endings_that_a_checkout_changed_are_no_conflict(deliver, folder, versions, expected):
    assert deliver(folder, *versions) == expected


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        (START, FIRST),
        (START | {"new": NEW}, FIRST),
        ({"a": text(l5="mine")}, FIRST | {"a": text(l1="first", l5="mine")}),
        (FIRST, FIRST),
        (FIRST | {"new": NEW + "mine\n"}, None),
        (FIRST | {"a": text(l1="first", l2="mine")}, None),
        ({"a": text(l1="another branch's")}, ["a"]),
        (FIRST | {"a": MARKED}, ["a"]),
        (FIRST | {"new": "Something else\n"}, ["new"]),
        ({"new": NEW}, ["a"]),
    ],
)
def test_the_same_work_again(deliver, folder, expected):
    assert deliver(folder, START, FIRST, FIRST) == (expected or folder)


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        (START, SECOND),
        (FIRST, SECOND),
        ({"a": text(l5="mine")}, SECOND | {"a": text(l1="first", l5="mine", l9="second")}),
        (
            {"a": text(l1="reworded"), "new": "Rewritten\n"},
            {"a": text(l1="reworded", l9="second"), "new": "Rewritten\n"},
        ),
        (FIRST | {"a": MARKED}, ["a"]),
    ],
)
def test_work_that_goes_on_from_an_earlier_delivery(deliver, folder, expected):
    assert deliver(folder, START, FIRST, SECOND) == expected


@pytest.mark.parametrize("had", [{}, {"l1": "first"}])
def test_later_work_takes_back_what_the_earlier_added(deliver, had):
    folder = {"a": text(l5="mine", **had), "new": NEW}
    later = {"a": text(l9="second")}
    assert deliver(folder, START, FIRST, later) == {"a": text(l5="mine", l9="second")}


@pytest.mark.parametrize(
    ("folder", "versions", "expected"),
    [
        ({"d/b": text(l5="mine")}, [FIRST], {"d/b": text(l1="first", l5="mine"), "new": NEW}),
        ({"b": FIRST["a"], "c": NEW}, [FIRST, SECOND], {"b": SECOND["a"], "c": NEW}),
        ({"b": text(l1="mine")}, [FIRST], ["b"]),
        ({"b": "Nothing like it\n" * 9}, [FIRST], ["a"]),
        ({"b": text()}, [{}], ["a"]),
    ],
)
def test_a_renamed_file_is_followed(deliver, folder, versions, expected):
    assert deliver(folder, START, *versions) == expected


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ({"e/a": text(), "e/b": NEW}, {"e/a": text(), "e/b": NEW, "e/sub/c": "x"}),
        ({"e/a": text(), "f/b": NEW}, ["d/sub/c"]),
        ({"e/a": text(), "d/b": NEW}, {"e/a": text(), "d/b": NEW, "d/sub/c": "x"}),
    ],
)
def test_a_new_file_follows_its_folder(deliver, folder, expected):
    start = {"d/a": text(), "d/b": NEW}
    assert deliver(folder, start, start | {"d/sub/c": "x"}) == expected
