"""The git repository that a test run finds."""

import shutil

import pytest
from folkmoot.storage import history
from support.files import commit, git, picture, write


@pytest.fixture
def origin(tmp_path):
    folder = tmp_path / "a: folder"
    for number in range(3):
        commit(write(folder, {"pkg/a.py": f"A = {number}\n", "pkg/gone.py": "", "README": ""}))
    return folder


@pytest.mark.parametrize(
    ("layout", "commits"), [("plain", 3), ("sub-folder", 3), ("shallow", 2), ("worktree", 3)]
)
def test_it_has_the_history_and_tracks_the_files_under_test(tmp_path, origin, layout, commits):
    repo = {"plain": origin, "sub-folder": origin / "pkg"}.get(layout, tmp_path / layout)
    if layout == "shallow":
        git(tmp_path, "clone", "-q", "--depth=2", origin.as_uri(), repo)
    elif layout == "worktree":
        git(origin, "worktree", "add", "-q", repo)
    prefix = "" if layout == "sub-folder" else "pkg/"
    before = picture(origin / ".git")
    for revision, count in (("HEAD~", commits - 1), ("HEAD", commits)):
        workspace = write(tmp_path / "workspace", {f"{prefix}a.py": "", f"{prefix}new.py": ""})
        history.lend(repo, git(repo, "rev-parse", revision), tmp_path / "copy", workspace)
        assert git(workspace, "ls-files").split() == [f"{prefix}a.py", f"{prefix}new.py"]
        assert git(workspace, "log", "-p").count("\nAuthor: ") == count
        shutil.rmtree(workspace)
    assert picture(origin / ".git") == before
