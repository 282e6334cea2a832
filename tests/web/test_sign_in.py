import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from folkmoot.runtime.client import Client
from playwright.sync_api import expect
from support.script import RIGHT, online, opening
from support.service import Service

KEY = "Folkmoot-Session-Key"


def signed_in(service, token):
    browser = httpx2.Client(base_url=service.url)
    answer = browser.post("/sign-in", json={"secret": token})
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and token not in cookie
    browser.headers[KEY] = answer.json()["session_key"]
    return browser


def test_a_session_takes_its_cookie_and_its_key_and_only_from_the_services_own_pages(service):
    browser, other = signed_in(service, service.token), signed_in(service, service.token)
    assert "script-src 'self';" in browser.get("/").headers["content-security-policy"]
    for method, path, headers, status in (
        ("POST", "/api/me/link", {"Origin": service.url}, 200),
        ("POST", "/api/me/link", {"Origin": "http://127.0.0.1:1"}, 403),
        ("POST", "/sign-in", {"Origin": "https://example.com"}, 403),
        ("GET", "/api/runs", {KEY: ""}, 401),
        ("GET", "/api/runs", {KEY: other.headers[KEY]}, 401),
        ("GET", "/static/0/../../pyproject.toml", {}, 404),
    ):
        assert browser.request(method, path, headers=headers).status_code == status, (path, headers)
    cookies, key = dict(browser.cookies), {KEY: browser.headers[KEY]}
    assert httpx2.get(f"{service.url}/api/me", headers=key).status_code == 401
    browser.post("/sign-out")
    assert httpx2.get(f"{service.url}/api/me", cookies=cookies, headers=key).status_code == 401
    page = httpx2.get(f"{service.url}/runs/1?q=a", headers={"Accept": "text/html"})
    assert page.headers["location"] == "/sign-in?next=/runs/1%3Fq%3Da"


@pytest.mark.needs("chromium")
def test_what_a_browser_gives_another_port_opens_nothing(service, browsers):
    received = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.headers["cookie"])
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(f'<a href="{service.url}/settings">Back</a>'.encode())

        def log_message(self, *_):
            pass

    service.api.post("/api/users", name="only-for-members")
    page = browsers.open("/settings")
    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{neighbour.server_port}/"
        page.goto(url)
        assert page.evaluate("localStorage.length") == 0
        page.get_by_role("link", name="Back").click()
        expect(page.locator("main")).to_contain_text("only-for-members")
        neighbour.shutdown()
    browsers.errors[:] = [error for error in browsers.errors if not error.startswith(url)]

    headers = {"Cookie": received[0], "Origin": service.url, "Sec-Fetch-Site": "same-origin"}
    assert "folkmoot-" in received[0]
    with httpx2.Client(base_url=service.url, headers=headers) as replay:
        for method, path in (
            ("GET", "/api/users"),
            ("GET", "/api/events"),
            ("POST", "/api/me/link"),
        ):
            assert replay.request(method, path).status_code == 401
        assert (
            "only-for-members" not in replay.get("/settings", headers={"Accept": "text/html"}).text
        )

    page.evaluate("localStorage.clear()")
    page.evaluate("location.reload()")
    page.wait_for_url("**/sign-in?next=/settings")
    browsers.refusals()


def test_a_link_ends_with_the_token_of_whoever_made_it(service):
    def link_of(token):
        return Client(service.url, token).post("/api/me/link")["path"].partition("#")[2]

    def works(link):
        return httpx2.post(f"{service.url}/sign-in", json={"secret": link}).is_success

    link = link_of(service.api.post("/api/users", name="lee")["token"])
    token = service.api.post("/api/users/lee/token")["token"]
    assert not works(link) and works(link_of(token))
    link = link_of(token)
    service.api.request("DELETE", "/api/users/lee")
    service.api.post("/api/users", name="lee", level="owner")
    assert not works(link)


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
