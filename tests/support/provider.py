"""A loopback server that speaks OpenAI's and Anthropic's streaming formats, from a script."""

import json
import re
import secrets
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ROLES = {"product manager": "pm", "pm": "pm", "coder": "coder", "tester": "tester"}


def role_in(message):
    pattern = rf"(?:You are the|Your role from here on:) ({'|'.join(ROLES)})"
    named = re.findall(pattern, json.dumps(message))
    return ROLES[named[-1]] if named else ""


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def place(self):
        """Its role, branch and turn. `script.fork` names the branch in its direction."""
        role, branch, turn = role_in(self.body.get("system")), "main", 0
        for message in self.body["messages"]:
            if message["role"] == "assistant":
                turn += 1
                continue
            if role_in(message) not in ("", role):  # It has forked the pm's context.
                role, turn = role_in(message), 0
            if named := re.findall(r"Go the way of <([\w.]+)>", json.dumps(message)):
                branch, turn = named[-1], 0
        return role, branch, turn


@dataclass
class Failure:
    status: int
    message: str = "No."
    body: object = None  # All of it, where a message is not enough.


@dataclass
class Stream:
    """Events as they go on the wire."""

    events: list
    then: str = "end"  # Or "silence".


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "choices": [choice]}


def _arguments(call):
    return call["args"] if isinstance(call["args"], str) else json.dumps(call["args"])


def openai_events(line, request):
    events = [chunk(role="assistant", content=line.get("text", ""))]
    events += [chunk(reasoning_content=line["thinking"])] if "thinking" in line else []
    for index, call in enumerate(line.get("calls", ())):
        text, head = _arguments(call), {"name": call["name"], "arguments": ""}
        events.append(chunk(tool_calls=[{"index": index, "id": f"c{index}", "function": head}]))
        for piece in (text[:7], text[7:]):
            events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
    usage = {"prompt_tokens": line.get("read", len(request.text) // 3), "completion_tokens": 20}
    usage["prompt_tokens_details"] = {"cached_tokens": 10}
    return [
        *events,
        chunk("length" if line.get("cut") else "tool_calls" if line.get("calls") else "stop"),
        {"choices": [], "model": "scripted-1", "usage": usage},
    ]


def openai_whole(line):
    functions = ({"name": c["name"], "arguments": _arguments(c)} for c in line.get("calls", ()))
    calls = [{"id": secrets.token_hex(4), "type": "function", "function": f} for f in functions]
    message = {"role": "assistant", "content": line.get("text", ""), "tool_calls": calls}
    return {"id": "c", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}


def anthropic_events(line, request):
    blocks = []
    if "thinking" in line:
        deltas = [{"type": "thinking_delta", "thinking": line["thinking"]}]
        deltas.append({"type": "signature_delta", "signature": "signed:" + line["thinking"]})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if "text" in line:
        blocks.append(
            ({"type": "text", "text": ""}, [{"type": "text_delta", "text": line["text"]}])
        )
    for call in line.get("calls", ()):
        text = _arguments(call)
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in (text[:7], text[7:])]
        blocks.append(
            (
                {"type": "tool_use", "id": secrets.token_hex(4), "name": call["name"], "input": {}},
                deltas,
            )
        )
    usage = {"input_tokens": 100, "cache_read_input_tokens": 10, "output_tokens": 1}
    message = {"role": "assistant", "model": "scripted-1", "usage": usage}
    events = [{"type": "message_start", "message": message}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "max_tokens" if line.get("cut") else "tool_use"}
    stop = stop if line.get("cut") or line.get("calls") else {"stop_reason": "end_turn"}
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}})
    return [*events, {"type": "message_stop"}]


class Provider:
    """`answer` gets each request and returns a script's line, a `Failure` or a `Stream`."""

    def __init__(self):
        self.requests = []
        self.script = None
        self.answer = self.scripted
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self._server.handle_error = lambda *_: None  # A client may hang up.
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "test-key-openai",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "test-key-anthropic",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def serve(self, fm, script, model="openai:scripted"):
        self.script = script
        # A request does not say whether it comes from an agent or from its copy.
        fm.env |= self.env | {"FOLKMOOT_SPEC_ALIGN": "false", "FOLKMOOT_MEETINGS_EXPLAIN": "false"}
        return model

    def scripted(self, request):
        role, branch, turn = request.place
        own = [
            line for line in self.script.lines if (line["agent"], line["branch"]) == (role, branch)
        ]
        return own[turn] if turn < len(own) else Failure(400, f"Nothing for {request.place}.")

    def sent_for(self, role):
        return [request for request in self.requests if request.place[0] == role]

    def hold(self, place):
        """Leave the first request from `place` unanswered until `release` is set."""
        reached, release, answer = threading.Event(), threading.Event(), self.answer

        def holding(request):
            if request.place == place and not reached.is_set():
                reached.set()
                release.wait(200)
            return answer(request)

        self.answer = holding
        return reached, release


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        provider = self.server.provider
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        provider.requests.append(request)
        answer, anthropic = provider.answer(request), self.path.startswith("/v1/messages")
        if isinstance(answer, Failure):
            self._head(answer.status, "application/json")
            self.wfile.write(
                json.dumps(answer.body or {"error": {"message": answer.message}}).encode()
            )
            return
        if not (isinstance(answer, Stream) or body.get("stream")):
            self._head(200, "application/json")
            self.wfile.write(json.dumps(openai_whole(answer)).encode())
            return
        if not isinstance(answer, Stream):
            answer = Stream((anthropic_events if anthropic else openai_events)(answer, request))
        self._head(200, "text/event-stream")
        for event in answer.events:
            name = f"event: {event['type']}\n" if anthropic else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if answer.then == "silence":
            provider.closing.wait()

    def _head(self, status, kind):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
