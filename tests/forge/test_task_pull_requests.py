"""A pull request for each of a project's tasks, with a real Gitea. Plugins play the roles."""

import pytest
from support.code_tasks import merge, project, service_with_roles
from support.files import commit, git
from support.gitea import Gitea
from support.service import eventually

pytestmark = [pytest.mark.needs("gitea"), pytest.mark.sandbox]


def test_each_task_gets_a_pull_request_and_is_delivered_once_that_is_merged(fm):
    board = project(service_with_roles(fm))
    commit(board.folder)
    merge(board, "a", "Set A to 1, so 1")
    merge(board, "b", "Set B to A + 1, so 2", "a")
    merge(board, "c", "Set C to 3, so 3")
    with Gitea() as gitea:
        repository = gitea.publish(board.folder)
        fm.env |= gitea.environment()

        def outcomes():
            results = fm("apply", board.id, "--pr")["pull_requests"]
            return {each["change"]: each["pull_request"]["outcome"] for each in results}

        assert outcomes() == {"a": "opened", "b": "opened", "c": "opened"}
        a, b, c = (gitea.call("GET", f"/repos/{repository}/pulls/{n}") for n in (1, 2, 3))
        assert [pull["base"]["ref"] for pull in (a, b, c)] == ["trunk", a["head"]["ref"], "trunk"]
        assert c["title"] == "Set C to 3, so 3" and "This commit was tested as it is." in c["body"]
        assert "It builds on: a." in b["body"] and "Set B to A + 1, so 2" in b["body"]
        assert set(outcomes().values()) == {"unchanged"}

        squash = {"Do": "squash", "MergeTitleField": "Three", "MergeMessageField": "No more."}
        path = f"/repos/{repository}/pulls/3/merge"
        eventually(lambda: gitea.send("POST", path, **squash).is_success)
        git(board.folder, "pull", "-q", "--ff-only", gitea.git_url(repository), "trunk")
        line = fm("project", "sync", board.id)
        assert [change["name"] for change in line["changes"]] == ["a", "b"]
        assert outcomes() == {"a": "updated", "b": "updated"}
