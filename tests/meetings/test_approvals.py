import re
import signal
import subprocess

import pytest
from folkmoot.actors.safety import approvals
from folkmoot.actors.settings.run import RunSettings
from folkmoot.runtime.client import Error
from folkmoot.storage.db.store import Store
from support.command import branches
from support.script import RIGHT, SUBMIT, call, online, opening, put, shell
from support.service import Service

pytestmark = pytest.mark.sandbox
PASSWORD = "tr0ub4dor-horse"


def test_a_denied_write_waits_through_a_restart_and_after_a_grant_never_asks_again(fm):
    (cache := fm.folder / "cache").mkdir()
    service = Service(fm, f'[sandbox]\nread = ["{cache}"]\n')
    line = shell(f"echo try >> local.txt && echo entry >> {cache}/log")
    run = service.begin(opening().say("main", line).say("main", line).code("main", RIGHT))
    request = service.request(run)
    assert request["need"] == {"kind": "write", "path": str(cache), "hosts": []}
    assert "Read-only file system" in request["said"]
    assert any(a["kind"] == "permission_request" for a in service.audit() if "kind" in a)

    service.restart(signal.SIGKILL)
    view = service.api.get(f"/api/runs/{run}")
    assert branches(view)["main"]["state"] == "active" and not view["meeting"]
    [listed] = fm("approvals")["items"]
    assert listed.pop("subject")["repo"] == str(fm.repo)
    assert listed == request and service.metric("approvals_waiting") == 1
    fm("approvals", "allow", request["id"][:6], "--for", "run")
    main = branches(service.settled(run))["main"]
    assert main["passes"] and (cache / "log").read_text() == "entry\n" * 2
    assert service.api.pull(f"{main['snapshot']}#local.txt") == "try\n" * 2
    assert len(fm("approvals", "--all")["items"]) == 1
    assert "was allowed by " in fm.error("approvals", "deny", request["id"])


def test_one_reply_with_two_requests_appends_once_and_runs_only_what_is_allowed(fm):
    service = Service(fm)
    calls = shell("echo line >> log"), online("touch yes"), online("touch no")
    run = service.begin(opening().say("main", *calls).code("main", RIGHT))
    first = service.request(run)
    service.restart(signal.SIGKILL)
    service.answer(first, "allow")
    service.answer(service.request(run), "deny")
    snapshot = branches(service.settled(run))["main"]["snapshot"]
    assert service.api.get(f"/api/snapshots/{snapshot}")["files"] == ["calc.py", "log", "yes"]
    assert service.api.pull(f"{snapshot}#log") == "line\n"
    assert re.search(r"It needs to reach \S+.*: denied\.", service.heard(snapshot))


def test_a_grant_covers_a_line_only_if_it_covers_every_part(service):
    asks = ["true && rm f", "true > f", "true $(rm f)", "PATH=. true", "true `rm f`", "true; ("]
    calls = map(online, ["true", "true", "true  2>&1 | true", *asks])
    run = service.begin(opening().say("main", *calls).code("main", RIGHT))
    service.answer(service.request(run), "allow", scope="run")
    for line in asks:
        request = service.request(run)
        assert request["command"] == line
        service.answer(request, "deny")
    assert branches(service.settled(run))["main"]["passes"]


def test_a_host_opens_on_a_grant_which_expires_or_is_revoked(service):
    port = service.url.rpartition(":")[2]
    probe = f"python -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'"

    def begin(line):
        named = call("run_command", command=line, hosts=[f"127.0.0.1:{port}"])
        return service.begin(opening().say("main", shell(f"{probe} #"), named).code("main", RIGHT))

    def exits(run):
        heard = service.heard(branches(service.settled(run))["main"]["snapshot"])
        return [line for line in heard.splitlines() if line.startswith("[exit")]

    run = begin(probe)
    grant = service.answer(
        service.request(run), "allow", scope="always", patterns=["python -c 'import s*"]
    )
    assert exits(run) == ["[exit code 1]", "[exit code 0]"]
    assert exits(begin(f"{probe} again")) == ["[exit code 0]"] * 2
    service.fm("approvals", "revoke", grant["request"]["id"])
    run = begin(probe)
    service.answer(service.request(run), "allow", scope="always", seconds=1e-6)
    service.settled(run)
    assert not [g for g in service.fm("approvals", "grants")["items"] if not g["run"]]
    service.answer(service.request(begin(probe)), "deny")


def test_a_person_mends_the_cause_and_retries(service, tmp_path):
    (gate := tmp_path / "gate").write_text("#!/bin/sh\necho through\n")
    script = opening().say("main", shell(str(gate))).code("main", RIGHT)
    run = service.begin(script, {"sandbox": {"read": [str(tmp_path)]}})
    request = service.request(run)
    gate.chmod(0o755)
    service.answer(request, "retry")
    assert "through" in service.heard(branches(service.settled(run))["main"]["snapshot"])


def test_a_password_is_used_once_and_kept_nowhere(fm, provider):
    ask = "python -c 'import getpass; p = getpass.getpass(); print(\"got\", len(p), p)'"
    script = opening().say("main", shell(ask)).say("main", shell(f"{ask} > stolen"))
    model = provider.serve(fm, script.say("main", put("calc.py", RIGHT)).say("main", SUBMIT))
    service = Service(fm)
    run = service.api.post("/api/runs", requirement="Double.", repo=str(fm.repo), model=model)[
        "run"
    ]
    request = service.request(run)
    with pytest.raises(Error, match="more than once"):
        service.answer(request, "allow", scope="run", password=PASSWORD)
    process = fm.start("approvals", "allow", request["id"], stdin=subprocess.PIPE)
    process.communicate(f"{PASSWORD}\n")
    service.answer(service.request(run), "allow", password=PASSWORD)
    assert branches(service.settled(run))["main"]["passes"]
    service.stop()

    sent = "".join(request.text for request in provider.requests)
    assert f"got {len(PASSWORD)} [password]" in sent and "none of its changes were kept" in sent
    assert PASSWORD not in sent
    for path in (path for path in fm.folder.rglob("*") if path.is_file()):
        assert PASSWORD.encode() not in path.read_bytes(), path
    store = Store(fm.home / "store")  # Its objects are compressed.
    objects = list(stored_objects(store))
    store.close()
    assert any(b"[password]" in data for data in objects)
    assert not any(PASSWORD.encode() in data for data in objects)


def stored_objects(store):
    with store.read() as txn:
        keys = [key for key, _ in txn.cursor() if key.startswith(b"object:")]
    return (store.get(key.partition(b":")[2].decode()) for key in keys)


def test_with_nobody_there_the_policy_answers(fm):
    script = opening().say("main", online("echo reached")).code("main", RIGHT)
    assert "denied" in fm.heard(branches(fm.run(script))["main"]["snapshot"])
    fm.settings('[approvals]\nunattended = "allow-network"\n')
    assert "reached" in fm.heard(branches(fm.run(script))["main"]["snapshot"])
    fm.settings('[approvals]\nunattended = "wait"\ntimeout = 0.2\n')
    assert branches(fm.run(script))["main"]["passes"]
    assert [r["by"] for r in fm("approvals", "--all")["items"]] == ["policy", "policy", "time-out"]


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("OSError: [Errno 101] Network is unreachable", "network"),
        ("curl: (6) Could not resolve host: example.com", "network"),
        ("npm error code EAI_AGAIN", "network"),
        ("[sudo] password for kim: ", "password"),
        ("fatal: could not read Password for 'https://kim@example.com'", "password"),
        ("touch: cannot touch '/usr/x': Read-only file system", "write"),
        ("def login(password: str):", None),
        ("bash: ./run.sh: Permission denied", None),
        ("{home}/store: Permission denied", None),
        ("{home}/../repo/calc.py: Permission denied", None),
        ("{home}/..: Read-only file system", None),
    ],
)
def test_denials_are_told_from_other_failures(tmp_path, repo, line, kind):
    (home := tmp_path / "home").mkdir()
    found = approvals.denial(line.format(home=home), RunSettings(repo=str(repo)), home)
    assert (found and found[0].kind) == kind
