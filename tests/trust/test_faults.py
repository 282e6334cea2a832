"""Kills, and a machine that misbehaves. The model's replies are scripted."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from folkmoot.runtime.client import Error
from support.command import PROGRAM
from support.load import FORKED, SETTINGS, Load
from support.provider import Failure
from support.script import forking
from support.service import Service, eventually

pytestmark = pytest.mark.sandbox
# The real command, with a wall clock that is off by as many seconds as a file says.
SKEWED = """
import os, sys, time
file, real = sys.argv.pop(1), time.time
time.time = lambda: real() + float(os.readlink(file))
time.time_ns = lambda: int(time.time() * 1e9)
from folkmoot.runtime.cli.main import main
main()
"""


def outcome(view):
    return {b["id"]: (b["suspension"], b["tests"]) for b in view["branches"]}


def mounted(*mounts):
    return "bwrap", "--dev-bind", "/", "/", "--die-with-parent", *mounts, PROGRAM


@pytest.mark.timeout(400)
def test_twenty_kills_at_random_moments_lose_nothing_and_leave_nothing_running():
    harness = [sys.executable, Path(__file__).with_name("kills.py"), "20"]
    done = subprocess.run(harness, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "'kills': 20" in done.stdout and "'forked_run'" in done.stdout


def test_a_full_disk_is_refused_in_words_and_work_goes_on_once_there_is_room(fm, provider):
    fm.program = mounted("--size", str(8 << 20), "--tmpfs", fm.home)
    reached, release = provider.hold(("coder", "b1", 0))
    model = provider.serve(fm, forking())
    service = Service(fm)
    run = service.api.post("/api/runs", requirement="Double.", repo=str(fm.repo), model=model)
    assert reached.wait(120)
    (inner,) = (
        Path(f"/proc/{service.process.pid}/task/{service.process.pid}/children").read_text().split()
    )
    filler = Path(f"/proc/{inner}/root{fm.home}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(8 << 20))
    with pytest.raises(Error, match="disk is full"):
        service.api.post("/api/content", content=os.urandom(1 << 20).hex())
    release.set()
    eventually(lambda: service.http.get("/healthz").status_code != 200)
    filler.unlink()
    eventually(lambda: service.http.get("/healthz").status_code == 200)
    assert outcome(service.settled(run["run"])) == FORKED
    assert service.api.get("/api/store/check")["ok"]


def test_a_read_only_home_is_one_error_and_stays_as_it_was(fm):
    fm("snapshot", "take", fm.repo)
    fm.program = mounted("--ro-bind", fm.home, fm.home)
    for arguments in (["status"], ["serve", "--port", "0"]):
        assert "Read-only file system" in (said := fm.error(*arguments))
        assert "FOLKMOOT_HOME" in said


def test_a_backup_restores_into_a_volume_whose_parent_cannot_be_written(fm):
    taken = fm("snapshot", "take", fm.repo)["snapshot"]
    (copy := fm.folder / "copy").mkdir()
    fm("backup", copy)
    (home := fm.folder / "lib/folkmoot").mkdir(parents=True)
    (home / "lost+found").mkdir()
    fm.env["FOLKMOOT_HOME"] = str(home)
    fm.program = mounted("--ro-bind", home.parent, home.parent, "--bind", home, home)
    fm("restore", copy)
    assert not list(home.glob(".partial-*")) and home.stat().st_mode & 0o077 == 0
    assert fm("snapshot", "diff", taken, taken)["added"] == []


def test_jumps_of_the_clock_change_no_outcome(fm):
    def jump(seconds):
        (fm.folder / "next").symlink_to(str(seconds))
        (fm.folder / "next").replace(fm.folder / "skew")

    jump(0)
    fm.program = sys.executable, "-c", SKEWED, fm.folder / "skew"
    service = Service(fm, SETTINGS)
    load = Load(service, pause=1)
    load.start()
    with service.stream(type="model.called") as calls:
        for seconds in (-86_400, 86_400, -3600, 400 * 86_400, 0):
            next(calls)
            jump(seconds)
    load.finish()
    assert service.api.get("/api/store/check")["ok"] and service.metric("restarts_total") == 0


def test_a_provider_that_goes_down_pauses_the_run_which_then_goes_on(fm, provider):
    down = True

    def answer(request):
        fails = down and request.place[1] == "b1"
        return Failure(500, "Down.") if fails else provider.scripted(request)

    provider.answer, fm.env["FOLKMOOT_MODELS_RETRIES"] = answer, "1"
    assert "folkmoot resume" in fm.error(*fm.run_arguments(provider.serve(fm, forking())))
    down = False
    assert outcome(fm("resume", fm("status")["items"][0]["run"])) == FORKED


def test_of_two_services_started_at_once_on_one_home_one_serves(fm):
    both = [fm.start("serve", "--port", "0", "--json") for _ in range(2)]
    (loser,) = eventually(lambda: [process for process in both if process.poll() is not None])
    assert "is served already" in json.loads(fm.finish(loser, 1)[0])["detail"]
    assert fm("check")["ok"] and sum(process.poll() is None for process in both) == 1
