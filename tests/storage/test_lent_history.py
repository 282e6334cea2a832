"""The git repository that a test run finds."""

import shutil
from pathlib import Path

import pytest
from folkmoot.storage.content import trees
from folkmoot.storage.test_repository import enclosing, history, surroundings
from folkmoot.storage.test_repository.repository import Repository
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
    borrowed = [Path("borrowed")]
    for revision, count in (("HEAD~", commits - 1), ("HEAD", commits)):
        files = {f"{prefix}a.py": revision, f"{prefix}new.py": "", "borrowed/c.py": ""}
        workspace = write(tmp_path / "workspace", files)
        given = picture(workspace)
        head = git(repo, "rev-parse", revision)
        rest = surroundings.of_commit(store, repo, head)
        copy = history.copy_of(repo, head, tmp_path / "copy")
        top = enclosing.top_of(workspace, copy.prefix)
        with enclosing.enclosed(workspace, Repository(store, "committed", copy, rest), borrowed):
            assert git(top, "ls-files", "pkg").split() == ["pkg/a.py", "pkg/new.py"]
            assert git(top, "show", "HEAD:pkg/a.py") == revision
            assert git(top, "log", "-p").count("\nAuthor: ") == count + 1
            assert git(top, "status", "--porcelain") == ""
            assert (top / "lib [1]/b.py").exists() == (layout == "sub-folder")
        with enclosing.enclosed(workspace, Repository(store, "uncommitted", copy, rest), borrowed):
            assert git(top, "ls-files", "pkg").split() == ["pkg/a.py", "pkg/new.py"]
            assert git(top, "rev-parse", "HEAD") == head
            assert f"+{revision}" in git(top, "diff", "pkg/a.py")
        assert picture(workspace) == given
        shutil.rmtree(workspace)
    assert picture(origin / ".git") == before


def test_a_command_that_swaps_the_workspace_for_a_link_moves_nothing_else(store, tmp_path, origin):
    workspace = write(tmp_path / "workspace", {"a.py": ""})
    copy = history.copy_of(origin / "pkg", git(origin, "rev-parse", "HEAD"), tmp_path / "copy")
    top = enclosing.top_of(workspace, copy.prefix)
    with enclosing.enclosed(workspace, Repository(store, "uncommitted", copy)):
        shutil.rmtree(top)
        top.symlink_to(origin)
    assert (origin / "pkg/a.py").exists() and (origin / ".git").exists()
    assert list(workspace.iterdir()) == []


def everything_in(copy):
    """The content of every object, whatever leads to it."""
    options = ("--git-dir=.", "--no-replace-objects")
    names = git(copy.folder, *options, "cat-file", "--batch-all-objects", "--batch-check")
    blobs = [line.split()[0] for line in names.splitlines() if " blob " in line]
    return git(copy.folder, *options, "cat-file", "--batch", stdin="\n".join(blobs).encode())


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_a_copy_has_nothing_later_and_no_secret_file_that_is_gone(tmp_path, origin, order):
    key = "-----BEGIN " + "PRIVATE KEY-----\nonce a key\n"
    heads = [commit(write(origin, {".env": "once a password", "deploy": key, "empty.key": ""}))]
    git(origin, "rm", "-q", ".env", "deploy", "empty.key")
    heads.append(commit(origin))
    heads.append(commit(write(origin, {"README": "the future"})))
    git(origin, "stash", "store", git(write(origin, {"README": "stashed"}), "stash", "create"))
    copies = {n: history.copy_of(origin, heads[n], tmp_path / "copy") for n in order}

    words = ("once a password", "once a key", "the future", "stashed")
    held = [[word for word in words if word in everything_in(copies[n])] for n in range(3)]
    assert held == [["once a password", "once a key"], [], ["the future"]]
    log = git(copies[2].folder, "--git-dir=.", "log", "--patch")
    assert log.count("+[Folkmoot has left this secret file out") == 2
    assert log.count("\nAuthor: ") == 6


def test_a_copy_can_be_taken_to_another_machine(store, tmp_path, origin):
    head = git(origin, "rev-parse", "HEAD")
    tree = history.as_tree(store, history.copy_of(origin / "pkg", head, tmp_path / "here"))
    assert not history.copy_of(tmp_path / "absent", head, tmp_path / "there")
    history.from_tree(store, tree, head, tmp_path / "there")
    copy = history.copy_of(tmp_path / "absent", head, tmp_path / "there")
    workspace = write(tmp_path / "workspace", {"a.py": ""})
    with enclosing.enclosed(workspace, Repository(store, "uncommitted", copy)):
        assert git(enclosing.top_of(workspace, copy.prefix), "show", "HEAD~:pkg/a.py") == "A = 1"


def test_in_a_repository_of_dotfiles_only_tracked_files_surround_a_run(
    store, tmp_path, origin, monkeypatch
):
    write(origin, {"README": "edited", "diary.txt": "", "lib [1]/notes.txt": ""})

    def around():
        return set(trees.files(store, surroundings.of_folder(store, tmp_path, origin / "pkg")))

    assert around() == {b"README", b"lib [1]/b.py", b"diary.txt", b"lib [1]/notes.txt"}
    monkeypatch.setenv("HOME", str(origin))
    assert around() == {b"README", b"lib [1]/b.py"}
