"""`apply` where the checkout is moved, partial or set up in a way of its own."""

import shutil

import pytest
from support.files import commit, git, picture, write
from support.script import put, shell
from test_apply import LINES, script


def test_a_patch_for_a_moved_repository_is_refused_until_it_is_found(fm, tmp_path, repo):
    commit(write(repo, {".gitattributes": "*.txt eol=crlf\n", "pkg/notes.txt": LINES}))
    fm.repo = repo / "pkg"
    run = fm.accepted(script())
    patch = fm("apply", run, "--patch")["patch"]
    assert "+++ b/pkg/notes.txt" in patch

    moved = repo.rename(tmp_path / "moved")
    for form in (["--patch"], ["--git-branch", "work"]):
        assert f"There is no folder {repo}/pkg. If you moved it" in fm.error("apply", run, *form)
    commit(write(repo, {"pkg/other": ""}))
    assert "no longer has the commit" in fm.error("apply", run, "--patch")
    shutil.rmtree(repo)
    repo.symlink_to(moved)
    assert fm("apply", run, "--patch")["patch"] == patch


def test_a_moved_repository_with_no_commit_gets_no_patch_with_the_wrong_paths(fm, tmp_path):
    top = write(tmp_path / "new", {"pkg/notes.txt": LINES})
    git(top, "init", "-q")
    fm.repo = top / "pkg"
    run = fm.accepted(script())
    write(top, {"later.txt": ""})
    assert fm("apply", run, "--dry-run")["untested"] == ["../later.txt"]

    moved = top.rename(tmp_path / "moved")
    assert f"There is no folder {top}/pkg. If you moved it" in fm.error("apply", run, "--patch")
    write(top, {"pkg/other": ""})
    assert "is no longer in a git repository" in fm.error("apply", run, "--patch")
    shutil.rmtree(top)
    top.symlink_to(moved)
    git(moved, "apply", stdin=fm("apply", run, "--patch")["patch"].encode())
    assert "FIVE" in (moved / "pkg/notes.txt").read_text()


@pytest.mark.needs("git-lfs")
def test_a_patch_for_a_url_needs_nothing_of_the_clone_in_the_home(fm, tmp_path, repo, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    git(tmp_path, "lfs", "install", "--skip-repo")
    git(tmp_path, "config", "--global", "filter.mark.clean", "sed s/^/:/")
    git(tmp_path, "config", "--global", "filter.mark.smudge", "sed s/^://")
    attributes = "*.txt filter=mark\n*.bin filter=lfs -text\n"
    commit(write(repo, {".gitattributes": attributes, "notes.txt": LINES, "a.bin": "\0old"}))
    fm.repo = f"file://{repo}"
    run = fm.accepted(script(shell(r"printf '\0new' | tee a.bin > b.bin")))
    patch = fm.text("apply", run, "--patch")[0]
    assert "\n+:FIVE\n" in patch
    shutil.rmtree(fm.home / "clones")  # As in a home that was restored from a backup.
    assert fm.text("apply", run, "--patch")[0] == patch
    git(repo, "apply", stdin=patch.encode())
    assert (repo / "a.bin").read_bytes() == (repo / "b.bin").read_bytes() == b"\0new"
    assert (repo / "notes.txt").read_text() == LINES.replace("five", "FIVE")


def test_what_a_sparse_checkout_leaves_out_is_no_change_of_the_users(fm, repo):
    files = {"notes.txt": LINES, "near/a": "a\n", "far/b": "b\n", "other/c": "c\n"}
    commit(write(repo, files))
    git(repo, "sparse-checkout", "set", "--cone", "near", "other")
    run = fm.accepted(script(put("near/a", "A\n")))
    done = fm("apply", run, "--git-branch", "work")
    assert (done["untested"], done["overlaps"]) == ([], [])
    assert git(repo, "show", "work:far/b") == "b"

    git(repo, "sparse-checkout", "set", "other")
    before = picture(repo)
    said = fm.error("apply", run, "--markers")
    assert "near/a" in said and "git sparse-checkout" in said and "Your own" not in said
    assert picture(repo) == before
    fm("apply", run, "--git-branch", "later")
    assert git(repo, "show", "later:near/a") == "A"
    git(repo, "sparse-checkout", "set", "near")
    assert fm("apply", run)["untested"] == []
    assert (repo / "near/a").read_text() == "A\n"


def test_work_that_never_saw_a_file_of_a_sparse_checkout_does_not_replace_it(fm, repo):
    commit(write(repo, {"notes.txt": LINES, "near/a": "", "far/b": "Kept\n"}))
    git(repo, "sparse-checkout", "set", "--cone", "near")
    run = fm.accepted(script(put("far/b", "New\n")))
    for form in ([], ["--git-branch", "work"]):
        said = fm.error("apply", run, *form)
        assert "far/b" in said and "git sparse-checkout" in said


def test_an_empty_submodule_is_no_change_of_the_users(fm, tmp_path, repo):
    commit(write(repo, {"notes.txt": LINES}))
    local = ("-c", "protocol.file.allow=always", "submodule", "-q")
    for name in ("lib", "other"):
        commit(write(tmp_path / name, {"a": "a\n"}))
        git(repo, *local, "add", f"../{name}")
    commit(repo)
    run = fm.accepted(script(put("lib/a", "A\n")))
    git(repo, *local, "deinit", "--all")
    before = picture(repo)
    said = fm.error("apply", run)
    assert "lib/a" in said and "git submodule update --init" in said and "Your own" not in said
    assert picture(repo) == before
    git(repo, *local, "update", "--init", "lib")
    assert fm("apply", run)["untested"] == []
    assert (repo / "lib/a").read_text() == "A\n"


def test_a_branch_has_the_modes_that_the_work_set_and_lists_only_what_it_changes(fm, repo):
    write(repo, {"notes.txt": LINES, "run": "", "already": "", "ends": "a\n"})
    write(repo, {".gitattributes": "ends text\n"})
    (repo / "already").chmod(0o755)
    commit(repo)
    git(repo, "config", "core.fileMode", "false")
    (repo / "already").chmod(0o644)  # As on a file system whose modes mean nothing.
    (repo / "notes.txt").chmod(0o755)
    run = fm.accepted(script(shell(r"touch new; chmod +x run new already; printf 'a\r\n' > ends")))

    done = fm("apply", run, "--git-branch", "work")
    assert done["modified"] == ["notes.txt", "run"]
    listed = git(repo, "diff", "--name-only", "trunk", "work").split()
    assert listed == sorted(done["added"] + done["modified"])
    modes = {line.split()[-1]: line[:6] for line in git(repo, "ls-tree", "work").splitlines()}
    assert [name for name in modes if modes[name] == "100755"] == ["already", "new", "run"]
    git(repo, "apply", "--index", stdin=fm.text("apply", run, "--patch")[0].encode())
    assert git(repo, "write-tree") == git(repo, "rev-parse", "work^{tree}")


def test_a_git_that_is_missing_or_too_old_is_refused_by_name(fm, tmp_path, repo):
    fm.env["PATH"] = str(tmp_path / "bin")
    assert "Git is not installed." in fm.error("snapshot", "take", repo)
    write(tmp_path, {"bin/git": "#!/bin/sh\necho 'git version 2.9.5 (Apple Git-1)'"})
    (tmp_path / "bin/git").chmod(0o755)
    said = fm.error("snapshot", "take", repo)
    assert "Git 2.9.5 is too old." in said and "2.33 or later" in said
