import json
import signal

import httpx2
import pytest
from support.script import RIGHT, online, opening
from support.service import Service


def signed_in(service, token):
    browser = httpx2.Client(base_url=service.url)
    cookie = browser.post("/sign-in", json={"secret": token}).headers["set-cookie"]
    assert "HttpOnly" in cookie and token not in cookie
    return browser


def test_the_cookie_counts_only_from_the_services_own_pages(service):
    browser, own = signed_in(service, service.token), {"Origin": service.url}
    assert "script-src 'self';" in browser.get("/").headers["content-security-policy"]
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    for method, path, headers, status in (
        ("POST", "/api/me/link", own, 200),
        ("POST", "/api/me/link", {}, 403),
        ("POST", "/api/me/link", {"Origin": "http://127.0.0.1:1"}, 403),
        ("POST", "/sign-in", {"Origin": "https://example.com"}, 403),
        ("GET", "/api/runs", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, 403),
        ("GET", "/api/runs", link, 403),
        ("GET", "/settings", link, 200),
        ("GET", "/static/0/../../pyproject.toml", {}, 404),
    ):
        assert browser.request(method, path, headers=headers).status_code == status, (path, headers)
    stolen = dict(browser.cookies)
    browser.post("/sign-out", headers=own)
    assert httpx2.get(f"{service.url}/api/me", cookies=stolen).status_code == 401
    page = httpx2.get(f"{service.url}/runs/1?q=a", headers={"Accept": "text/html"})
    assert page.headers["location"] == "/sign-in?next=/runs/1%3Fq%3Da"


def test_a_session_outlasts_a_restart_and_ends_with_its_token(fm):
    service = Service(fm)
    dana = signed_in(service, service.api.post("/api/users", name="dana")["token"])
    owner = signed_in(service, service.token)
    service._given = service.token = "another-token-for-these-tests"
    service.restart()
    assert (dana.get("/").status_code, owner.get("/").status_code) == (200, 401)
    service.api.post("/api/users/dana/token")
    assert dana.get("/").status_code == 401


@pytest.mark.sandbox
def test_ui_runs_a_service_if_there_is_none_and_resumes_no_run_unasked(fm):
    service = Service(fm)
    run = service.begin(opening().say("main", online("true")).code("main", RIGHT))
    request = service.request(run)
    service.stop(signal.SIGKILL)

    fm.env["FOLKMOOT_TOKEN"] = service.token
    process, said = fm.start("ui", "--port", service.url.rpartition(":")[2], "--json"), ""
    while not said.rstrip().endswith("}"):
        said += process.stdout.readline() or process.stderr.read() + "}"
    url, _, code = json.loads(said)["url"].partition("#")
    assert httpx2.post(url, json={"secret": code}).status_code == 200
    service.api.post(f"/api/runs/{run}/steer", text="Be brief.")
    meeting = service.api.post("/api/meetings", run=run)["meeting"]
    service.api.post(f"/api/meetings/{meeting}/notes", text="It was cut off.")
    assert service.settled(run)["interrupted"]
    service.api.post(f"/api/runs/{run}/resume")
    service.answer(request, "allow")
    assert service.settled(run)["branches"][0]["passes"]
    process.terminate()
    fm.finish(process)
