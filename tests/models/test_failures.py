"""Error bodies in the shapes that providers send, served from loopback. Replies are scripted."""

import time
from email.utils import formatdate

import pytest
from folkmoot.actors.models import calling, failures
from folkmoot.actors.models.base import ModelError, NoReply, Overflow, Request, Transient
from folkmoot.actors.settings.run import Models, RunSettings
from folkmoot.storage.content.contexts import ChatMessage
from support.bench import new_job
from support.command import branches
from support.provider import Failure, Stream, anthropic_events, chunk
from support.script import RIGHT, SUBMIT, WRONG, fork, opening, passing, put, shell

GPT = "openai:gpt-5"
CLAUDE = "anthropic:claude-sonnet-4-5"
FINE = {"text": "Fine."}


def openai(status, message, type="invalid_request_error", code=None):
    error = {"message": message, "type": type, "param": None, "code": code}
    return Failure(status, body={"error": error})


def anthropic(status, message, type="invalid_request_error", **more):
    return Failure(
        status, body={"type": "error", "error": {"type": type, "message": message, **more}}
    )


def mid_stream(failure):
    return Stream([failure.body])


QUOTA = openai(
    429,
    "You exceeded your current quota, please check your plan and billing details.",
    type="insufficient_quota",
    code="insufficient_quota",
)
SPEND_CAP = anthropic(
    429,
    "You have reached your API usage limits.",
    type="rate_limit_error",
    details={"error_code": "enforced_spend_limit_reached"},
)
TOO_LONG = openai(
    400,
    "Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 284034 "
    "tokens. Please reduce the length of the messages.",
    code="context_length_exceeded",
)
OVER_THE_RATE = openai(
    429,
    "Request too large for gpt-5 in organization org-1 on tokens per min (TPM): Limit 30000, "
    "Requested 36055. The input or output tokens must be reduced in order to run successfully.",
    type="tokens",
    code="rate_limit_exceeded",
)
RATE = openai(
    429,
    "Rate limit reached for gpt-5 in organization org-1 on tokens per min (TPM): Limit 30000, "
    "Used 29937, Requested 385. Please try again in 644ms.",
    type="tokens",
    code="rate_limit_exceeded",
)
AZURE_FILTER = openai(400, "The response was filtered.", type=None, code="content_filter")
BLOCKED = anthropic(400, "Output blocked by content filtering policy")
GEMINI_TOO_LONG = {
    "code": 400,
    "message": "The input token count (2845475) exceeds the maximum number of tokens allowed.",
    "status": "INVALID_ARGUMENT",
}
MISTRAL_FLAT = {"object": "error", "message": "No such thing.", "type": "invalid_model"}


@pytest.fixture
def ask(provider, monkeypatch):
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
    for stated in ("_STATED_WINDOW", "_STATED_OUTPUT"):  # A port can be used again.
        monkeypatch.setattr(calling, stated, {})
    monkeypatch.setattr(calling, "_LONG_THINKERS", set())

    def asking(model, *answers, text="Go.", **settings):
        pending = iter(answers)
        provider.answer = lambda request: next(pending)
        url = provider.env[model.partition(":")[0].upper() + "_BASE_URL"]
        setup = RunSettings(repo="", models=Models(base_url=url, cool_down=0.01, **settings))
        return calling.call(model, setup, Request("", [ChatMessage("user", text)]), new_job())

    return asking


def caps(provider):
    return [request.body["max_tokens"] for request in provider.requests]


@pytest.mark.parametrize(
    ("model", "answer", "error", "words"),
    [
        (GPT, QUOTA, ModelError, r"no credit or quota left \(429 insufficient_quota\): You exc"),
        (GPT, mid_stream(QUOTA), ModelError, "no credit or quota"),
        (CLAUDE, SPEND_CAP, ModelError, "no credit or quota"),
        (CLAUDE, anthropic(400, "Your credit balance is too low."), ModelError, "no credit"),
        (CLAUDE, anthropic(402, "Pay.", "billing_error"), ModelError, "no credit"),
        (GPT, TOO_LONG, Overflow, None),
        (GPT, openai(400, "Nope.", code="context_length_exceeded"), Overflow, None),
        (GPT, Failure(400, body=[{"error": GEMINI_TOO_LONG}]), Overflow, None),
        (
            CLAUDE,
            anthropic(400, "input length and max_tokens exceed context limit"),
            Overflow,
            None,
        ),
        (CLAUDE, anthropic(413, "Too big.", "request_too_large"), Overflow, None),
        (GPT, AZURE_FILTER, NoReply, "The response was filtered"),
        (GPT, openai(400, "Your prompt was flagged.", code="invalid_prompt"), NoReply, "flagged"),
        (CLAUDE, BLOCKED, NoReply, "Output blocked"),
        (CLAUDE, mid_stream(BLOCKED), NoReply, "Output blocked"),
        (CLAUDE, mid_stream(anthropic(400, "Bad block.")), ModelError, "refused the request"),
        (GPT, Failure(400, body=MISTRAL_FLAT), ModelError, r"\(400 invalid_model\): No such thing"),
        (GPT, Failure(404, body={"error": "model 'x' not found"}), ModelError, ": model 'x' not"),
    ],
)
def test_what_no_wait_can_mend_is_tried_once(ask, provider, model, answer, error, words):
    with pytest.raises(error, match=words):
        ask(model, answer, FINE)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        (GPT, RATE),
        (GPT, mid_stream(openai(500, "Sorry.", type="server_error"))),
        (CLAUDE, anthropic(429, "Reduce the prompt length, or wait.", "rate_limit_error")),
        (CLAUDE, mid_stream(anthropic(529, "Overloaded", "overloaded_error"))),
    ],
)
def test_what_passes_is_tried_again(ask, model, answer):
    assert ask(model, answer, FINE).text == "Fine."


def test_a_stated_limit_of_tokens_a_minute_is_kept_to(ask, provider):
    assert ask(GPT, OVER_THE_RATE, FINE).text == "Fine."
    assert caps(provider) == [32_000, 7500]
    with pytest.raises(Overflow):
        ask(GPT, text="x" * 90_000)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (GPT, "max_tokens is too large: 32000. This model supports at most 8192 completion tokens"),
        (CLAUDE, "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens"),
    ],
)
def test_a_model_gets_room_to_think_as_far_as_it_takes_it(ask, provider, model, words):
    ask(model, Failure(400, words), FINE)
    ask(model, FINE)
    assert caps(provider) == [32_000, 8192, 8192]


def cut_off(**delta):
    counted = {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 8192}}
    return Stream([chunk(reasoning_content="Hm."), chunk("length", **delta), counted])


BEGUN = {"index": 0, "id": "c", "function": {"name": "write_file", "arguments": '{"pa'}}


@pytest.mark.parametrize("said", [{}, {"content": "So I"}, {"tool_calls": [BEGUN]}])
def test_a_model_whose_thinking_fills_a_reply_gets_more_room_from_then_on(ask, provider, said):
    reply = ask("openai:unlisted", cut_off(**said), FINE)
    assert reply.text == "Fine." and reply.usage.output == 8192 + 20
    ask("openai:unlisted", FINE)
    assert caps(provider) == [8192, 32_000, 32_000]


def test_more_room_is_not_given_to_a_rambler_or_past_a_limit(ask, provider):
    assert ask("openai:unlisted", cut_off(content="and so on " * 3000)).cut
    assert ask("openai:unlisted", cut_off(), max_output=100).cut
    assert ask("openai:unlisted", cut_off(), TOO_LONG).cut
    assert caps(provider) == [8192, 100, 8192, 32_000]


def test_a_prompt_that_leaves_no_more_room_gets_the_usual(ask, provider):
    ask("openai:unlisted", cut_off(), FINE)
    assert ask("openai:unlisted", TOO_LONG, FINE).text == "Fine."
    assert caps(provider) == [8192, 32_000, 32_000, 8192]


def meaning(status, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return failures.failure("model", "NO_SUCH_KEY", status, "No.", named)


def test_retry_after_is_read_in_each_of_its_forms():
    assert meaning(429, retry_after="1.5").retry_after == 1.5
    assert meaning(429, retry_after="2", retry_after_ms="1500").retry_after == 1.5
    assert 9000 < meaning(503, retry_after=formatdate(time.time() + 10_000)).retry_after <= 10_000
    assert meaning(429, retry_after="0").retry_after > 0  # Or the long cool-down would apply.
    assert meaning(429, retry_after="soon").retry_after == meaning(429).retry_after == 0


def test_the_server_may_say_whether_to_try_again():
    assert isinstance(meaning(500, x_should_retry="false"), ModelError)
    assert isinstance(meaning(400, x_should_retry="true"), Transient)


def test_a_run_with_no_quota_says_so_after_one_request(fm, provider):
    model = provider.serve(fm, passing())
    provider.answer = lambda request: QUOTA
    said = " ".join(fm.error(*fm.run_arguments(model)).split())
    assert "insufficient_quota" in said and "network" not in said
    assert len(provider.requests) == 1


@pytest.mark.parametrize("too_long", [TOO_LONG, OVER_THE_RATE], ids=["context", "rate"])
def test_a_run_summarises_a_history_that_the_server_finds_too_long(fm, provider, too_long):
    script = opening().say("main", shell("seq 1 4000"))
    model = provider.serve(fm, script, GPT)

    def answer(request):
        if "A short summary." in request.text:
            return {"calls": [put("calc.py", RIGHT), SUBMIT]}
        if "tools" not in request.body:
            return {"text": "A short summary."}
        return too_long if request.place == ("coder", "main", 1) else provider.scripted(request)

    provider.answer = answer
    assert branches(fm.run(model))["main"]["passes"]


def test_a_refusal_or_a_filter_suspends_one_agent_with_its_reason_and_usage(fm, provider):
    script = opening().code("main", WRONG).say("main", fork("b1", "b2", "b3")).code("b1", RIGHT)
    events = anthropic_events({}, None)
    details = {"type": "refusal", "category": "cyber", "explanation": "It could enable harm."}
    events[-2]["delta"] = {"stop_reason": "refusal", "stop_details": details}
    answers = {"b2": Stream(events), "b3": BLOCKED}
    provider.answer = lambda request: answers.get(request.place[1]) or provider.scripted(request)
    found = branches(fm.run(provider.serve(fm, script, CLAUDE)))
    assert found["b1"]["passes"]
    assert "cyber. It could enable harm." in found["b2"]["reason"]
    assert found["b2"]["usage"]["input"] == 100 and found["b2"]["usage"]["cost"] > 0
    assert "content filtering policy" in found["b3"]["reason"]
