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
    assert "'total = 1'" in tool("edit_file", path="f", old="total = 2", new="").output
    assert "lines 2 and 3" in tool("edit_file", path="f", old="same", new="").output
    assert (repo / "f").read_text() == "total = 1\nsame\nsame\n"


def test_a_long_file_is_read_in_pieces_that_add_up(tool, repo):
    lines = [f"line {n}\n" for n in range(9000)]
    write(repo, {"f": "".join(lines)})
    text, more = "", "1]"
    while more:
        piece = tool("read_file", path="f", line=int(more.strip(".]"))).output
        piece, _, more = piece.partition("\n[Cut. It has 9000 lines; go on with line=")
        text += piece
    assert text == "".join(lines)


def test_listing_and_searching_see_what_is_not_ignored(tool, repo):
    write(
        repo, {".gitignore": "x/", "x/a.py": "needle", "s/a.py": "\nneedle\r\n", "b.md": "needle"}
    )
    assert tool("list_files").output.split() == [".gitignore", "b.md", "s/a.py"]
    assert tool("search_files", pattern="^ne+dle$", glob="*.py").output == "s/a.py:2: needle"
    assert "not valid" in tool("search_files", pattern="(").output


def test_what_is_no_file_is_refused_and_does_not_block(tool, repo):
    os.mkfifo(repo / "pipe")
    (repo / "loop").symlink_to("loop")
    for path in ("pipe", "loop", ".", "", "a\0b", "missing", "x" * 5000):
        assert not tool("read_file", path=path).ok
    assert not tool("write_file", path=".git/hooks/pre-commit", content="").ok
