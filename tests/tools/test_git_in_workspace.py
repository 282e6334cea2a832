"""The git repository that an agent's command finds."""

import shutil
from dataclasses import replace

import distributed
import msgspec
import pytest
from folkmoot.actors.agents.shell_request import ShellRequest
from folkmoot.actors.settings.run import Cluster, RunSettings, Sandbox
from folkmoot.actors.tools import cluster
from folkmoot.actors.tools.executor import execute
from folkmoot.actors.tools.toolbox import RunCommand
from folkmoot.actors.tools.workspace_request import ExecutionContext
from folkmoot.storage.content import trees
from folkmoot.storage.files import git as folkmoot_git
from folkmoot.storage.files.user_folders import scan_user_folder
from folkmoot.storage.files.workspaces import Workspaces
from folkmoot.storage.test_repository import surroundings
from support.bench import new_job
from support.files import commit, git, write
from support.sandboxes import EACH

WORK = "echo changed > a.py; echo new > 'new file.py'; rm gone.py"


class Agent:
    def __init__(self, store, home, repo, kind, *, sees_start=True):
        home.mkdir()
        self.tree = scan_user_folder(store, home, repo).tree if sees_start else trees.EMPTY
        settings = RunSettings(
            repo=str(repo),
            sandbox=Sandbox(kind=kind),
            head=folkmoot_git.head(repo),
            start=scan_user_folder(store, home, repo).tree,
            surroundings=surroundings.of_folder(store, home, repo),
        )
        workspaces = Workspaces(store, home / "workspaces")
        self.context = ExecutionContext(store, workspaces, home, settings, new_job())
        self.sees_start = sees_start

    def run(self, line, *, ok=True):
        request = ShellRequest(
            self.tree, RunCommand(line), "a", "coder", 9999, None, [], "", False, self.sees_start
        )
        outcome = execute(self.context, request)
        assert outcome.result.ok == ok, outcome.result.output
        self.tree = outcome.tree
        return outcome.result.output


@pytest.fixture
def origin(repo):
    for number in range(2):
        files = {"a.py": f"A = {number}\n", "gone.py": "", "edited.py": ""}
        commit(write(repo, files | {f"pkg/{name}": text for name, text in files.items()}))
    return repo


@pytest.mark.parametrize("kind", EACH)
@pytest.mark.parametrize("layout", ["plain", "sub-folder", "worktree", "no commit", "no git"])
def test_git_shows_the_history_and_only_the_agents_work(store, tmp_path, origin, layout, kind):
    repo = {"plain": origin, "sub-folder": origin / "pkg"}.get(layout, tmp_path / layout)
    has_history = not layout.startswith("no")
    if layout == "worktree":
        git(origin, "worktree", "add", "-q", repo)
    write(repo, {"a.py": "A = 1\n", "gone.py": "", "edited.py": "by the user", "untracked.py": ""})
    write(origin, {"edited.py": "by the user", "untracked.py": ""})
    if layout == "no commit":
        git(repo, "init", "-q")
    agent = Agent(store, tmp_path / "home", repo, kind)

    assert agent.run("git status --short") == ""
    assert agent.run("git log --format=%an").split() == ["Folkmoot", *["Test"] * 2 * has_history]
    if has_history:
        assert "(Test " in agent.run("git blame a.py")
        assert "-A = 0\n+A = 1" in agent.run("git show HEAD~ -- a.py")
    agent.run(WORK)
    assert agent.run("git status --short") == ' M a.py\n D gone.py\nAM "new file.py"\n'
    assert "+changed" in (diff := agent.run("git diff")) and "+new" in diff


@pytest.mark.parametrize("kind", EACH)
@pytest.mark.parametrize("folder", [".", "pkg"])
def test_nothing_that_an_agent_does_with_git_loses_its_work(store, tmp_path, origin, folder, kind):
    agent = Agent(store, tmp_path / "home", origin / folder, kind)
    assert agent.run("git rev-parse HEAD").strip() == git(origin, "rev-parse", "HEAD")
    agent.run(WORK)
    work = agent.tree
    assert agent.run("git stash -q; cat a.py; git stash pop -q").startswith("A = 1\n")
    lines = [
        "git stash",
        "git commit -am Work",
        "git switch -c side; git commit -am Work; git switch main",
        "git commit -am Work; git checkout HEAD~",
    ]
    if folder == ".":
        lines.append("git stash -u; git checkout HEAD~; touch .git/index.lock")
    for line in lines:
        assert "lasts for one command" in agent.run(line)
        assert agent.tree == work, line
    assert "as they were before" in agent.run("git stash; echo other > a.py", ok=False)
    assert agent.tree == work
    assert agent.run("cat a.py") == "changed\n"


@pytest.mark.sandbox
@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_what_the_user_has_not_committed_is_no_work_of_the_agent(store, tmp_path, repo, hashes):
    git(repo, "init", "-q", f"--object-format={hashes}")
    if hashes == "sha1":
        commit(write(repo / "module", {"inner.py": ""}))
    files = {".gitattributes": "*.bat text eol=crlf", "a.bat": "a\r\n", "gone": "", "tool": ""}
    commit(write(repo, files))
    (repo / "gone").unlink()
    (repo / "tool").chmod(0o755)
    agent = Agent(store, tmp_path / "home", repo, "auto")
    assert agent.run("git status --short; git show --format= --name-status") == "D\tgone\nM\ttool\n"


@pytest.mark.parametrize("kind", EACH)
def test_an_agents_hooks_and_settings_start_nothing_outside(store, tmp_path, origin, kind):
    agent = Agent(store, tmp_path / "home", origin, kind)
    program = f"touch {tmp_path}/ran"
    agent.run(
        f"""git config core.fsmonitor '{program}'; git config filter.x.clean '{program}; cat'
        mkdir .git/hooks; printf '#!/bin/sh\\n{program}' > .git/hooks/post-index-change
        chmod +x .git/hooks/*; echo '* filter=x' > .gitattributes; echo changed > a.py
        cp -r .git pkg; git stash"""
    )
    assert agent.run("git config core.fsmonitor; cat a.py") == "changed\n"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", EACH)
def test_the_rest_of_the_repository_can_only_be_read(store, tmp_path, origin, kind):
    agent = Agent(store, tmp_path / "home", origin / "pkg", kind)
    agent.run("echo changed > ../a.py", ok=False)
    assert agent.run("cat ../a.py") == "A = 1\n"


@pytest.mark.parametrize("kind", EACH)
@pytest.mark.parametrize("folder", [".", "pkg"])
def test_a_strict_tester_finds_nothing_of_the_starting_code(store, tmp_path, origin, folder, kind):
    agent = Agent(store, tmp_path / "home", origin / folder, kind, sees_start=False)
    agent.sees_start = True  # The workspace has served another role.
    agent.run("git status")
    agent.sees_start = False
    agent.run("echo mine > test_it.py")
    assert agent.run("git status --short") == "AM test_it.py\n"
    objects = agent.run("git cat-file --batch-all-objects --batch; cat ../a.py || true")
    assert "A = " not in objects and "gone.py" not in objects and "Work" not in objects


@pytest.mark.sandbox
def test_a_cluster_worker_that_lacks_the_repository_is_sent_its_history(store, tmp_path, origin):
    agent = Agent(store, tmp_path / "home", origin / "pkg", "auto")
    agent.run(WORK)
    here = agent.run("git log; git diff")
    shutil.rmtree(origin)
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(
        n_workers=1, processes=False, local_directory=tmp_path / "dask", **options
    ) as workers:
        where = Cluster(workers.scheduler_address)
        settings = msgspec.structs.replace(agent.context.settings, cluster=where)
        agent.context = replace(agent.context, settings=settings)
        with cluster._client(where) as client:
            assert agent.run("git log; git diff") == here
            transfers = sum("bytes" in event for _, event in client.get_events("folkmoot"))
            agent.run("git blame a.py")
            events = client.get_events("folkmoot")
            assert 0 < transfers == sum("bytes" in event for _, event in events)
