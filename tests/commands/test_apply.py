import os
import subprocess

from support.command import LEAN
from support.files import commit, git, picture, write
from support.script import RIGHT, SUBMIT, TESTS, call, opening, put, shell

LINES = "one\ntwo\nthree\nfour\nfive\n"


def script(*calls):
    edit = call("edit_file", path="notes.txt", old="five", new="FIVE")
    return opening().say("main", put("calc.py", RIGHT), edit, *calls, SUBMIT)


def git_state(repo):
    return (
        git(repo, "for-each-ref"),
        git(repo, "rev-parse", "HEAD"),
        (repo / ".git/index").read_bytes(),
    )


def test_apply_merges_with_what_the_user_did_meanwhile_and_can_be_undone(fm, repo):
    write(
        repo, {"notes.txt": LINES, "same": "x", "old": "x", "data/mine": "x", ".gitignore": "*.log"}
    )
    commit(repo)
    os.mkfifo(repo / "pipe")
    calls = put(".gitignore", "*.log\ndata/\n"), shell("rm old"), put(".github/workflows/x.yml", "")
    fm.settings('[[guardrails]]\nname = "configuration-change"\naction = "off"\n')
    run = fm.accepted(script(*calls))
    write(repo, {"notes.txt": LINES.replace("one", "ONE"), "committed": "x"})
    git(repo, "add", "committed")
    git(repo, "commit", "-qm", "More")
    write(repo, {"new": "x", "x.log": "x"})
    before, state, same = picture(repo), git_state(repo), (repo / "same").stat()

    assert not fm("apply", run, "--dry-run")["written"] and picture(repo) == before
    done = fm("apply", run)
    assert done["added"] == [".github/workflows/x.yml", "calc.py", "tests/test_calc.py"]
    assert (done["modified"], done["removed"]) == ([".gitignore", "notes.txt"], ["old"])
    assert done["flagged"] == [".github/workflows/x.yml"]
    assert (repo / "notes.txt").read_text().split() == ["ONE", "two", "three", "four", "FIVE"]
    assert (repo / "tests/test_calc.py").read_text() == TESTS
    assert before.keys() - picture(repo).keys() == {"old"} and git_state(repo) == state
    now = (repo / "same").stat()
    assert (now.st_ino, now.st_mtime_ns) == (same.st_ino, same.st_mtime_ns)
    assert "nothing to change" in fm.text("apply", run)[0]
    fm("apply", run, "--undo")
    assert picture(repo) == before


def test_a_conflict_writes_nothing_unless_markers_are_asked_for(fm, repo):
    run = fm.accepted(write(repo, {"notes.txt": LINES}) and script())
    before = picture(write(repo, {"notes.txt": LINES.replace("five", "5")}))
    assert "notes.txt" in fm.error("apply", run) and picture(repo) == before
    assert fm("apply", run, "--markers")["conflicts"] == ["notes.txt"]
    assert "<<<<<<< yours\n5\n=======\nFIVE\n" in (repo / "notes.txt").read_text()


def test_a_git_branch_and_a_patch_hold_only_the_runs_own_change(fm, repo):
    head = commit(write(repo, {"notes.txt": LINES}))
    write(repo, {"notes.txt": LINES.replace("one", "ONE"), "draft": "x"})
    run = fm.accepted(script(shell(r"printf '\0\377' > 'b i'; chmod +x 'b i'; ln -s calc.py link")))
    before, state = picture(repo), git_state(repo)

    done = fm("apply", run, "--git-branch", "work")
    assert (done["overlaps"], done["untested"]) == (["notes.txt"], ["draft", "notes.txt"])
    assert "git switch --no-overwrite-ignore work && " in done["test_command"]
    assert git(repo, "rev-parse", "work^") == head
    assert git(repo, "show", "work:notes.txt").split() == ["one", "two", "three", "four", "FIVE"]
    assert "draft" not in git(repo, "ls-tree", "work")
    assert picture(repo) == before and git_state(repo)[1:] == state[1:]
    assert "already exists" in fm.error("apply", run, "--git-branch", "work")

    patch = fm.text("apply", run, "--patch")[0]
    fm("apply", run)
    applied = picture(repo)
    fm("apply", run, "--undo")
    git(repo, "apply", stdin=patch.encode())
    assert picture(repo) == applied and applied["b i"] == ("exec", b"\0\377")


def test_apply_writes_the_work_again_once_it_has_left_the_folder(fm, repo):
    commit(write(repo, {"notes.txt": LINES}))
    run = fm.accepted(script())
    done = fm("apply", run)
    assert (done["untested"], done["test_command"]) == ([], "")
    applied = picture(repo)

    git(repo, "stash", "-u")
    assert fm("apply", run)["modified"] == ["notes.txt"] and picture(repo) == applied
    git(repo, "switch", "-c", "side")
    commit(repo)
    git(repo, "switch", "trunk")
    write(repo, {"notes.txt": LINES.replace("five", "5")})
    assert "conflict in: notes.txt" in fm.error("apply", run)
    git(repo, "restore", ".")
    assert "Applied to" in fm.text("apply", run)[0] and picture(repo) == applied


def test_apply_follows_a_rename_or_writes_nothing_and_says_what_is_untested(fm, repo):
    tests = "def test_mine():\n    assert False\n"
    run = fm.accepted(write(repo, {"notes.txt": LINES}) and script())
    (repo / "notes.txt").unlink()
    before = picture(write(repo, {"unlike.txt": "Something else\n"}))
    assert "Markers cannot show it in notes.txt" in fm.error("apply", run, "--markers")
    assert picture(repo) == before

    write(repo, {"docs/moved.txt": LINES, "tests/test_mine.py": tests})
    out, err = fm.text("apply", run, "--markers")
    assert "You renamed notes.txt, so its changes go to docs/moved.txt." in out
    assert (repo / "docs/moved.txt").read_text() == LINES.replace("five", "FIVE")
    assert "what was tested, in: docs/moved.txt, notes.txt, tests/test_mine.py, unlike.txt" in err
    command = err.partition("To test it: ")[2]
    tried = subprocess.run(command, shell=True, env=os.environ | LEAN, capture_output=True)
    assert b"1 failed, 2 passed" in tried.stdout


def test_a_run_in_a_sub_package_obeys_the_repository_around_it(fm, tmp_path, repo):
    write(repo, {".gitignore": "local.cfg\ndist/\n", "pkg/notes.txt": LINES})
    write(repo, {".gitattributes": "notes.txt eol=crlf filter=mark\n"})
    git(repo, "init", "-q", "-b", "trunk")
    git(repo, "config", "filter.mark.clean", "sed s/^/:/")
    git(repo, "config", "filter.mark.smudge", "sed s/^://")
    commit(repo)
    git(repo, "worktree", "add", "-q", tmp_path / "linked")
    fm.repo = folder = write(tmp_path / "linked/pkg", {"local.cfg": "hush", ".env": "hush"})
    work = script(shell("cat local.cfg .env; mkdir dist; touch dist/built"))
    run = fm.run(work)
    assert "hush" not in fm.heard(fm.evidence(run)["main"]["snapshot"])
    fm("meeting", "decide", run["meeting"], "accept")

    assert "folkmoot trust" in fm.error("apply", run["run"], "--git-branch", "work")
    assert 'filter.mark.clean = "sed s/^/:/"' in fm.text("trust", folder)[0]
    fm("apply", run["run"], "--git-branch", "work")
    changed = git(repo, "diff", "--numstat", "trunk", "work").splitlines()
    assert changed == ["2\t0\tpkg/calc.py", "1\t1\tpkg/notes.txt", "9\t0\tpkg/tests/test_calc.py"]
    assert git(repo, "show", "work:pkg/notes.txt").endswith(":four\n:FIVE")
    git(folder, "apply", stdin=fm.text("apply", run["run"], "--patch")[0].encode())
    assert (folder / "notes.txt").read_bytes().endswith(b"four\r\nFIVE\r\n")
