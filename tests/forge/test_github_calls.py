"""What is sent to GitHub and made of its answers. They are scripted, and never GitHub's own."""

import pytest
from folkmoot.runtime.forge import api, commenting, publishing, reading, tokens
from folkmoot.runtime.forge.addresses import Link, Repository
from folkmoot.runtime.forge.transfer import transfer
from folkmoot.storage.errors import Error
from support.files import commit, git, write
from support.scripted_github import Answer, GitHub

TOKEN = "a-token-for-these-tests"
ISSUE = "GET /repos/o/r/issues/1"
BOT = "github-actions[bot]"


@pytest.fixture
def github(monkeypatch):
    with GitHub() as server:
        monkeypatch.setenv("GH_HOST", server.url)
        monkeypatch.setenv("GH_ENTERPRISE_TOKEN", TOKEN)
        yield server


def read(server):
    return reading.read_issue(f"{server.url}/o/r/issues/1")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (Answer({"message": f"Bad {TOKEN}"}, 401), "GH_ENTERPRISE_TOKEN is not accepted"),
        (Answer({"message": "Resource not accessible"}, 403), "lacks the right"),
        (Answer({}, 403, {"x-ratelimit-remaining": 0}), "rate limit is reached"),
        (Answer(None, 429, {"retry-after": 7}), "Try again in 7 s"),
        (Answer({"message": "Not Found"}, 404), "not found"),
        (Answer({"message": "No", "errors": [{"message": "Why"}]}, 422), "422, No: Why"),
        (Answer(None, 502), "Try again later"),
        (Answer(["something else"]), "does not answer as GitHub or Gitea does"),
        (Answer({"title": "T", "pull_request": {}}), "is a pull request, not an issue"),
        (Answer({"title": "T", "body": "x" * 200_001}), "more than 200,000 characters"),
    ],
)
def test_a_refusal_names_its_cause(github, answer, said):
    github.answers[ISSUE] = answer
    with pytest.raises(Error, match=said) as caught:
        read(github)
    assert TOKEN not in str(caught.value)
    assert len(github.requests) == 1


def test_a_forge_that_is_away_is_named():
    with GitHub() as server:
        pass
    with pytest.raises(Error, match="cannot be reached: Connection refused"):
        read(server)


@pytest.mark.parametrize("status", [301, 302, 307])
def test_no_redirect_is_followed(github, repo, status):
    moved = Answer(None, status, {"Location": f"{github.url}/elsewhere"})
    github.answers = {ISSUE: moved, "GET /o/r.git/info/refs": moved}
    with pytest.raises(Error, match="redirects"):
        read(github)
    commit(repo)
    with transfer(api.connect(github.url), repo) as remote, pytest.raises(Error, match=str(status)):
        remote.fetch(Repository(github.url, "o", "r"), "refs/heads/trunk")
    assert [request.path for request in github.requests] == [ISSUE[4:], "/o/r.git/info/refs"]


def test_a_token_goes_to_no_host_that_a_url_or_a_remote_names(github, repo, monkeypatch):
    for name in ("GITHUB_TOKEN", "GH_TOKEN", "GITEA_TOKEN"):
        monkeypatch.setenv(name, TOKEN)
    with GitHub() as other:
        other.answers[ISSUE] = github.answers[ISSUE] = Answer({"title": "T", "body": None})
        assert read(other).text == read(github).text == "T"
        commit(repo)
        git(repo, "remote", "add", "origin", f"{other.url}/o/r.git")
        with pytest.raises(Error, match="needs a token"):
            publishing.find_destination(repo)
    assert {request.authorization for request in other.requests} == {""}
    assert [request.authorization for request in github.requests] == [f"token {TOKEN}"]


def test_gh_is_asked_only_for_what_it_has_stored(tmp_path, monkeypatch):
    write(tmp_path, {"gh": '#!/bin/sh\necho "${GH_ENTERPRISE_TOKEN:-stored}$3"\n'})
    (tmp_path / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", TOKEN)
    assert tokens.signed_in_with_gh("https://a.test").token == "stored--hostname=a.test"
    for site in ("http://a.test", "https://a.test:8443", "https://a.test/under"):
        assert tokens.signed_in_with_gh(site).token == ""


def comment(id, login, body):
    return {"id": id, "html_url": f"comment-{id}", "user": {"login": login}, "body": body}


@pytest.fixture
def submitted(github, repo):
    """A pull request with two pages of comments, and a token that may not ask who it is."""
    head = commit(repo)
    side = {"ref": "topic", "sha": head}
    pull = {"number": 1, "html_url": "", "title": "", "state": "open", "head": side, "base": side}
    marked = f"<!-- folkmoot:verdict {head} -->\nEarlier."
    pages = {
        "1": Answer([comment(1, "stranger", marked)], 200, {"Link": '<x>; rel="next"'}),
        "2": Answer([comment(2, BOT, "Another job's."), comment(3, BOT, marked)]),
    }
    github.answers = {
        "GET /user": Answer({"message": "Resource not accessible by integration"}, 403),
        "GET /repos/o/r/pulls/1": Answer(pull),
        "GET /repos/o/r/issues/1/comments": lambda request: pages[request.query["page"]],
        "POST /repos/o/r/issues/1/comments": Answer(comment(4, BOT, ""), 201),
        "PATCH /repos/o/r/issues/comments/3": Answer(comment(3, BOT, "")),
    }
    forge = api.connect(github.url)
    link = Link(Repository(github.url, "o", "r"), "pull request", 1)
    return reading.Submitted(forge, repo, link, forge.pull_request(link), head, head, head)


def writes(github):
    return [f"{r.method} {r.path.split('/', 4)[4]}" for r in github.requests if r.method != "GET"]


def test_a_job_of_actions_edits_its_own_comment(github, submitted, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert commenting.keep_comment(submitted, "Verified").url == "comment-3"
    assert writes(github) == ["PATCH issues/comments/3"]
    assert f"judged commit {submitted.head}.\n\nVerified" in github.requests[-1].body["body"]


def test_an_app_replaces_its_own_comment(github, submitted):
    assert commenting.keep_comment(submitted, "Verified").url == "comment-4"
    assert writes(github) == ["POST issues/1/comments", "DELETE issues/comments/3"]


def test_a_late_verdict_leaves_that_on_the_newest_commit(github, submitted, repo, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    other = commit(write(repo, {"a": "1"}))
    late = reading.Submitted(**vars(submitted) | {"head": other, "judged": other})
    assert commenting.keep_comment(late, "Verified").is_overtaken
    assert writes(github) == []


def test_the_commands_say_what_is_missing(fm, repo):
    assert "is not the URL of an issue" in fm.error("run", "--issue", "12")
    url = "http://127.0.0.1:1/o/r/pull/1"  # Refused before any call.
    assert "is a pull request, not an issue" in fm.error("run", "--issue", url)
    assert "--comment needs --pr" in fm.text("verify", "--comment", status=2)[1]
    commit(repo)
    with pytest.raises(Error, match="has no git remote"):
        publishing.find_destination(repo)
    git(repo, "remote", "add", "origin", "/some/folder")
    with pytest.raises(Error, match="no repository on GitHub or Gitea"):
        publishing.find_destination(repo)
