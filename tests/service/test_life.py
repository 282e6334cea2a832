import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.command import PROGRAM, Folkmoot, branches
from support.files import commit, git, write
from support.marks import heavy
from support.script import RIGHT, forking, passing
from support.service import Service


def test_the_first_start_makes_a_token_and_sigterm_ends_open_streams(fm):
    service = Service(fm, token="")
    assert "is served already" in fm.error("serve", "--port", "0")
    with service.stream() as events, ThreadPoolExecutor() as pool:
        poll = pool.submit(service.http.get, "/api/inbox?wait=60")
        service.api.post("/api/users", name="kim")
        next(events)
        service.stop()
        list(events)  # Raises if the stream was cut, and not ended.
        assert poll.result().json()["items"] == []
    assert service.log()[-1]["message"] == "stopped"
    assert all({"time", "level", "message"} <= line.keys() for line in service.log())
    assert not [line for line in service.log() if line["level"].lower() == "error"]

    service.start()
    assert service.said["token"] is None
    assert service.http.get("/api/runs").status_code == 200


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_start_takes_up_every_run_unasked(fm, how):
    service = Service(fm, "[service]\nruns = 1\n")
    runs = [service.begin(forking()), service.begin(passing())]
    service.event("run.executing")
    assert service.metric("runs_queued") == 1
    service.restart(how)
    for run in runs:
        assert service.api.get(f"/api/meetings/{service.meeting(run)}")["recommended"]
    assert [line["recovered"] for line in service.log() if line["message"] == "serving"] == [0, 2]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("count", [5, *heavy(50)])
def test_many_replayed_runs_at_once_all_reach_their_meetings(fm, count):
    service = Service(fm, "[service]\nruns = 50\nrate = 1000\n")
    with service.stream(type="meeting.opened") as opened, ThreadPoolExecutor(50) as pool:
        runs = set(pool.map(service.begin, [passing()] * count))
        assert {next(opened)["run"] for _ in range(count)} == runs
    for run in runs:
        assert branches(service.api.get(f"/api/runs/{run}"))["main"]["passes"]
    assert service.metric("restarts_total") == 0


@pytest.mark.needs("curl")
def test_curl_alone_takes_a_requirement_to_an_accepted_branch(service):
    def curl(path, body=None):
        line = ["curl", "-sS", "--fail-with-body", "-H", f"Authorization: Bearer {service.token}"]
        line += ["-H", "Content-Type: application/json", "-d", json.dumps(body)] if body else []
        return json.loads(subprocess.check_output([*line, service.url + path]))

    model = forking().save(service.fm.folder / "curl.jsonl")
    job = {"requirement": "Double a number.", "repo": str(service.fm.repo), "model": model}
    run, step = curl("/api/runs", job)["run"], {"cursor": 0, "settled": False}
    while not step["settled"]:
        step = curl(f"/api/runs/{run}/follow?wait=60&cursor={step['cursor']}")
    assert curl(f"/api/meetings/{run}")["recommended"] == "b1"
    assert curl(f"/api/meetings/{run}/decisions", {"decision": "accept", "target": "b1"})["closed"]
    view = curl(f"/api/runs/{run}")
    assert view["state"] == "suspended" and branches(view)["main"]["passes"]


@pytest.mark.sandbox
def test_another_machine_starts_from_a_git_url_and_brings_a_patch_home(service, tmp_path, repo):
    write(repo, {"README.md": "Sums.\n"})
    commit(repo)
    model = passing().save(tmp_path / "replies.jsonl")
    with Folkmoot(tmp_path, repo) as far:
        far.env |= {"FOLKMOOT_URL": service.url, "FOLKMOOT_TOKEN": service.token}
        start = far.start
        elsewhere = ("bwrap", "--dev-bind", "/", "/", "--unshare-uts", "--hostname", "laptop")
        far.start = lambda *arguments: start(*arguments, program=(*elsewhere, PROGRAM))
        assert "GIT-URL" in far.error("run", "Double a number.", "--repo", repo, "--model", model)
        run = far("run", "Double a number.", "--repo", repo.as_uri(), "--model", model)["run"]
        far("meeting", "decide", run, "accept")
        assert "--patch" in far.error("apply", run)
        (tmp_path / "work.patch").write_text(far.text("apply", run, "--patch")[0])
        far.env["FOLKMOOT_TOKEN"] = "stale"
        assert "token" in far.error("status")
        assert not far.home.exists()
    assert not (repo / "calc.py").exists()
    git(repo, "apply", str(tmp_path / "work.patch"))
    assert (repo / "calc.py").read_text() == RIGHT
