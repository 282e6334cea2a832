"""Reading a change and its base from git, whatever the checkout, and leaving git as it was."""

from types import SimpleNamespace

import pytest
from folkmoot.runtime.launch import changes
from folkmoot.storage.content import trees
from folkmoot.storage.errors import Error
from support.files import commit, git, write


def everything(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in files}


@pytest.fixture
def read(store, tmp_path):
    """Gives the base's files, and what each change makes of those that it touches."""

    def read(folder, base="", heads=(), patch=None):
        before = everything(tmp_path / "repo")
        runtime = SimpleNamespace(store=store, home=tmp_path)
        got = changes.read(runtime, folder, base, heads, patch and changes.Patch("p", patch))
        assert everything(tmp_path / "repo") == before
        at_base = trees.files(store, got.tree)
        return SimpleNamespace(
            whole=got,
            base={path.decode(): trees.content(store, file) for path, file in at_base.items()},
            changed=[
                {
                    change.path.decode(): change.new and trees.content(store, change.new)
                    for change in trees.diff(store, got.tree, each.tree)
                    if trees.is_file_change(change)
                }
                for each in got.submissions
            ],
        )

    return read


@pytest.fixture
def forked(repo):
    """The git branch `work`, from which `main` has moved on."""
    commit(write(repo, {"a": "1\n", "b": "1\n", "c": "1\n", "gone": "1\n", ".gitignore": "log\n"}))
    git(repo, "branch", "-m", "main")
    git(repo, "branch", "work")
    commit(write(repo, {"later": "1\n"}))
    git(repo, "checkout", "-q", "work")
    commit(write(repo, {"a": "committed\n"}))
    return repo


def test_the_folder_is_all_its_work_since_the_merge_base(read, forked, tmp_path):
    write(forked, {"b": "staged\n"})
    git(forked, "add", "b")
    git(forked, "update-index", "--assume-unchanged", "c")
    write(forked, {"c": "unstaged\n", "new/d": "untracked\n", "log": "ignored"})
    (forked / "gone").unlink()
    got = read(forked)
    assert got.whole.base == "main" and "later" not in got.base
    edits = {"a": b"committed\n", "b": b"staged\n", "c": b"unstaged\n", "new/d": b"untracked\n"}
    assert got.changed == [edits | {"gone": None}]
    assert read(forked, heads=["work", "main"]).changed == [
        {"a": b"committed\n"},
        {"later": b"1\n"},
    ]
    git(forked, "worktree", "add", "-q", "--detach", tmp_path / "other", "work")
    assert read(tmp_path / "other").changed == [{"a": b"committed\n"}]


def test_what_cannot_be_judged_is_refused_with_its_cause(read, forked, tmp_path):
    for ref in ("--output=x", "-", "nowhere", "HEAD:a", "main..work", "a\nb"):
        with pytest.raises(Error, match="There is no commit"):
            read(forked, base=ref)
        with pytest.raises(Error, match="There is no commit"):
            read(forked, heads=[ref])
    with pytest.raises(changes.NoChange, match="same files as the base, HEAD"):
        read(forked, base="HEAD")
    with pytest.raises(Error, match="not in a git repository"):
        read(write(tmp_path / "plain", {"a": ""}))
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "-q", "--depth=1", "--no-single-branch", f"file://{forked}", clone)
    with pytest.raises(Error, match=r"shallow clone.*--unshallow"):
        read(clone, base="origin/main")
    with pytest.raises(Error, match="Did you mean origin/main"):
        read(clone, base="main")
    assert read(write(clone, {"b": "2\n"})).whole.base == "origin/work"


def test_patches_of_every_kind(read, repo):
    start = commit(write(repo, {"a": "1\n2\n", "old": "same\n" * 9, "dos": "1\r\n2\r\n"}))
    git(repo, "mv", "old", "new")
    commit(write(repo, {"a": "1\n3\n", "image": b"\0\1\2"}))
    commit(write(repo, {"a": "1\n4\n"}))
    wanted = {"a": b"1\n4\n", "old": None, "new": b"same\n" * 9, "image": b"\0\1\2"}
    diff = git(repo, "diff", "--binary", start).encode() + b"\n"
    mails = git(repo, "format-patch", "--stdout", start).encode() + b"\n"
    for patch in (diff, mails, diff.replace(b"\n", b"\r\n")):
        assert read(repo, start, patch=patch).changed == [wanted]
    git(repo, "gc", "-q")  # A pack has a time too.
    assert read(repo, start, patch=diff).changed == [wanted]
    plain = b"--- dos\n+++ dos\n@@ -1,2 +1,2 @@\n 1\r\n-2\r\n+3\r\n"
    assert read(repo, patch=plain).changed == [{"dos": b"1\r\n3\r\n"}]
    with pytest.raises(Error, match="holds no diff"):
        read(repo, patch=b"Hello.\n")
    for patch in (diff, b"--- /dev/null\n+++ b/../out\n@@ -0,0 +1 @@\n+x\n"):
        with pytest.raises(Error, match="The patch does not apply"):
            read(repo, patch=patch)


def test_a_sub_folder_is_judged_among_the_rest_of_the_base(read, repo, store):
    commit(write(repo, {"app/a": "1\n", "lib/b": "1\n"}))
    got = read(write(repo, {"app/a": "2\n", "lib/b": "2\n"}) / "app")
    assert (got.base, got.changed) == ({"a": b"1\n"}, [{"a": b"2\n"}])
    assert got.whole.submissions[0].outside == ["lib/b"]
    assert trees.read(store, got.whole.surroundings, b"lib/b") == b"1\n"
    for name in ("app/a", "a"):
        patch = f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-1\n+3\n".encode()
        assert read(repo / "app", patch=patch).changed == [{"a": b"3\n"}]


def test_line_endings_and_sparse_checkouts_are_no_change(read, repo):
    files = {"a.txt": "1\n", "b.txt": "1\n", "c.txt": "1\n", "far/d": "1\n"}
    commit(write(repo, files | {".gitattributes": "*.txt eol=crlf\n"}))
    for name in ("a.txt", "b.txt"):
        (repo / name).unlink()
    git(repo, "checkout", "-q", ".")
    git(repo, "sparse-checkout", "set", "near")
    got = read(write(repo, {"b.txt": "1\r\n2\r\n", "c.txt": "1\n2\n"}))
    assert got.changed == [{"b.txt": b"1\r\n2\r\n", "c.txt": b"1\n2\n"}]
    assert [got.base[name] for name in files] == [b"1\r\n", b"1\r\n", b"1\n", b"1\n"]


def test_no_filter_of_the_repository_is_started(read, repo, tmp_path):
    commit(write(repo, {"a": "1\n", "b": "1\n", ".gitattributes": "* filter=own\n"}))
    for key in ("clean", "smudge"):
        git(repo, "config", f"filter.own.{key}", f"touch {tmp_path}/started; cat")
    assert read(write(repo, {"a": "2\n", "b": "1\n"})).changed == [{"a": b"2\n"}]
    assert not (tmp_path / "started").exists()


@pytest.mark.needs("git-lfs")
def test_a_file_in_lfs_is_its_content(read, repo):
    commit(repo)
    git(repo, "lfs", "install", "--local")
    git(repo, "lfs", "track", "*.bin")
    commit(write(repo, {"a.bin": "one", "b.bin": "same"}))
    got = read(write(repo, {"a.bin": "two", "b.bin": "same"}))
    assert (got.base["a.bin"], got.changed) == (b"one", [{"a.bin": b"two"}])


def test_a_submodule_is_read_at_each_commit(read, repo, tmp_path):
    commit(write(tmp_path / "library", {"a": "1\n", "b": "1\n"}))
    commit(repo)
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path / "library")
    start = commit(repo)
    commit(write(repo / "library", {"a": "2\n"}))
    commit(repo)
    assert read(repo, start).changed == [{"library/a": b"2\n"}]
    git(repo, "submodule", "deinit", "-q", "-f", "library")
    with pytest.raises(Error, match="submodule library is not there"):
        read(repo, start)
    assert read(write(repo, {"c": "1\n"})).changed == [{"c": b"1\n"}]
