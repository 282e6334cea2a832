"""What the providers' own documents and SDKs say, against a loopback server's scripted replies."""

import json
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from folkmoot.actors.models import http
from folkmoot.actors.models.anthropic_api import Anthropic
from folkmoot.actors.models.base import ModelError, NoReply, Overflow, Request, ToolSpec, Transient
from folkmoot.actors.models.openai_api import OpenAI
from folkmoot.actors.settings import Models
from folkmoot.storage.contexts import Call, ChatMessage
from support.bench import new_job
from support.provider import Failure, Stream, anthropic_events, chunk
from support.script import call

READ = ToolSpec("read_file", "Read.", {"type": "object", "properties": {}})
ASKED = ChatMessage("user", "Go.")
NO_TOOLS_BY_CHAT = Failure(
    400,
    "Function tools with reasoning_effort are not supported for gpt-6-sol in "
    "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to "
    "'none'.",
)
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
SAID = {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary"}
SAID |= {"status": "completed", "content": [{"type": "output_text", "text": "Looking."}]}
CALLED = {"type": "function_call", "id": "fc_1", "call_id": "x", "name": "read_file"}
CALLED |= {"arguments": '{"path": "a"}'}


@pytest.fixture
def talk(provider, monkeypatch):
    """Makes a client, and gives the server its answers."""
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)

    def talking(kind, *answers, url=""):
        pending, client = iter(answers), kind("model", Models(base_url=url))
        provider.answer = lambda request: next(pending)
        return lambda *history, system="System.": client.complete(
            Request(system, [ASKED, *history], [READ]), new_job()
        )

    return talking


def answered(reply):
    """The reply as the loop keeps it, with an id of our own, and the call's result."""
    calls = tuple(Call("ours", made.name, made.arguments) for made in reply.calls)
    said = ChatMessage("assistant", reply.text, calls, reasoning=reply.reasoning)
    return said, ChatMessage("tool", "Text.", answers="ours")


def response(*items, status="completed", **fields):
    usage = {"input_tokens": 100, "output_tokens": 20}
    usage["input_tokens_details"] = {"cached_tokens": 10, "cache_write_tokens": 80}
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    ending = {"status": status, "output": [*items], "usage": usage, **fields}
    return Stream([*done, {"type": f"response.{status}", "response": ending}])


def test_a_model_that_refuses_tools_by_chat_gets_responses_with_its_reasoning_back(talk, provider):
    ask = talk(OpenAI, NO_TOOLS_BY_CHAT, response(THOUGHT, SAID, CALLED), response(SAID))
    reply = ask()
    assert (reply.text, reply.calls) == ("Looking.", (Call("", "read_file", '{"path": "a"}'),))
    assert (reply.usage.input, reply.usage.cached, reply.usage.cache_written) == (90, 10, 80)
    ask(*answered(reply))
    paths = [request.path for request in provider.requests]
    assert paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    sent = provider.requests[-1].body
    assert sent["store"] is False and sent["tools"][0]["strict"] is False
    result = {"type": "function_call_output", "call_id": "ours", "output": "Text."}
    assert sent["input"][1:] == [THOUGHT, SAID, CALLED | {"call_id": "ours"}, result]


def test_each_end_of_a_response_has_its_meaning(talk):
    def unfinished(reason, *items):
        return response(*items, status="incomplete", incomplete_details={"reason": reason})

    def failed(code):
        return response(status="failed", error={"code": code, "message": "No."})

    ends = [
        (NoReply, unfinished("content_filter")),
        (NoReply, response(SAID | {"content": [{"type": "refusal", "refusal": "No."}]})),
        (Transient, failed("server_error")),
        (Transient, Stream(response(SAID).events[:-1])),
        (ModelError, failed("invalid_prompt")),
        (Overflow, Stream([{"type": "error", "code": "context_length_exceeded", "message": ""}])),
    ]
    cut = unfinished("max_output_tokens", THOUGHT, CALLED | {"arguments": ""})
    ask = talk(OpenAI, NO_TOOLS_BY_CHAT, cut, *(answer for _, answer in ends))
    reply = ask()
    assert reply.cut and reply.calls[0].arguments == "" and not reply.reasoning
    for error, _ in ends:
        with pytest.raises(error):
            ask()


def test_a_filtered_or_refused_chat_is_no_reply(talk):
    ask = talk(OpenAI, Stream([chunk("content_filter")]), Stream([chunk("stop", refusal="No.")]))
    for _ in range(2):
        with pytest.raises(NoReply):
            ask()


def test_signed_thinking_goes_back_with_its_own_call_and_is_dropped_once_stale(talk, provider):
    events = anthropic_events({"thinking": "Hm.", "calls": [call("read_file")]}, None)
    theirs = next(id for event in events if (id := event.get("content_block", {}).get("id")))
    stale = Failure(400, "Invalid `signature`. The block is bound to a different conversation.")
    ask = talk(Anthropic, Stream(events), stale, {"text": "On."}, stale)
    history = answered(ask())
    assert ask(*history, system="").text == "On."
    _, refused, again = provider.requests
    used, result = (message["content"][-1] for message in refused.body["messages"][1:])
    assert used["id"] == result["tool_use_id"] == theirs and "system" not in refused.body
    assert "thinking" not in refused.body and "drop_block" in json.dumps(again.body["thinking"])
    assert "thinking-binding-controls" in again.headers["anthropic-beta"]
    with pytest.raises(ModelError):
        ask(*history)


def test_a_reply_that_broke_its_schema_is_not_used(talk):
    events = anthropic_events({"calls": [call("read_file")]}, None)
    events[-2]["delta"] = {"stop_reason": "schema_enforcement_failed"}
    with pytest.raises(Transient):
        talk(Anthropic, Stream(events))()


@pytest.mark.parametrize("kind", [Anthropic, OpenAI])
def test_a_redirect_does_not_take_the_key_along(talk, provider, kind):
    class Moved(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(307)
            self.send_header("location", provider.url + self.path)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Moved) as first:
        threading.Thread(target=first.handle_request, daemon=True).start()
        ask = talk(kind, Failure(401), url=f"http://127.0.0.1:{first.server_port}")
        with pytest.raises(ModelError):
            ask()
    assert "test-key" not in str([request.headers for request in provider.requests])


def meaning(status, said="No.", **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return http.failure("model", "NO_SUCH_KEY", status, said, named)


def test_retry_after_is_read_in_each_of_its_forms():
    assert meaning(429, retry_after="1.5").retry_after == 1.5
    assert meaning(429, retry_after="2", retry_after_ms="1500").retry_after == 1.5
    assert 9000 < meaning(503, retry_after=formatdate(time.time() + 10_000)).retry_after <= 10_000
    assert meaning(429, retry_after="0").retry_after > 0  # Or the long cool-down would apply.
    assert meaning(429, retry_after="soon").retry_after == meaning(429).retry_after == 0


@pytest.mark.parametrize(
    "code",
    [
        "insufficient_quota",
        "credit_balance_exhausted",
        "project_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
        "enforced_spend_limit_reached",
    ],
)
def test_a_429_for_want_of_credit_is_not_tried_again(code):
    assert "no credit" in meaning(429, f"{'Some words. ' * 40} 'code': '{code}'").message


def test_the_server_may_say_whether_to_try_again():
    assert isinstance(meaning(500, x_should_retry="false"), ModelError)
    assert isinstance(meaning(400, x_should_retry="true"), Transient)
    assert isinstance(meaning(413), Overflow)
