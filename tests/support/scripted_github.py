"""A stand-in for GitHub Enterprise on loopback, whose answers are scripted."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    body: object
    authorization: str


class Answer(NamedTuple):
    body: object = None
    status: int = 200
    headers: dict = {}


class GitHub:
    """`answers` has an `Answer`, or a function that gives one, for each "METHOD /path"."""

    def __init__(self):
        self.answers = {}
        self.requests = []

    def answer(self, request):
        missing = Answer({"message": "Not Found"}, 404)
        found = self.answers.get(f"{request.method} {request.path}", missing)
        return found(request) if callable(found) else found

    def __enter__(self):
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                url = urlsplit(self.path)
                sent = self.rfile.read(int(self.headers.get("Content-Length") or 0))
                request = Request(
                    self.command,
                    url.path.removeprefix("/api/v3"),
                    dict(parse_qsl(url.query)),
                    json.loads(sent) if sent else None,
                    self.headers.get("Authorization", ""),
                )
                stand_in.requests.append(request)
                answer = stand_in.answer(request)
                content = b"" if answer.body is None else json.dumps(answer.body).encode()
                self.send_response(answer.status)
                for name, value in {"Content-Length": len(content), **answer.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_DELETE = serve

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
