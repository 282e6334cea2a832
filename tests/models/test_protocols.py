"""What the providers' own documents and SDKs say, against a loopback server's scripted replies."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from folkmoot.actors.models.anthropic_api import Anthropic
from folkmoot.actors.models.base import ModelError, NoReply, Overflow, Request, ToolSpec, Transient
from folkmoot.actors.models.openai_api import OpenAI
from folkmoot.actors.settings.run import Models
from folkmoot.storage.content.contexts import Call, ChatMessage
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
        (Transient, failed("server_error")),
        (Transient, Stream(response(SAID).events[:-1])),
        (NoReply, failed("invalid_prompt")),
        (ModelError, failed("invalid_image")),
        (Overflow, Stream([{"type": "error", "code": "context_length_exceeded", "message": ""}])),
    ]
    cut = unfinished("max_output_tokens", THOUGHT, CALLED | {"arguments": ""})
    ask = talk(OpenAI, NO_TOOLS_BY_CHAT, cut, *(answer for _, answer in ends))
    reply = ask()
    assert reply.cut and reply.calls[0].arguments == "" and not reply.reasoning
    for error, _ in ends:
        with pytest.raises(error):
            ask()


def test_a_refusal_keeps_its_reason_and_its_usage(talk):
    counted = {"choices": [], "usage": {"prompt_tokens": 90, "completion_tokens": 20}}
    ask = talk(
        OpenAI,
        Stream([chunk("content_filter"), counted]),
        Stream([chunk(refusal="Not "), chunk("stop", refusal="that."), counted]),
        NO_TOOLS_BY_CHAT,
        response(status="incomplete", incomplete_details={"reason": "content_filter"}),
        response(SAID | {"content": [{"type": "refusal", "refusal": "Not that."}]}),
    )
    for reason in ("content filter", "Not that.", "content filter", "Not that."):
        reply = ask()
        assert reason in reply.refusal
        assert reply.usage.tokens == 110


@pytest.mark.parametrize(
    "refusal",
    [
        Failure(
            404, "This model is only supported in v1/responses and not in v1/chat/completions."
        ),
        Failure(400, body={"error": {"message": "No.", "code": "unsupported_api_for_model"}}),
        Stream([{"error": {"message": "It is only supported in v1/responses.", "code": 404}}]),
    ],
)
def test_a_gateway_that_serves_a_model_by_responses_alone_gets_those(talk, refusal):
    assert talk(OpenAI, refusal, response(SAID))().text == "Looking."


def test_mistrals_content_in_parts_is_read_and_goes_back_as_it_asks(talk, provider):
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    function = {"name": "read_file", "arguments": "{}"}
    events = [
        chunk(content=[thinking("Let me ")]),
        chunk(content=[thinking("see."), {"type": "text", "text": "Look"}]),
        chunk(content="ing."),
        chunk("tool_calls", tool_calls=[{"id": "D681PevKs", "function": function}]),
    ]
    ask = talk(OpenAI, Stream(events), {"text": "On."})
    reply = ask()
    assert reply.text == "Looking."
    ask(*answered(reply))
    said, result = provider.requests[-1].body["messages"][-2:]
    assert said["content"] == [thinking("Let me see."), {"type": "text", "text": "Looking."}]
    assert said["tool_calls"][0]["id"] == result["tool_call_id"]
    assert re.fullmatch("[A-Za-z0-9]{9}", result["tool_call_id"])


def test_the_signatures_that_a_gateway_passes_on_go_back_unchanged(talk, provider):
    details = [{"type": "reasoning.encrypted", "data": "sealed"}]
    extra = {"google": {"thought_signature": "signed"}}
    called = {"function": {"name": "read_file", "arguments": "{}"}, "extra_content": extra}
    events = [chunk(reasoning_details=details), chunk("tool_calls", tool_calls=[called])]
    ask = talk(OpenAI, Stream(events), {"text": "On."})
    ask(*answered(ask()))
    sent = provider.requests[-1].body["messages"][-2]
    assert sent["reasoning_details"] == details
    assert sent["tool_calls"][0]["extra_content"] == extra


@pytest.mark.parametrize(
    ("reason", "cut"), [("stop", False), ("eos", False), ("model_length", True)]
)
def test_a_gateway_may_end_a_reply_with_its_own_word_and_no_delta(talk, reason, cut):
    end = {"choices": [{"index": 0, "finish_reason": reason}]}
    reply = talk(OpenAI, Stream([chunk(content="Done."), end]))()
    assert reply.text == "Done."
    assert reply.cut == cut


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
