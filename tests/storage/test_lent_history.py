"""The git repository that a test run finds."""

import shutil
from pathlib import Path

import pytest
from folkmoot.storage.content import trees
from folkmoot.storage.test_repository import enclosing, history, surroundings
from support.files import commit, git, picture, write


@pytest.fixture
def origin(tmp_path):
    folder = tmp_path / "a: folder"
    for number in range(3):
        files = {
            "pkg/a.py": f"A = {number}\n",
            "pkg/gone.py": "",
            "lib [1]/b.py": "B",
            "README": "",
        }
        commit(write(folder, files))
    return folder


@pytest.mark.parametrize(
    ("layout", "commits"), [("plain", 3), ("sub-folder", 3), ("shallow", 2), ("worktree", 3)]
)
def test_it_has_the_history_and_the_files_under_test(store, tmp_path, origin, layout, commits):
    repo = {"plain": origin, "sub-folder": origin / "pkg"}.get(layout, tmp_path / layout)
    if layout == "shallow":
        git(tmp_path, "clone", "-q", "--depth=2", origin.as_uri(), repo)
    elif layout == "worktree":
        git(origin, "worktree", "add", "-q", repo)
    prefix = "" if layout == "sub-folder" else "pkg/"
    before = picture(origin / ".git")
    for revision, count in (("HEAD~", commits - 1), ("HEAD", commits)):
        files = {f"{prefix}a.py": revision, f"{prefix}new.py": "", "borrowed/c.py": ""}
        workspace = write(tmp_path / "workspace", files)
        given = picture(workspace)
        head = git(repo, "rev-parse", revision)
        rest = surroundings.of_commit(store, repo, head)
        copy = history.copy_of(store, repo, head, rest, tmp_path / "copy")
        top = enclosing.top_of(workspace, copy)
        with enclosing.enclosed(workspace, copy, "committed", [Path("borrowed")]):
            assert git(top, "ls-files", "pkg").split() == ["pkg/a.py", "pkg/new.py"]
            assert git(top, "show", "HEAD:pkg/a.py") == revision
            assert git(top, "log", "-p").count("\nAuthor: ") == count + 1
            assert git(top, "status", "--porcelain") == ""
            assert (top / "lib [1]/b.py").exists() == (layout == "sub-folder")
        with enclosing.enclosed(workspace, copy, "uncommitted", [Path("borrowed")]):
            assert git(top, "ls-files", "pkg").split() == ["pkg/a.py", "pkg/new.py"]
            assert git(top, "rev-parse", "HEAD") == head
            assert f"+{revision}" in git(top, "diff", "pkg/a.py")
        assert picture(workspace) == given
        shutil.rmtree(workspace)
    assert picture(origin / ".git") == before


def test_a_command_that_swaps_the_workspace_for_a_link_moves_nothing_else(store, tmp_path, origin):
    workspace = write(tmp_path / "workspace", {"a.py": ""})
    copy = history.copy_of(
        store, origin / "pkg", git(origin, "rev-parse", "HEAD"), "", tmp_path / "copy"
    )
    top = enclosing.top_of(workspace, copy)
    with enclosing.enclosed(workspace, copy, "uncommitted"):
        shutil.rmtree(top)
        top.symlink_to(origin)
    assert (origin / "pkg/a.py").exists()
    assert list(workspace.iterdir()) == []


def test_in_a_repository_of_dotfiles_only_tracked_files_surround_a_run(
    store, tmp_path, origin, monkeypatch
):
    write(origin, {"README": "edited", "diary.txt": "", "lib [1]/notes.txt": ""})

    def around():
        return set(trees.files(store, surroundings.of_folder(store, tmp_path, origin / "pkg")))

    assert around() == {b"README", b"lib [1]/b.py", b"diary.txt", b"lib [1]/notes.txt"}
    monkeypatch.setenv("HOME", str(origin))
    assert around() == {b"README", b"lib [1]/b.py"}
