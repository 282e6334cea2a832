"""Branches and patches hold what git itself would have made."""

import random
import shutil

import pytest
from folkmoot.storage.content import trees
from folkmoot.storage.delivering import exporting
from folkmoot.storage.delivering.filters import TRUSTED, Filters
from folkmoot.storage.errors import Denied, Error
from folkmoot.storage.files import git as folkmoot_git
from folkmoot.storage.files.checkout import remove
from folkmoot.storage.files.user_folders import scan_user_folder
from support.files import commit, git, picture, write
from support.marks import heavy
from test_store import names

ROT13 = "tr a-zA-Z n-za-mN-ZA-M"
NAMES = ("a.txt", "b.md", "d/a.txt", "d/e/b.md", "d/sp ace.txt", 'é".md', "c.bin")
PATTERNS = ("*", "*.txt", "*.md", "d/**", "a.txt", "pkg/**")
ATTRIBUTES = (
    "text",
    "-text",
    "text=auto",
    "eol=crlf",
    "text eol=lf",
    "filter=rot",
    "ident",
    "-diff",
)


@pytest.fixture
def own_config(tmp_path, monkeypatch):
    """Sets a key in the person's own git configuration."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return lambda key, value: git(tmp_path, "config", "--global", key, value)


@pytest.fixture
def work(store, tmp_path):
    """Work on a folder as it is now. It writes these files, or for None removes them."""

    def make(folder, files):
        old = scan_user_folder(store, tmp_path, folder).tree
        edits = {
            name.encode(): None if text is None else trees.put_bytes(store, _bytes(text))
            for name, text in files.items()
        }
        new = trees.update(store, old, edits)
        return exporting.Work(folder, folkmoot_git.head(folder), old, new)

    return make


def _bytes(text):
    return text if isinstance(text, bytes) else text.encode()


def trust(store, repo):
    with store.write() as txn:
        TRUSTED.put(txn, Filters(repo).digest(), "someone")


def random_text(dice, ending=None):
    ending = ending or dice.choice(["\n", "\r\n"])
    return "".join(dice.choice(["one", "two", "$Id$", "\t", "é"]) + ending for _ in range(5))


def random_attributes(dice):
    lines = [
        f"{dice.choice(PATTERNS)} {dice.choice(ATTRIBUTES)}" for _ in range(dice.randint(0, 3))
    ]
    return "\n".join([*lines, ".gitattributes -filter\n"])


def random_repository(dice, tmp_path, repo, own_config):
    """Freshly checked out, so that git sees no change in it. Returns the folder of the work."""
    own_config("filter.rot.clean", ROT13)
    own_config("filter.rot.smudge", ROT13)
    prefix = dice.choice(["", "pkg/sub"])
    write(repo / prefix, {name: random_text(dice) for name in dice.sample(NAMES, 4)})
    write(repo, {"outside.txt": "x\n"})
    if dice.random() < 0.3:  # Some files were committed before there were rules.
        commit(repo)
    for folder in (repo, repo / prefix, repo / prefix / "d"):
        write(folder, {".gitattributes": random_attributes(dice)})
    commit(write(repo / prefix / "module", {"m": "x"}))
    git(repo, "init", "-q")
    git(repo, "config", "core.autocrlf", dice.choice(["false", "true", "input"]))
    write(repo, {".git/info/attributes": random_attributes(dice)})
    commit(repo)
    top = repo
    if dice.random() < 0.4:
        git(repo, "worktree", "add", "-q", top := tmp_path / "linked")
    else:
        for name in git(repo, "ls-files", "-z").split("\0"):
            if (repo / name).is_file():
                (repo / name).unlink()
        git(repo, "checkout", "--", ".")
    return top / prefix


def random_edits(dice, folder):
    edits = {}
    for name in dice.sample(NAMES, 4):
        if not (folder / name).exists():
            edits[name] = dice.choice([random_text(dice), "\0\r\n"])
        elif dice.random() < 0.25:
            edits[name] = None
        else:
            before = (folder / name).read_bytes()
            edits[name] = before + random_text(dice, "\r\n" if b"\r" in before else "\n").encode()
    return edits


def added_by_git(folder, edits):
    """The tree that git makes of these edits. They are then taken back."""
    before = {name: (folder / name).read_bytes() for name in edits if (folder / name).exists()}
    for name, text in edits.items():
        (folder / name).unlink() if text is None else write(folder, {name: text})
    git(folder, "add", "--all", "--", *edits)
    tree = git(folder, "write-tree")
    for name in edits:
        (folder / name).unlink(missing_ok=True)
    git(write(folder, before), "reset", "-q")
    return tree


@pytest.mark.parametrize("seed", [*range(8), *heavy(*range(8, 40))])
def test_a_branch_and_a_patch_give_what_git_add_would(
    store, tmp_path, repo, own_config, work, seed
):
    dice = random.Random(seed)
    folder = random_repository(dice, tmp_path, repo, own_config)
    edits = random_edits(dice, folder)
    made = work(folder, edits)
    before = picture(folder), picture(repo / ".git")
    patch = exporting.patch(store, made)
    exporting.new_branch(store, made, "work", "Work", dry_run=True)
    assert (picture(folder), picture(repo / ".git")) == before

    index = git(folder, "ls-files", "--stage", "--debug")
    exporting.new_branch(store, made, "work", "Work")
    assert (picture(folder), git(folder, "ls-files", "--stage", "--debug")) == (before[0], index)
    expected = added_by_git(folder, edits)
    assert git(folder, "rev-parse", "work^{tree}") == expected

    git(folder, "apply", "--whitespace=nowarn", stdin=patch)
    for name, text in edits.items():  # Git writes the line endings and ids of a checkout.
        assert (folder / name).exists() == (text is not None)
    git(folder, "add", "--all", "--", *edits)
    assert git(folder, "diff", "--cached", "--ignore-space-at-eol", "--text", "-U0", "work") == ""


def test_a_repositorys_own_filter_runs_once_it_is_trusted(store, tmp_path, repo, work):
    """It is the person's script that runs, and not what the work has put in its place."""
    write(repo, {"hide": f"#!/bin/sh\ntouch {tmp_path}/ran\n{ROT13}", "a.key": "one\n"})
    write(repo, {".gitattributes": "*.key filter=crypt\nhide filter=crypt\n", "b": ""})
    git(repo, "init", "-q")
    git(repo, "config", "filter.crypt.clean", "sh ./hide")
    commit(repo)
    (tmp_path / "ran").unlink()
    made = work(repo, {"a.key": "two\n", "hide": "cat"})
    for export in (exporting.patch, lambda *given: exporting.new_branch(*given, "work", "Work")):
        with pytest.raises(Denied, match=r"a\.key .* filter\.crypt\.clean.* folkmoot trust"):
            export(store, made)
    exporting.new_branch(store, work(repo, {"b": "Has no filter"}), "plain", "Work")
    assert not (tmp_path / "ran").exists()

    trust(store, repo)
    assert exporting.new_branch(store, made, "work", "Work").overlaps == []
    assert git(repo, "cat-file", "blob", "work:a.key") == "gjb"
    git(repo, "config", "filter.crypt.clean", "sh ./hide --changed")
    with pytest.raises(Denied):
        exporting.patch(store, made)


def test_nothing_is_committed_in_the_clear(store, repo, own_config, work):
    own_config("filter.rot.clean", ROT13)
    commit(write(repo, {".gitattributes": "*.txt filter=rot\n", "a.txt": "one\n"}))
    for attributes in ("", None):
        with pytest.raises(Error, match=r"a\.txt would be committed without its git filter rot"):
            unfiltered = work(repo, {".gitattributes": attributes, "a.txt": "two\n"})
            exporting.new_branch(store, unfiltered, "work", "Work")
    made = work(repo, {"b.md": "two\n"})
    write(repo, {".gitattributes": "*.md filter=rot\n"})
    with pytest.raises(Error, match=r"b\.md would be committed without"):
        exporting.new_branch(store, made, "work", "Work")
    own_config("filter.rot.clean", "false")  # Git would go on without it.
    with pytest.raises(Error, match="filter 'rot' failed"):
        exporting.new_branch(store, work(repo, {"b.md": "two\n"}), "work", "Work")
    assert git(repo, "branch", "--list", "work") == ""


def test_attributes_that_the_work_adds_count(store, repo, own_config, work):
    own_config("filter.rot.clean", ROT13)
    commit(write(repo, {"b": ""}))
    made = work(
        repo, {".gitattributes": "*.txt filter=rot text\r\n.git* text\r\n", "a.txt": "a\r\n"}
    )
    exporting.new_branch(store, made, "work", "Work")
    assert git(repo, "rev-parse", "work^{tree}") == added_by_git(
        repo, {".gitattributes": "*.txt filter=rot text\r\n.git* text\r\n", "a.txt": "a\r\n"}
    )


@pytest.mark.needs("git-lfs")
def test_a_file_goes_into_lfs_whole_and_comes_with_a_url(store, tmp_path, repo, own_config, work):
    git(repo, "init", "-q")
    git(repo, "lfs", "install", "--local", "--skip-repo")
    commit(write(repo, {".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "small"}))
    large = random.Random(0).randbytes(200_000)
    made = work(repo, {"a.bin": large, "d/b.bin": large[:5000]})
    before = picture(repo), picture(repo / ".git/hooks")
    assert exporting.new_branch(store, made, "work", "Work").overlaps == []
    assert (picture(repo), picture(repo / ".git/hooks")) == before
    assert git(repo, "cat-file", "blob", "work:a.bin").endswith("size 200000")
    git(repo, "apply", stdin=exporting.patch(store, made))
    assert (repo / "a.bin").read_bytes() == large

    git(repo, "lfs", "install", "--skip-repo")
    folkmoot_git.fetch(f"file://{repo}#work", tmp_path / "clone")
    assert picture(tmp_path / "clone") == picture(repo)

    git(repo, "config", "lfs.extension.x.clean", f"touch {tmp_path}/ran")
    with pytest.raises(Denied, match=r"lfs\.extension\.x\.clean"):
        exporting.patch(store, made)


def test_an_edit_in_a_submodule_is_refused_by_name_and_goes_into_a_patch(store, repo, work):
    commit(write(repo / "lib", {"a": "one\n", "b": ""}))
    commit(write(repo, {"c": ""}))
    made = work(repo, {"lib/a": "two\n", "c": "x"})
    with pytest.raises(Error, match="lib/a belongs to lib, which is a repository of its own"):
        exporting.new_branch(store, made, "work", "Work")
    git(repo, "apply", stdin=exporting.patch(store, made))
    assert (repo / "lib/a").read_text() == "two\n"
    remove(bytes(repo / "lib"))  # As in a clone that has not fetched it.
    with pytest.raises(Error, match="lib/new belongs to lib"):
        exporting.new_branch(store, work(repo, {"lib/new": ""}), "work", "Work")


def test_a_branch_names_the_uncommitted_work_that_it_lacks(store, repo, work):
    commit(write(repo / "pkg/lib", {"m": ""}))
    files = {"same": "a\r\n", "edited": "a\r\n", "deleted": "", ".gitattributes": "* text"}
    commit(write(write(repo / "pkg", files).parent, {"outside": ""}))
    (repo / "pkg/deleted").unlink()
    folder = write(repo / "pkg", {"edited": "b\r\n", "draft": ""})
    done = exporting.new_branch(store, work(folder, {"new": ""}), "work", "Work")
    assert done.untested == [b"deleted", b"draft", b"edited"]


def test_files_and_folders_change_places(store, tmp_path, repo):
    commit(write(repo, {"a/b": "1", "c": "2"}))
    after = write(tmp_path / "after", {"a": "3", "c/d": "4"})
    (after / "link").symlink_to("a")
    (after / "a").chmod(0o755)
    old, new = (scan_user_folder(store, tmp_path, folder).tree for folder in (repo, after))
    made = exporting.Work(repo, folkmoot_git.head(repo), old, new)
    exporting.new_branch(store, made, "work", "Work")
    assert git(repo, "rev-parse", "work^{tree}") == git(
        after, "rev-parse", commit(after) + "^{tree}"
    )


def test_a_name_that_git_refuses_is_not_dropped(store, repo, work):
    commit(repo)
    with pytest.raises(Error, match=r"no file by the name \.GIT/config"):
        exporting.new_branch(store, work(repo, {".GIT/config": ""}), "work", "Work")


def test_a_url_comes_with_its_submodules_as_they_are_in_that_commit(store, tmp_path, repo):
    def add(parent, name):
        git(parent, "-c", "protocol.file.allow=always", "submodule", "add", "-q", f"../{name}")
        commit(parent)

    def fetched(ref=""):
        folkmoot_git.fetch(f"file://{repo}{ref}", tmp_path / "clone")
        found = names(store, scan_user_folder(store, tmp_path / "store", tmp_path / "clone").tree)
        return [name for name in found if not name.endswith(".gitmodules")]

    for folder in (tmp_path / "deep", tmp_path / "lib", repo):
        commit(write(folder, {"file": ""}))
    git(repo, "branch", "without")
    add(tmp_path / "lib", "deep")
    add(repo, "lib")
    commit(write(tmp_path / "lib", {"later": ""}))
    assert fetched() == ["file", "lib/deep/file", "lib/file"]
    assert fetched("#without") == ["file"]
    assert fetched() == ["file", "lib/deep/file", "lib/file"]
    shutil.rmtree(tmp_path / "lib")
    with pytest.raises(Error, match=r"A submodule of file://.* cannot be fetched: .*lib"):
        folkmoot_git.fetch(f"file://{repo}", tmp_path / "another")
