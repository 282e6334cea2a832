import json
import os

import pytest
from support.bench import use_tool
from support.files import picture, write


@pytest.fixture
def tool(store, repo):
    return lambda name, **args: use_tool(store, repo, name, json.dumps(args))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\r\nold\r\nline\r\nz\r\n", b"a\r\nnew\r\ntext\r\nmore\r\nz\r\n"),
        (b"\xef\xbb\xbfold\nline\n", b"\xef\xbb\xbfnew\ntext\nmore\n"),
        (b"\t\xe9\xff\n\told\nline", b"\t\xe9\xff\n\tnew\ntext\nmore"),
        (b"a\r\nb\r\nc\r\nold\nline\nz\r\n", b"a\r\nb\r\nc\r\nnew\ntext\nmore\nz\r\n"),
    ],
)
def test_an_edit_changes_no_byte_outside_the_match(tool, repo, before, after):
    write(repo, {"f": before})
    assert tool("edit_file", path="f", old="old\nline", new="new\ntext\nmore").ok
    assert (repo / "f").read_bytes() == after


def test_an_edit_keeps_the_mode_and_the_link(tool, repo):
    write(repo, {"bin/run": "old"})
    (repo / "bin/run").chmod(0o750)
    (repo / "link").symlink_to("bin/run")
    assert tool("edit_file", path="link", old="old", new="new").ok
    assert (repo / "link").is_symlink() and (repo / "bin/run").read_text() == "new"
    assert (repo / "bin/run").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("path", ["../out/f", "a/../../out/f", "ABSOLUTE", "file", "dir/f", "up/f"])
def test_a_path_that_leaves_the_workspace_is_refused(tool, repo, tmp_path, path):
    outside = write(tmp_path / "out", {"f": "secret"})
    (repo / "a").mkdir()
    for name, target in {"file": outside / "f", "dir": outside, "up": "../out"}.items():
        (repo / name).symlink_to(target)
    path = path.replace("ABSOLUTE", str(outside / "f"))
    for name, args in {
        "read_file": {},
        "write_file": {"content": "x"},
        "edit_file": {"old": "secret", "new": "x"},
    }.items():
        result = tool(name, path=path, **args)
        assert not result.ok and "leaves the workspace" in result.output
    assert "secret" not in tool("search_files", pattern="secret", path=path).output
    assert picture(outside) == {"f": ("file", b"secret")}


def test_an_edit_that_matches_nowhere_or_twice_is_refused_with_a_hint(tool, repo):
    write(repo, {"f": "total = 1\nsame\nsame\n"})
    assert "1\ttotal = 1" in tool("edit_file", path="f", old="total = 2", new="").output
    assert "lines 2 and 3" in tool("edit_file", path="f", old="same", new="").output
    assert (repo / "f").read_text() == "total = 1\nsame\nsame\n"


def test_a_long_file_is_read_in_pieces_that_add_up(tool, repo):
    lines = [f"line {n}\n" for n in range(30_000)]
    write(repo, {"f": "".join(lines)})
    text, more = "", "1]"
    while more:
        piece = tool("read_file", path="f", line=int(more.strip(".]")), plain=True).output
        piece, _, more = piece.partition("\n[Cut. It has 30000 lines; go on with line=")
        text += piece
    assert text == "".join(lines)


def test_listing_and_searching_see_what_is_not_ignored(tool, repo):
    write(
        repo, {".gitignore": "x/", "x/a.py": "needle", "s/a.py": "\nneedle\r\n", "b.md": "needle"}
    )
    assert tool("list_files").output.split() == [".gitignore", "b.md", "s/a.py"]
    assert tool("search_files", pattern="^ne+dle$", glob="*.py").output == "s/a.py\n1-\n2:needle"
    assert "not valid" in tool("search_files", pattern="(").output


def test_what_is_no_file_is_refused_and_does_not_block(tool, repo):
    os.mkfifo(repo / "pipe")
    (repo / "loop").symlink_to("loop")
    for path in ("pipe", "loop", ".", "", "a\0b", "missing", "x" * 5000):
        assert not tool("read_file", path=path).ok
    assert not tool("write_file", path=".git/hooks/pre-commit", content="").ok


def test_a_read_is_numbered_and_gives_the_length(tool, repo):
    write(repo, {"f": "a\r\n\tb\r\nc", "empty": "", "wide": "x" * 200_000 + "\ny\n"})
    assert tool("read_file", path="f").output == "1\ta\n2\t\tb\n3\tc\n[f has 3 lines.]"
    assert tool("read_file", path="f", line=2, end=2).output == "2\t\tb\n[f has 3 lines.]"
    assert tool("read_file", path="f", line=3, end=99).output == "3\tc\n[f has 3 lines.]"
    assert tool("read_file", path="empty").output == "[empty has 0 lines.]"
    assert "only 3 lines" in tool("read_file", path="f", line=4).output
    assert "before `line`" in tool("read_file", path="f", line=3, end=2).output
    wide = tool("read_file", path="wide").output
    assert wide.endswith("x\n[Cut within line 1. It has 2 lines; go on with line=2.]")


def test_a_search_drops_its_context_before_any_match(tool, repo):
    write(repo, {"f": "a\nhit\nb\nhit\nc\nd\ne\nf\nhit\n"})
    shown = tool("search_files", pattern="hit", context=1).output
    assert shown.split("\n") == ["f", "1-a", "2:hit", "3-b", "4:hit", "5-c", "--", "8-f", "9:hit"]
    write(repo, {"f": ("hit\n" + "filler filler\n" * 5) * 500, "g": "hit"})
    shown = tool("search_files", pattern="hit").output
    assert shown.count(":hit") == 501 and "filler" not in shown
    assert "more in 2 files: f, g" in tool("search_files", pattern=".").output
    assert "Give a `pattern`" in tool("search_files").output


def test_a_symbol_is_shown_with_its_body(tool, repo):
    code = "class A:\n    def go(self):\n        return 1\n\n\ndef go():\n    A().go(fast)\n"
    write(repo, {"a_test.go": "package a\nfunc go2() {}\n", "m/a.py": code})
    method = "m/a.py:2-3 A.go\n2\t    def go(self):\n3\t        return 1"
    assert tool("search_files", symbol="A.go").output == method
    assert tool("search_files", symbol="m.a.A.go").output == method
    both = tool("search_files", symbol="go, go2").output
    assert method in both and "m/a.py:6-7 go\n" in both and "a_test.go:2 go2\n" in both
    undefined = tool("search_files", symbol="fast", context=0).output
    assert undefined == "No definition of fast. As text:\nm/a.py\n7:    A().go(fast)"


def test_a_long_definition_gets_the_room_that_short_ones_leave(tool, repo):
    short = "".join(f"def short{n}(): ...\n" for n in range(9))
    write(repo, {"a.py": "def long():\n" + "    step = 1\n" * 600 + "    return 7\n" + short})
    names = " ".join(f"short{n}" for n in range(9))
    output = tool("search_files", symbol=f"long {names}").output
    assert output.index("return 7") < output.index("short0") and "[Cut" not in output


def test_a_class_that_is_too_long_gives_its_start_and_its_members(tool, repo):
    body = "        x = 1\n" * 3000
    write(repo, {"a.py": f"class A:\n    def one(self):\n{body}    def two(self): ...\n"})
    shown = tool("search_files", symbol="A").output
    assert shown.startswith("a.py:1-3003 A\n1\tclass A:")
    assert shown.endswith("Its members: one 2-3002, two 3003]")


def test_a_change_reports_the_syntax_error_that_it_brings_in(tool, repo):
    assert tool("write_file", path="a.py", content="x = 1\ny = 2\n").output == "Wrote a.py."
    broken = tool("edit_file", path="a.py", old="2", new="(2")
    assert broken.ok and (repo / "a.py").read_text() == "x = 1\ny = (2\n"
    assert "a syntax error on line 2" in broken.output and broken.output.endswith("2\ty = (2")
    assert tool("edit_file", path="a.py", old="x = 1", new="\nx = 3").output == "Edited a.py."
    assert "syntax error on line 1" in tool("write_file", path="a.json", content="{").output


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("2\t    if ready:\n3\t        start(now)", "Leave the line numbers out"),
        ("if ready:\n  start(now)", "only in white space:\n2\t    if ready:\n3\t        start("),
        ("    if ready:\n        start(later)", "differs on line 3:\n2\t    if ready:\n3\t"),
        ("zzzzzzzzzzzz", "Nothing there is like it"),
        ("\n\n\n", "is nowhere"),
    ],
)
def test_an_edit_that_matches_nowhere_says_why(tool, repo, old, said):
    write(repo, {"f": "def main():\n    if ready:\n        start(now)\n    stop()\n"})
    result = tool("edit_file", path="f", old=old, new="x")
    assert not result.ok and said in result.output
