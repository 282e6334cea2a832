"""One model call, whatever the provider: retries, checks, cost and recording."""

import dataclasses
import random
import re
import time

from msgspec.structs import replace

from ...storage.content.contexts import Call
from ...storage.text import clean
from ..kernel.effects import Job
from ..settings.run import RunSettings
from . import catalog, replay
from .base import ModelError, OutputLimit, Overflow, Reply, Request, Transient

BYTES_A_TOKEN = 3  # On the safe side for code and for Chinese.
USUAL_OUTPUT = 32_000  # Thinking counts as output, and OpenAI advises 25,000 or more for it.
MAX_WAIT = 60
MAX_COOLING = 3600
MAX_CALLS = 64
_COOLING: dict[tuple[str, str], float] = {}  # Until when, by provider and endpoint.
# What servers have stated when they refused a request, in tokens, by model and endpoint.
_STATED_WINDOW: dict[tuple[str, str], int] = {}
_STATED_OUTPUT: dict[tuple[str, str], int] = {}
_LONG_THINKERS: set[tuple[str, str]] = set()  # Those that have needed more room, and were given it.


@dataclasses.dataclass(frozen=True)
class Completion:
    """What one call asks for, as a step of its effect."""

    model: str
    request: Request


def _endpoint(model: str, settings: RunSettings) -> str:
    return settings.models.base_url or settings.endpoints.get(model.partition(":")[0], "")


def room(model: str, settings: RunSettings) -> tuple[int, int]:
    """Return how many bytes a prompt may have, and how many tokens a reply."""
    served = model, _endpoint(model, settings)
    window = catalog.window(model, settings.models)
    window = min(window, _STATED_WINDOW.get(served, window))
    output = settings.models.max_output or min(window // 4, USUAL_OUTPUT)
    output = min(output, window // 2, _STATED_OUTPUT.get(served, output))
    return (window - output) * BYTES_A_TOKEN, output


def call(model: str, settings: RunSettings, request: Request, job: Job) -> Reply:
    """Return the model's reply, cleaned and priced, and record it if the run is recorded."""
    return job.step(Completion(model, request), lambda: _call(model, settings, request, job))


def _call(model: str, settings: RunSettings, request: Request, job: Job) -> Reply:
    texts = request.texts()
    # Reasoning is signed for the model that wrote it.
    history = [m if m.model == model else replace(m, reasoning="") for m in request.messages]
    request = dataclasses.replace(request, messages=history)
    reply = _within_limits(model, settings, request, job)

    # No tokeniser packs much more than one word into a token.
    words = sum(len(re.findall(r"\w+", text)) for text in texts)
    tokens_read = reply.usage.input + reply.usage.cached
    if model.startswith("openai:") and words > 1000 and 0 < tokens_read < 0.7 * words:
        raise ModelError(
            f"{model} read only {tokens_read} tokens of a prompt of {words} words, "
            "so the server cut it.",
            "Raise the server's context (OLLAMA_CONTEXT_LENGTH, or --ctx-size for llama.cpp), "
            "or set models.context to its real size.",
        )
    calls = map(_cleaned, reply.calls[:MAX_CALLS])
    reply = dataclasses.replace(
        reply, text=clean(reply.text), calls=tuple(calls), usage=catalog.priced(model, reply.usage)
    )
    if settings.record:
        replay.record(settings.record, request, reply, job)
    return reply


def _cleaned(call: Call) -> Call:
    """Return `call` with no id, and with a name that any provider accepts in a history."""
    name = re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "_"
    return Call("", name, clean(call.arguments))


def _within_limits(model: str, settings: RunSettings, request: Request, job: Job) -> Reply:
    """Make the call, keeping from then on to any limit that the server states.

    Keeping to it may let this very request through, so the call is then made again.
    """
    size = request.size()
    served = model, _endpoint(model, settings)
    while True:
        limit, output = room(model, settings)
        if size > limit:
            raise Overflow
        try:
            usual = dataclasses.replace(request, max_output=output)
            return _with_room_to_think(model, usual, settings, job)
        except (OutputLimit, Overflow) as error:
            if error.limit:
                stated = _STATED_OUTPUT if isinstance(error, OutputLimit) else _STATED_WINDOW
                stated[served] = error.limit
            if room(model, settings)[1] >= output:
                raise


def _with_room_to_think(model: str, request: Request, settings: RunSettings, job: Job) -> Reply:
    """Make the call, and if thinking fills the reply, give it more room: at once and from then on.
    The window of a model that is not listed is only a guess, and a low one."""
    served = model, _endpoint(model, settings)
    more = max(2 * request.max_output, USUAL_OUTPUT)
    more = min(more, _STATED_OUTPUT.get(served, more))
    is_fixed = settings.models.max_output or not model.startswith(catalog.HOSTED)
    if is_fixed or more <= request.max_output:
        return _with_retries(model, request, settings, job)

    first = None
    if served not in _LONG_THINKERS:
        first = _with_retries(model, request, settings, job)
        if not _was_cut_by_thinking(first, request.max_output):
            return first
    try:
        reply = _with_retries(model, dataclasses.replace(request, max_output=more), settings, job)
    except (Overflow, ModelError):
        _LONG_THINKERS.discard(served)
        return first or _with_retries(model, request, settings, job)
    _LONG_THINKERS.add(served)
    if first:
        return dataclasses.replace(reply, usage=first.usage + reply.usage)
    return reply


def _was_cut_by_thinking(reply: Reply, max_output: int) -> bool:
    """Whether `reply` reached the limit, though its text and calls took under half of that."""
    written = reply.text + "".join(call.arguments for call in reply.calls)
    return reply.cut and len(written.encode()) / BYTES_A_TOKEN < max_output / 2


def _with_retries(model: str, request: Request, settings: RunSettings, job: Job) -> Reply:
    provider = catalog.provider_for(model, settings)
    attempt = 0
    name = model.partition(":")[0]
    server = name, _endpoint(model, settings)
    while True:
        while (seconds_left := _COOLING.get(server, 0) - time.monotonic()) > 0:
            job.progress = f"waiting {seconds_left:.0f} s for {name} to cool down"
            job.check(seconds_left)
        job.progress = "thinking"
        try:
            return provider.complete(request, job)
        except Transient as error:
            job.check()
            if error.limited:
                cool = min(error.retry_after or settings.models.cool_down, MAX_COOLING)
                _COOLING[server] = max(_COOLING.get(server, 0), time.monotonic() + cool)
            if attempt == settings.models.retries:
                hint = "Check the server and the network."
                if error.limited:
                    hint = "Check the account's rate limits, or lower limits.concurrency."
                raise ModelError(
                    f"{model} gave no reply in {attempt + 1} tries. The last: {error}", hint
                ) from error
            wait = min(max(error.retry_after, 0.5 * 2**attempt * random.uniform(1, 1.25)), MAX_WAIT)
            job.progress = f"trying again in {wait:.0f} s ({error})"
            job.check(wait)
            attempt += 1
