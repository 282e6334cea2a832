"""Both official SDKs, against a loopback server."""

import json
import socket
import threading

import pytest
from folkmoot.actors.kernel.effects import Cancelled
from folkmoot.actors.models import calling
from folkmoot.actors.models.base import ModelError, Overflow, Request, ToolSpec
from folkmoot.actors.settings.run import Models, RunSettings
from folkmoot.storage.content.contexts import ChatMessage
from support.bench import new_job
from support.provider import Failure, Stream, anthropic_events, chunk, openai_events
from support.script import call

MODELS = ["openai:gpt-4o", "anthropic:claude-sonnet-4-5"]
READ = ToolSpec(
    "read_file", "Read.", {"type": "object", "properties": {"path": {"type": "string"}}}
)
FINE = {"text": "Hello.", "calls": [call("read_file", path="a"), call("read_file", path="b")]}
both = pytest.mark.parametrize("model", MODELS)


@pytest.fixture
def ask(provider, monkeypatch):
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)

    def asking(model, *answers, text="Go.", job=None, **settings):
        pending = iter(answers)
        provider.answer = lambda request: next(pending)
        url = provider.env[model.partition(":")[0].upper() + "_BASE_URL"]
        setup = RunSettings(repo="", models=Models(**{"base_url": url} | settings))
        request = Request("System.", [ChatMessage("user", text)], [READ], frozenset(["read_file"]))
        return calling.call(model, setup, request, job or new_job())

    return asking


def events(model, line):
    make = openai_events if model.startswith("openai") else anthropic_events
    return make(line | {"read": 100}, type("Request", (), {"text": ""}))


def made(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.calls]


@both
def test_a_streamed_reply_has_its_text_calls_usage_and_cost(ask, provider, model):
    reply = ask(model, FINE)
    assert reply.text == "Hello."
    assert made(reply) == [("read_file", {"path": "a"}), ("read_file", {"path": "b"})]
    assert (reply.usage.cached, reply.usage.output) == (10, 20) and reply.usage.cost > 0
    (request,) = provider.requests
    assert request.body["stream"] and "test-key" in str(request.headers)
    assert ("cache_control" in request.text) == model.startswith("anthropic")


@both
def test_calls_can_be_schema_constrained_json(ask, provider, model):
    text = json.dumps({"call": {"tool": "read_file", "args": {"path": "a"}}})
    assert made(ask(model, {"text": text}, calls="json")) == [("read_file", {"path": "a"})]
    assert "json_schema" in provider.requests[0].text and "tools" not in provider.requests[0].body
    assert ask(model, {"text": text[:-1]}, calls="json").calls == ()


@pytest.mark.parametrize("ids", [("", ""), ("same", "same"), ("one", "two")])
def test_parallel_calls_with_one_index_stay_separate(ask, ids):
    parts = [
        {
            "index": 0,
            "id": id,
            "function": {"name": "read_file", "arguments": json.dumps({"path": p})},
        }
        for id, p in zip(ids, "ab", strict=True)
    ]
    reply = ask(MODELS[0], Stream([*(chunk(tool_calls=[part]) for part in parts), chunk("stop")]))
    assert made(reply) == [("read_file", {"path": "a"}), ("read_file", {"path": "b"})]


@both
@pytest.mark.parametrize("arguments", ['{"path": "a", "text": "ha', '{"path": a}'])
def test_broken_arguments_are_not_repaired(ask, model, arguments):
    reply = ask(model, {"calls": [{"name": "read_file", "args": arguments}]})
    assert [call.arguments for call in reply.calls] == [arguments]


@both
@pytest.mark.parametrize("trouble", ["429", "503", "dropped", "silence"])
def test_a_passing_trouble_is_tried_again_but_not_for_ever(ask, provider, model, trouble):
    begun = events(model, FINE)[:3]
    bad = {"dropped": Stream(begun), "silence": Stream(begun, "silence")}.get(trouble)
    bad, settings = bad or Failure(int(trouble)), {"retries": 1, "idle_timeout": 1}
    settings["cool_down"] = 0.1
    assert len(ask(model, bad, FINE, **settings).calls) == 2
    with pytest.raises(ModelError, match="no reply in 2 tries"):
        ask(model, bad, bad, FINE, **settings)
    assert len(provider.requests) == 4


@both
@pytest.mark.parametrize("bad", [Failure(500), Stream([], "silence")])
def test_a_cancel_works_during_a_wait(ask, model, bad):
    job = new_job()
    threading.Timer(1, job.cancel).start()
    with pytest.raises(Cancelled):
        ask(model, *[bad] * 21, job=job, retries=20, idle_timeout=3000)


@both
@pytest.mark.parametrize(("status", "hint"), [(401, "_API_KEY"), (404, "model's name")])
def test_a_wrong_key_or_name_is_one_error_with_no_retry(ask, provider, model, status, hint):
    said = "Bad: test-key-openai" if model.startswith("openai") else "Bad: test-key-anthropic"
    with pytest.raises(ModelError, match=hint) as error:
        ask(model, Failure(status, said), FINE)
    assert len(provider.requests) == 1 and "test-key" not in str(error.value)


@both
def test_an_unreachable_server_is_named(ask, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ModelError, match=url):
            ask(model, base_url=url, retries=0)


def test_a_server_that_truncates_the_prompt_is_reported(ask):
    with pytest.raises(ModelError, match=r"models\.context"):
        ask(MODELS[0], FINE | {"read": 2048}, text="word " * 9000)


@both
def test_a_prompt_that_the_server_finds_too_long_is_an_overflow(ask, model):
    with pytest.raises(Overflow):
        ask(model, Failure(400, "prompt is too long: 210000 tokens > 200000 maximum"))
