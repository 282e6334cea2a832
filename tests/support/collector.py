"""Where the tests send traces, all on loopback.

`Collector` is otel-tui, a build of the OpenTelemetry Collector whose only output is its screen. So
`Recorder` stands before it: it passes each request on, and keeps the spans that were accepted.
"""

import os
import pty
import re
import socket
import subprocess
import termios
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from support.service import eventually

PROTOBUF = {"Content-Type": "application/x-protobuf"}
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\(B)")


class Collector:
    def __enter__(self):
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            self._port = a.getsockname()[1]
            grpc_port = b.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._keyboard, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (100, 250))
        # Without these options it listens on every interface, and serves metrics on port 8888.
        options = ["--host", "127.0.0.1", "--disable-internal-metrics"]
        options += ["--http", str(self._port), "--grpc", str(grpc_port)]
        self._process = subprocess.Popen(
            ["setsid", "--ctty", "otel-tui", *options],
            env={"PATH": os.environ["PATH"], "TERM": "xterm", "LANG": "C.UTF-8"},
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
        )
        os.close(terminal)
        self._drawn = b""
        self._reader = threading.Thread(target=self._read_screen, daemon=True)
        self._reader.start()
        with ExitStack() as on_failure:
            on_failure.push(self)
            eventually(self._listens)
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._reader.join()
        os.close(self._keyboard)

    def _listens(self):
        assert self._process.poll() is None, self._drawn
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def _read_screen(self):
        with suppress(OSError):
            while data := os.read(self._keyboard, 1 << 16):
                self._drawn += data

    def press(self, keys):
        os.write(self._keyboard, keys.encode())

    def has_shown(self, word):
        return word in _ESCAPE_SEQUENCE.sub("", self._drawn.decode(errors="replace"))


@dataclass
class Span:
    name: str
    trace: bytes
    id: bytes
    parent: bytes
    began: int
    ended: int
    attributes: dict
    failed: bool
    message: str
    service: str


def _value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    return getattr(value, kind)


def _spans_in(body):
    for group in otlp.ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = {pair.key: _value(pair.value) for pair in group.resource.attributes}
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield Span(
                name=span.name,
                trace=span.trace_id,
                id=span.span_id,
                parent=span.parent_span_id,
                began=span.start_time_unix_nano,
                ended=span.end_time_unix_nano,
                attributes={pair.key: _value(pair.value) for pair in span.attributes},
                failed=span.status.code == Status.STATUS_CODE_ERROR,
                message=span.status.message,
                service=resource["service.name"],
            )


class Recorder:
    """With no `collector`, it accepts everything itself. While `hangs`, it answers nothing."""

    def __init__(self, collector=None):
        self.bodies = []
        self.headers = []
        self.hangs = False
        self._collector = collector
        self._closed = threading.Event()

    def __enter__(self):
        recorder = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                hangs = recorder.hangs  # A test may change it once it has seen the headers.
                recorder.headers.append(self.headers)
                if hangs:
                    recorder._closed.wait()
                    return
                status = recorder._pass_on(self.path, body)
                if status == 200:
                    recorder.bodies.append(body)
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("Content-Length", "0")
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"FOLKMOOT_TRACING_ENABLED": "true", "OTEL_EXPORTER_OTLP_ENDPOINT": self.url}
        self.env["FOLKMOOT_TRACING_EXIT_WAIT"] = "100"  # The machine may be busy.
        self.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "100"
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _pass_on(self, path, body):
        if not self._collector:
            return 200
        answer = httpx2.post(self._collector.url + path, content=body, headers=PROTOBUF, timeout=60)
        if answer.status_code != 200:
            return answer.status_code
        outcome = otlp.ExportTraceServiceResponse.FromString(answer.content)
        return 400 if outcome.partial_success.rejected_spans else 200

    @property
    def spans(self):
        """Each once, oldest first. One that is sent again has the same id."""
        by_id = {span.id: span for body in list(self.bodies) for span in _spans_in(body)}
        return sorted(by_id.values(), key=lambda span: span.began)

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def paths(self):
        """Each span as its ancestors' names and its own. An orphan is an error."""
        by_id = {(span.trace, span.id): span for span in self.spans}

        def path(span):
            name = span.name + ("!" if span.failed else "")
            if not span.parent:
                return name
            assert (span.trace, span.parent) in by_id, f"{span} is an orphan."
            return f"{path(by_id[span.trace, span.parent])} > {name}"

        return [path(span) for span in by_id.values()]
