import json
import re
import socket

import httpx2
import pytest
from folkmoot.runtime.client import Client, Error
from support.script import passing
from support.service import Service, bearer


def refusal(response, status):
    assert response.status_code == status, response.text
    body = response.json()
    assert body["error"] and body["detail"] and "hint" in body
    return f"{body['detail']} {body['hint']}"


def routes(service):
    for path, methods in service.api.get("/openapi.json")["paths"].items():
        yield from ((method.upper(), re.sub(r"{\w+}", "x", path)) for method in methods)


def test_only_health_and_metrics_answer_without_a_token(service):
    with httpx2.Client(base_url=service.url) as stranger:
        asked = {route: stranger.request(*route).status_code for route in routes(service)}
        refusal(stranger.get("/openapi.json"), 401)
        assert "wrong" in refusal(stranger.get("/api/runs", headers=bearer("guess")), 401)
    assert len(asked) > 40
    assert {path for (_, path), status in asked.items() if status != 401} == {
        "/healthz",
        "/metrics",
    }


def test_each_level_can_do_its_share_and_no_more(service):
    meeting = service.meeting(service.begin(passing()))
    viewer, reviewer = (
        Client(service.url, service.api.post("/api/users", name=level, level=level)["token"])
        for level in ("viewer", "reviewer")
    )
    folder = str(service.fm.repo)
    owners = [
        ("/api/runs", {"requirement": "More.", "repo": folder}),
        ("/api/users", {"name": "friend", "level": "owner"}),
        ("/api/users/viewer/token", {}),
        ("/api/agents", {"id": "friend"}),
        ("/api/tools/list_files", {"dir": folder, "args": {}}),
        ("/api/snapshots", {"dir": folder}),
        ("/api/trust", {"repo": folder}),
    ]
    reviewers = [
        (f"/api/meetings/{meeting}/notes", {"text": "Fine."}),
        (f"/api/meetings/{meeting}/decisions", {"decision": "accept"}),
    ]
    for person, denied in ((viewer, owners + reviewers), (reviewer, owners)):
        assert person.get(f"/api/meetings/{meeting}")["open"]
        for path, fields in denied:
            with pytest.raises(Error) as error:
                person.post(path, **fields)
            assert error.value.code == "denied", path
    for path, fields in reviewers:
        reviewer.post(path, **fields)
    assert "reviewer" in viewer.get(f"/api/meetings/{meeting}")["decisions"][0]["by"]


def test_tokens_are_stored_hashed_and_can_be_revoked(service):
    def status(token):
        return service.http.get("/api/me", headers=bearer(token)).status_code

    first = service.fm("user", "add", "kim", "--level", "Reviewer")["token"]
    assert status(first) == 200
    second = service.api.post("/api/users/kim/token")["token"]
    assert (status(first), status(second)) == (401, 200)
    files = [path for path in service.fm.home.rglob("*") if path.is_file()]
    for path in [*files, service.fm.folder / "service.log"]:
        held = path.read_bytes()
        assert not any(token.encode() in held for token in (first, second, service.token)), path
    service.fm("user", "remove", "kim")
    assert status(second) == 401


def test_foreign_hosts_and_origins_are_refused(service):
    get = service.http.get
    assert "allowed_hosts" in refusal(get("/healthz", headers={"Host": "evil.example"}), 403)
    for origin in ("http://evil.example", "null", "http://127.0.0.1:1"):
        refusal(get("/api/runs", headers={"Origin": origin}), 403)
    assert get("/api/runs", headers={"Origin": service.url}).status_code == 200


@pytest.mark.parametrize(
    ("body", "kind", "status", "said"),
    [
        (b'{"content": 1}', "text/plain", 415, "application/json"),
        (b'{"content": ', "application/json", 400, "JSON"),
        (b'{"content": "\xff"}', "application/json", 400, "UTF-8"),
        (b"[]", "application/json", 400, "object"),
        (b'{"content": 1, "raeders": []}', "application/json", 400, "readers"),
        (b'{"content": 1, "readers": 3}', "application/json", 400, "readers"),
        (b'{"content": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "application/json", 400, "32"),
        (b'{"content": "' + b"x" * (9 << 20) + b'"}', "application/json", 413, "8 MiB"),
    ],
    ids=["type", "cut", "bytes", "list", "typo", "field", "deep", "large"],
)
def test_a_bad_body_is_refused_with_its_cause(service, body, kind, status, said):
    response = service.http.post("/api/content", content=body, headers={"Content-Type": kind})
    assert said in refusal(response, status)


def test_wrong_routes_explain_themselves(service):
    assert "openapi.json" in refusal(service.http.get("/api/nothing"), 404)
    refusal(service.http.put("/api/runs"), 405)
    assert "ffff" in refusal(service.http.get("/api/runs/ffff"), 404)


def test_a_post_with_a_key_happens_once(service):
    model = passing().save(service.fm.folder / "once.jsonl")
    fields = {"requirement": "Once.", "repo": str(service.fm.repo), "model": model}

    def post(path, key, /, **fields):
        return service.http.post(path, json=fields, headers={"Idempotency-Key": key})

    before = len(service.api.get("/api/runs")["items"])
    run = post("/api/runs", "a", **fields).json()["run"]
    assert post("/api/runs", "a", **fields).json()["run"] == run
    assert len(service.api.get("/api/runs")["items"]) == before + 1
    refusal(post("/api/runs", "a", **fields | {"requirement": "Other."}), 422)

    decide = f"/api/meetings/{service.meeting(run)}/decisions"
    first, second = (post(decide, "b", decision="accept") for _ in range(2))
    assert first.status_code == 200 and first.json() == second.json()
    refusal(post(decide, "c", decision="accept"), 409)

    for _ in range(2):
        assert (
            post("/api/store/backups", "d", path=str(service.fm.folder / "once")).status_code == 200
        )
    assert post("/api/users", "e", name="passing").status_code == 200
    service.http.delete("/api/users/passing").raise_for_status()
    assert "revoked" in refusal(post("/api/users", "e", name="passing"), 409)

    (service.fm.folder / "code/found/.git").mkdir(parents=True)
    task = service.api.post("/api/projects/general/tasks", title="Moves")["id"]
    for _ in range(2):
        found = post("/api/discoveries", "h", dir=str(service.fm.folder / "code")).json()
        assert [project["id"] for project in found["items"]] == ["found"]
        moved = post(f"/api/projects/general/tasks/{task}/move", "i", to="found").json()
        assert moved["project"] == "found"

    skill = "---\nname: brew\ndescription: Tea.\n---\nBoil."
    post("/api/skills/brew", "f", text=skill, status="draft")
    post("/api/skills/brew", "g", status="active")
    assert post("/api/skills/brew", "f", text=skill, status="draft").json()["status"] == "active"


def test_paging_gives_each_item_once(service):
    for number in range(5):
        service.api.post("/api/users", name=f"paged{number}")
    for path in ("/api/users", "/api/log", "/api/cards"):
        whole, seen, after = service.api.get(path, limit=1000)["items"], [], {}
        while len(seen) < len(whole):
            page = service.api.get(path, limit=2, **after)
            assert 0 < len(page["items"]) <= 2
            seen, after = seen + page["items"], {"after": page["next"]}
        assert len(whole) >= 5 and seen[: len(whole)] == whole


def test_events_resume_after_the_last_one_seen(service):
    names = [f"heard{number}" for number in range(4)]
    with service.stream(type="user.*") as events:
        for name in names:
            service.api.post("/api/users", name=name)
        live = [next(events) for _ in names]
    assert [event["id"] for event in live] == sorted({event["id"] for event in live})
    with service.stream(headers={"Last-Event-ID": str(live[1]["id"])}, type="user.*") as events:
        assert [next(events), next(events)] == live[2:]
    with service.http.stream("GET", "/api/events", params={"type": "nothing"}) as quiet:
        lines = filter(None, quiet.iter_lines())
        assert [next(lines), next(lines)] == [": heartbeat"] * 2


@pytest.mark.heavy
def test_a_reader_that_stops_reading_holds_up_nobody_and_misses_nothing(service):
    source = """from folkmoot.actors import Agent
class Plugin(Agent):
    def on_message(self, envelope):
        for _ in range(150):
            self.send("#nobody", "x" * 200)
        self.reply(envelope)
"""
    service.attach("chatter", source, card={"role": "plugin", "temperament": {"rate": 100_000}})
    with socket.socket() as slow:
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        slow.connect(("127.0.0.1", int(service.url.rpartition(":")[2])))
        head = (
            f"GET /api/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {service.token}"
        )
        slow.sendall(f"{head}\r\n\r\n".encode())
        lines = slow.makefile("rb")
        assert b"200" in lines.readline()
        for _ in range(100):
            assert service.api.ask("chatter", "")
        with service.stream(type="user.token") as events:
            service.api.post("/api/users", name="last")
            last = next(events)["id"]
        ids = []
        while ids[-1:] != [last]:
            if (line := lines.readline()).startswith(b"data: "):
                ids.append(json.loads(line[6:])["id"])
    assert len(ids) > 10_000 and ids == list(range(ids[0], last + 1))


def test_settings_for_rate_hosts_and_metrics_hold(fm):
    settings = 'allowed_hosts = ["moot.example"]\n[service]\nrate = 1\nmetrics_token = true\n'
    service = Service(fm, settings)
    assert service.http.get("/metrics", headers={"Host": "moot.example:443"}).status_code == 200
    refusal(service.http.get("/metrics", headers={"Authorization": ""}), 401)
    other = bearer(service.api.post("/api/agents", id="other")["token"])
    answers = (service.http.get("/api/me") for _ in range(200))
    refused = next(answer for answer in answers if answer.status_code != 200)
    assert "a second" in refusal(refused, 429) and refused.headers["Retry-After"]
    stranger = {"Authorization": "", "X-Forwarded-For": "other"}  # Uvicorn takes any text there.
    assert any(service.http.get("/api/me", headers=stranger).status_code == 429 for _ in range(200))
    assert service.http.get("/api/me", headers=other).status_code == 200
