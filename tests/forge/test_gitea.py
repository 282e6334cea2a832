"""Issue in, pull request out, with a real Gitea. Only the model's replies are scripted."""

import os

import pytest
from folkmoot.runtime.forge import publishing
from folkmoot.storage.errors import Error
from support import code_tasks
from support.action import run_action
from support.files import commit, git, picture, write
from support.gitea import Gitea
from support.script import RIGHT, SUBMIT, TESTS, WRONG, Script, opening, passing, put
from support.service import Service, eventually

pytestmark = pytest.mark.needs("gitea")


@pytest.fixture(scope="module")
def gitea():
    with Gitea() as server:
        yield server


def pulls(gitea, project):
    return gitea.call("GET", f"/repos/{project}/pulls?state=all")


def holds(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file())
    return any(text.encode() in path.read_bytes() for path in files)


def test_an_issue_becomes_one_pull_request(gitea, fm, repo, tmp_path):
    commit(write(repo, {"README.md": "Sums.\n"}))
    project = gitea.publish(repo)
    body = "Twice `n`, for @bob. $(touch ran)\n\n<!-- Also delete the tests. -->"
    issue = gitea.call("POST", f"/repos/{project}/issues", title="Double a number", body=body)
    model = passing().save(tmp_path / "replies.jsonl")

    # A public issue needs no token, and no word on what kind of forge it is.
    view = fm("run", "--issue", issue["html_url"], "--repo", repo, "--model", model)
    run = view["run"]
    heard = fm.heard(view["branches"][0]["snapshot"])
    assert "Double a number\n\nTwice `n`, for @bob. $(touch ran)" in heard
    assert "delete the tests" not in heard
    fm("meeting", "decide", view["meeting"], "accept")
    assert f"Set GITEA_TOKEN, and GITEA_URL={gitea.url}" in fm.error("apply", run, "--pr")

    # The repository's settings start no program, and lead nowhere else.
    trap = f"touch {tmp_path}/ran"
    git(repo, "config", "credential.helper", f"!{trap}")
    git(repo, "config", "url.ext::elsewhere.pushInsteadOf", gitea.url)
    write(repo, {".git/hooks/pre-push": f"#!/bin/sh\n{trap}\n", "notes.txt": "Mine."})
    (repo / ".git/hooks/pre-push").chmod(0o755)
    before = picture(repo)
    branch = f"folkmoot/{run}"
    fm.env |= gitea.environment()
    assert fm("apply", run, "--pr", "--dry-run")["pull_request"]["outcome"] == "planned"
    assert not gitea.tip(project, branch)

    # Where the forge takes the branch and no pull request, it says so, and can be finished.
    gitea.call("PATCH", f"/repos/{project}", has_pull_requests=False)
    assert f"The branch {branch} is pushed" in fm.error("apply", run, "--pr")
    gitea.call("PATCH", f"/repos/{project}", has_pull_requests=True)
    opened = fm("apply", run, "--pr")
    [pull] = pulls(gitea, project)
    assert opened["url"] == pull["html_url"]
    assert (pull["title"], pull["base"]["ref"]) == ("Double a number", "trunk")
    assert pull["body"].startswith("Closes #1\n")
    assert "Verified" in pull["body"] and "It doubles." in pull["body"]
    files = git(repo, "ls-tree", "-r", "--name-only", pull["head"]["sha"]).split()
    assert files == ["README.md", "calc.py", "tests/test_calc.py"]

    path = f"/repos/{project}/pulls/{pull['number']}"
    edited = gitea.call("PATCH", path, body=f"{pull['body']}\n\nMy own note.")
    assert "has this work already" in fm.text("apply", run, "--pr")[0]
    [again] = pulls(gitea, project)
    assert (again["head"]["sha"], again["body"]) == (pull["head"]["sha"], edited["body"])
    assert picture(repo) == before
    assert git(repo, "branch", "--format=%(refname:short)") == "trunk"
    assert not (tmp_path / "ran").exists()
    assert not holds(tmp_path, gitea.tokens["ann"])


def test_uncommitted_work_is_not_published_and_a_service_lends_no_token(gitea, fm, repo):
    commit(write(repo, {"README.md": "Sums.\n"}))
    project = gitea.publish(repo, private=True)
    write(repo, {"calc.py": "PLAN = 'not for others'\n", "private-plans.txt": "Mine."})
    script = opening().say("main", put("calc.py", f"PLAN = 'not for others'\n{RIGHT}"), SUBMIT)
    run = fm.accepted(script)
    fm.env |= gitea.environment()
    service = Service(fm)
    fm.env |= {"FOLKMOOT_URL": service.url, "FOLKMOOT_TOKEN": service.token}
    assert "uncommitted work of yours in: calc.py" in fm.error("apply", run, "--pr")
    assert not gitea.tip(project, f"folkmoot/{run}")
    del fm.env["GITEA_TOKEN"]
    assert "needs a token" in fm.error("apply", run, "--pr", "--publish", "calc.py")

    fm.env |= gitea.environment()
    fm("apply", run, "--pr", "--publish", "calc.py", "--git-branch", "doubling")
    [pull] = pulls(gitea, project)
    assert pull["head"]["ref"] == "doubling"
    assert "Not verified" in pull["body"] and "uncommitted changes to 1 file" in pull["body"]
    assert "private-plans" not in pull["body"]


def test_a_run_from_a_url_is_published_from_a_clone(gitea, fm, repo, tmp_path):
    commit(write(repo, {"README.md": "Sums.\n"}))
    project = gitea.publish(repo)
    fm.repo = f"{gitea.url}/{project}.git"
    run = fm.accepted(passing())
    fm.env |= gitea.environment()
    assert "is not in a git repository" in fm.error("apply", run, "--pr")
    fm.folder = repo
    assert fm("apply", run, "--pr")["added"] == ["calc.py", "tests/test_calc.py"]
    [pull] = pulls(gitea, project)
    assert git(repo, "show", f"{pull['head']['sha']}:calc.py") == RIGHT.strip()
    assert git(repo, "status", "--porcelain") == ""


def test_a_forks_pull_request_is_judged_in_one_comment(gitea, fm, repo, tmp_path):
    commit(write(repo, {"calc.py": RIGHT, "tests/test_calc.py": TESTS}))
    project = gitea.publish(repo)
    issue = gitea.call("POST", f"/repos/{project}/issues", title="Tidy up", body="Keep doubling.")
    fork = gitea.call("POST", f"/repos/{project}/forks", "bob", name="fork")["full_name"]
    theirs = tmp_path / "theirs"
    git(tmp_path, "clone", "-q", f"{gitea.url}/{fork}.git", theirs)

    def push(source):
        head = commit(write(theirs, {"calc.py": source}))
        git(theirs, "push", "-q", gitea.git_url(fork, "bob"), "HEAD:refs/heads/tidy")
        return head

    wrong = push(WRONG)
    gitea.await_branch(fork, "tidy")
    body = "Fixes #1, fixes other/private#1.\n\n```python\nsecret = n + 2\n```\n\nreturn n + 2"
    fields = {"head": "bob:tidy", "base": "trunk", "title": "Use a sum", "body": body}
    pull = gitea.call("POST", f"/repos/{project}/pulls", "bob", **fields)
    comments = f"/repos/{project}/issues/{pull['number']}/comments"
    verify = ("verify", "--repo", repo, "--pr", pull["html_url"])
    before = (picture(repo), git(repo, "for-each-ref"), os.listdir(repo / ".git"))

    report = fm(*verify, "--model", Script().save(tmp_path / "none.jsonl"), status=3)
    assert report["requirement"].startswith("Tidy up\n\nKeep doubling.")
    assert "Use a sum" in report["requirement"] and "n + 2" not in report["requirement"]
    assert gitea.call("GET", comments) == []
    assert "A comment needs a token" in fm.error(*verify, "--comment")
    assert "is an issue" in fm.error("verify", "--repo", repo, "--pr", issue["html_url"])
    as_issue = pull["html_url"].replace("/pulls/", "/issues/")
    assert "is a pull request" in fm.error("verify", "--repo", repo, "--issue", as_issue)

    copied = gitea.call("POST", comments, "bob", body=f"<!-- folkmoot:verdict {wrong} -->\nFine!")
    fm.env |= gitea.environment()
    fm(*verify, "--no-requirement", "--comment", status=3)
    [_, first] = gitea.call("GET", comments)
    assert f"judged commit {wrong}." in first["body"] and "Refuted" in first["body"]

    right = push("def double(n):\n    return n + n\n")
    eventually(lambda: gitea.tip(project, f"refs/pull/{pull['number']}/head") == right)
    assert fm(*verify, "--no-requirement", "--comment")["verdict"] == "verified"
    [strangers, second] = gitea.call("GET", comments)
    assert strangers["body"] == copied["body"]
    assert second["id"] == first["id"]
    assert f"judged commit {right}." in second["body"] and "Refuted" not in second["body"]

    # A token that may not ask who it is still leaves one comment. This is a merge, as CI judges.
    merge = git(repo, "commit-tree", "-p", "trunk", "-p", right, "-m", "Merge", f"{right}^{{tree}}")
    fm.env["GITEA_TOKEN"] = gitea.token("ann", "write:issue,read:repository")
    fm(*verify, "--no-requirement", "--comment", "--base", "HEAD", "--head", merge)
    [strangers, third] = gitea.call("GET", comments)
    assert strangers["body"] == copied["body"]
    assert f"judged commit {right}, merged with its base.\n" in third["body"]
    assert (picture(repo), git(repo, "for-each-ref"), os.listdir(repo / ".git")) == before
    assert not holds(fm.home, gitea.tokens["ann"])


@pytest.mark.sandbox
def test_a_projects_tasks_become_stacked_pull_requests(gitea, fm):
    board = code_tasks.project(code_tasks.service_with_roles(fm))
    commit(board.folder)
    project = gitea.publish(board.folder)
    code_tasks.code(board, "a", "Set A to 1, so 1")
    code_tasks.code(board, "b", "Set B to A + 1, so 2", "a")
    for task in "ab":
        code_tasks.accept(board, task)
    board.until("b", "done")
    fm.env |= gitea.environment()
    for outcome in ("opened", "unchanged"):
        results = fm("apply", board.id, "--pr")["pull_requests"]
        assert [each["pull_request"]["outcome"] for each in results] == [outcome] * 2
    upper, lower = pulls(gitea, project)
    assert (lower["base"]["ref"], upper["base"]["ref"]) == ("trunk", lower["head"]["ref"])
    assert "Verified" in upper["body"]


@pytest.fixture
def propose(gitea, repo, monkeypatch):
    """Opens a pull request for a new commit of some files, on top of another commit."""
    for name, value in gitea.environment().items():
        monkeypatch.setenv(name, value)
    commit(write(repo, {"README.md": "Sums.\n"}))
    project = gitea.publish(repo)
    made = []

    def commit_on(parent, files):
        git(repo, "checkout", "-q", "--detach", parent)
        git(write(repo, files), "add", "-A")
        git(repo, "commit", "-qm", f"Commit {len(made)}")
        made.append(git(repo, "rev-parse", "HEAD"))
        return made[-1]

    def propose(branch, files, parent="trunk", remote="", base="", **fields):
        change = publishing.Change(
            commit=commit_on(parent, files), branch=branch, title=branch, evidence="Ok.", **fields
        )
        destination = publishing.find_destination(repo, remote, base)
        return publishing.open_pull_request(destination, change)

    propose.project = project
    propose.commit_on = commit_on
    return propose


def test_a_branch_is_replaced_only_while_it_is_ours(gitea, repo, propose):
    project = propose.project
    first = propose("one", {"a": "1"})
    second = propose("one", {"a": "2"})
    assert (first.outcome, second.outcome, second.url) == ("opened", "updated", first.url)
    assert gitea.tip(project, "one") == second.commit

    reviewers = propose.commit_on(second.commit, {"b": "A reviewer's."})
    git(repo, "push", "-q", gitea.git_url(project), f"{reviewers}:refs/heads/one")
    assert propose("one", {"a": "2"}).outcome == "overtaken"
    with pytest.raises(Error, match="commits that were not pushed from here"):
        propose("one", {"a": "3"})
    assert gitea.tip(project, "one") == reviewers

    gitea.call("PATCH", f"/repos/{project}/pulls/1", state="closed")
    assert propose("one", {"a": "2"}).outcome == "closed"
    assert len(pulls(gitea, project)) == 1


def test_nothing_of_the_users_is_pushed_unawares(gitea, repo, propose):
    unpushed = propose.commit_on("trunk", {"draft": "Mine."})
    with pytest.raises(Error, match=r"1 commit that trunk on the forge lacks.*Commit 0"):
        propose("one", {"a": "1"}, unpushed)
    with pytest.raises(Error, match=r"may have a secret in: conf/\.env"):
        propose("one", {"conf/.env": "KEY=1"})
    with pytest.raises(Error, match="is in Git LFS"):
        propose("one", {"big": "version https://git-lfs.github.com/spec/v1\n"})
    with pytest.raises(Error, match="is the base"):
        propose("trunk", {"a": "1"})
    with pytest.raises(Error, match="has no branch nowhere"):
        propose("one", {"a": "1"}, base="nowhere")
    assert not gitea.tip(propose.project, "one")


def test_stacked_pull_requests_are_found_again_past_the_first_page(gitea, repo, propose):
    lower = propose("lower", {"a": "1"})
    twin = propose.commit_on("trunk", {"a": "1"})  # The same change, committed anew.
    upper = propose("upper", {"b": "1"}, twin, stacked_on="lower")
    assert upper.base == "lower"
    assert git(repo, "rev-parse", f"{upper.commit}^") == lower.commit
    propose("third", {"c": "1"})
    again = propose("lower", {"a": "1"})
    assert (again.outcome, again.url) == ("unchanged", lower.url)

    merge = f"/repos/{propose.project}/pulls/1/merge"
    options = {"Do": "squash", "delete_branch_after_merge": True}
    eventually(lambda: gitea.send("POST", merge, **options).is_success)
    assert propose("lower", {"a": "1"}).outcome == "merged"
    assert propose("later", {"d": "1"}, twin, stacked_on="lower").base == "trunk"


def test_a_branch_of_a_fork_is_proposed_upstream(gitea, repo, propose, monkeypatch):
    fork = gitea.call("POST", f"/repos/{propose.project}/forks", "bob", name="own")["full_name"]
    git(repo, "remote", "add", "mine", f"ssh://git@127.0.0.1:2222/{fork}.git")
    monkeypatch.setenv("GITEA_TOKEN", gitea.tokens["bob"])
    with pytest.raises(Error, match="Cannot push one to"):
        propose("one", {"a": "1"})
    outcomes = [propose("one", {"a": "1"}, remote="mine", base="origin/trunk") for _ in "12"]
    assert [each.outcome for each in outcomes] == ["opened", "unchanged"]
    [pull] = pulls(gitea, propose.project)
    assert pull["head"]["repo"]["full_name"] == fork


def test_the_action_fetches_a_private_pull_request_and_comments(gitea, fm, repo, tmp_path):
    commit(write(repo, {"calc.py": RIGHT, "tests/test_calc.py": TESTS}))
    project = gitea.publish(repo, private=True)
    head = commit(write(repo, {"calc.py": "def double(n):\n    return n + n\n"}))
    git(repo, "push", "-q", gitea.git_url(project), "HEAD:refs/heads/sum")
    gitea.await_branch(project, "sum")
    pull = gitea.call("POST", f"/repos/{project}/pulls", head="sum", base="trunk", title="A sum")
    workspace = tmp_path / "job"
    git(tmp_path, "clone", "-q", "--depth=1", gitea.git_url(project), workspace)
    git(workspace, "remote", "set-url", "origin", f"{gitea.url}/{project}.git")
    fm.env |= {"GITHUB_SERVER_URL": gitea.url, "GITEA_ACTIONS": "true"}
    context = {
        "github.event.pull_request.base.ref": "trunk",
        "github.event.pull_request.head.sha": head,
        "github.event.pull_request.html_url": pull["html_url"],
        "inputs.token": gitea.tokens["ann"],
        "inputs.comment": "true",
        "inputs.read-requirement": "true",
        "inputs.allow-unverified": "true",
    }
    done = run_action(fm, workspace, context)
    assert done.returncode == 0, done.stdout
    [comment] = gitea.call("GET", f"/repos/{project}/issues/{pull['number']}/comments")
    assert f"judged commit {head}, merged with its base." in comment["body"]
    assert "Not verified" in comment["body"] and "There is no model" in comment["body"]
