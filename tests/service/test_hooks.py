import hashlib
import hmac
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.files import write
from support.script import passing
from support.service import Service, eventually


@pytest.fixture
def receiver():
    """A webhook's other end, which refuses the first delivery."""
    calls, statuses = queue.Queue(), iter([500])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(next(statuses, 204))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/secret-path", calls
        server.shutdown()


def test_every_kind_of_hook_hears_of_a_meeting(fm, receiver):
    url, calls = receiver
    called = fm.home / "called.txt"
    write(fm.home, {"hear.py": f"def hear(e): open({str(called)!r}, 'w').write(e['run'])\n"})
    hooks = [
        f'url = "{url}"\nsecret_env = "HOOK_SECRET"',
        'command = "cat > piped.json"',
        'call = "hear.py:hear"',
        'command = "exit 3"\nretries = 0',
    ]
    fm.env["HOOK_SECRET"] = "shared"
    service = Service(fm, "".join(f'[[hooks]]\nevents = ["meeting.opened"]\n{h}\n' for h in hooks))
    run = service.begin(passing(), requirement="Double <!channel> $(touch owned) a number.")

    (_, first), (headers, body) = calls.get(timeout=120), calls.get(timeout=120)
    event = json.loads(body)
    assert first == body and event["data"]["meeting"] == service.meeting(run)
    assert "<" not in event["text"] and headers["Idempotency-Key"] == str(event["id"])
    signature = hmac.new(b"shared", body, hashlib.sha256).hexdigest()
    assert headers["Folkmoot-Signature"] == f"sha256={signature}"

    eventually(lambda: service.metric("hooks_total", outcome="delivered") == 3)
    piped = json.loads((fm.home / "piped.json").read_text())
    assert piped["run"] == called.read_text() == run
    assert piped["text"] == service.event("meeting.opened")["text"]
    assert not (fm.home / "owned").exists()
    assert "exited with 3" in service.event("hook.dropped")["text"]
    assert "secret-path" not in json.dumps([service.log(), service.audit()])


def test_a_repositorys_hook_needs_trust_and_fires_without_a_service(fm, repo):
    heard = fm.folder / "heard"
    write(
        repo, {"folkmoot.toml": f'[[hooks]]\nevents = ["meeting.*"]\ncommand = "cat > {heard}"\n'}
    )
    assert "trust" in fm.error(*fm.run_arguments(passing()))
    fm("trust", repo)
    run = fm.run(passing())
    assert json.loads(heard.read_text())["data"]["meeting"] == run["meeting"]
