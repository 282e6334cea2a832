"""The pages and their stream behind nginx with TLS, set up as the manual says."""

import re
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from support.browser import Browsers, chromium, dialog, press
from support.service import Service, eventually

pytestmark = pytest.mark.needs("chromium", "nginx", "openssl")
MANUAL = (Path(__file__).parents[2] / "docs/service.md").read_text()
HOST = "moot.example.com"  # The browser is told that it is the loopback address.
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def from_manual(language, holding):
    blocks = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.S)
    return next(block for block in blocks if holding in block)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(folder, service):
    """Yield the port of a proxy for `service`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    certify = f"req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={HOST}"
    files = ["-keyout", folder / "moot.key", "-out", folder / "moot.crt"]
    subprocess.run(["openssl", *certify.split(), *files], check=True, capture_output=True)
    server = from_manual("nginx", HOST).replace("listen 443", f"listen 127.0.0.1:{port}")
    server = server.replace("/etc/ssl", str(folder)).replace("http://127.0.0.1:8083", service.url)
    paths = "".join(f"{name}_temp_path {folder}/{name};" for name in TEMPORARY)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {paths}\n{server}}}\n"
    )
    process = subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"])
    try:
        eventually(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None
        yield port
    finally:
        process.terminate()
        process.wait()


def test_signing_in_a_form_and_live_updates_work_through_the_proxy(fm, tmp_path):
    service = Service(fm, from_manual("toml", "allowed_hosts"))
    owner = service.api.get("/api/me")["address"]

    def file(title):
        service.api.post("/api/projects/general/tasks", title=title, assignee=owner)

    flags = [f"--host-resolver-rules=MAP {HOST} 127.0.0.1", "--no-proxy-server"]
    with nginx(tmp_path, service) as port, chromium(*flags) as browser:
        outside = SimpleNamespace(url=f"https://{HOST}:{port}", token=service.token)
        browsers = Browsers(browser, outside)
        page = browsers.open("/board", ignore_https_errors=True)
        assert page.url == f"{outside.url}/board"
        (cookie,) = page.context.cookies()
        assert cookie["secure"] and cookie["httpOnly"]

        press(page, "New task")
        dialog(page).get_by_label("What is to be done").fill("From the form")
        dialog(page).locator("[name=type]").select_option("general")
        dialog(page).get_by_label("Assignee").fill(owner)
        press(dialog(page), "File it")
        expect(page.locator("#lanes")).to_contain_text("From the form")
        # The form's own refresh may show the first of these. Only the stream can show the second.
        for title in ("From the API", "From the stream"):
            file(title)
            expect(page.locator("#lanes")).to_contain_text(title)
        assert not browsers.errors

        # Meanwhile the proxy answers with an error page of its own.
        service.stop()
        expect(page.locator("#link-state")).to_have_text("Reconnecting…")
        service.start(service.url.rpartition(":")[2])
        file("After the restart")
        expect(page.locator("#lanes")).to_contain_text("After the restart")
        expect(page.locator("#link-state")).to_be_empty()

        page.get_by_label("Menu").click()
        press(page, "Sign out")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        browsers.refusals()
        assert not browsers.errors
