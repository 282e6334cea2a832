"""One model call, whatever the provider: retries, checks, cost and recording."""

import dataclasses
import json
import random
import re
import time

from msgspec.structs import replace

from ...storage.contexts import Call
from ...storage.text import clean
from ..kernel.effects import Job
from ..settings import Setup
from . import catalog, replay
from .base import ModelError, Overflow, Provider, Reply, Request, Transient

BYTES_A_TOKEN = 3  # On the safe side for code and for Chinese.
MAX_WAIT = 60
MAX_COOLING = 3600
MAX_CALLS = 64
_COOLING: dict[tuple[str, str], float] = {}  # Until when, by provider and endpoint.


def room(model: str, setup: Setup) -> tuple[int, int]:
    """How many bytes a prompt may have, and how many tokens a reply."""
    window = catalog.window(model, setup.models)
    output = min(setup.models.max_output or min(window // 4, 16_000), window // 2)
    return (window - output) * BYTES_A_TOKEN, output


def call(model: str, setup: Setup, request: Request, job: Job) -> Reply:
    limit, output = room(model, setup)
    texts = request.texts()
    schemas = json.dumps([tool.schema for tool in request.tools])
    if sum(len(text.encode()) for text in texts) + len(schemas) > limit:
        raise Overflow
    # Reasoning is signed for the model that wrote it.
    history = [m if m.model == model else replace(m, reasoning="") for m in request.messages]
    request = dataclasses.replace(request, messages=history, max_output=output)
    provider = catalog.provider_for(model, setup)
    reply = _with_retries(model, provider, request, setup, job)

    # No tokeniser packs much more than one word into a token.
    words = sum(len(re.findall(r"\w+", text)) for text in texts)
    seen = reply.usage.input + reply.usage.cached
    if model.startswith("openai:") and words > 1000 and 0 < seen < 0.7 * words:
        raise ModelError(
            f"{model} read only {seen} tokens of a prompt of {words} words, so the server cut it.",
            "Raise the server's context (OLLAMA_CONTEXT_LENGTH, or --ctx-size for llama.cpp), "
            "or set models.context to its real size.",
        )
    calls = (
        Call("", re.sub(r"[^\w-]", "_", c.name, flags=re.ASCII)[:64] or "_", clean(c.arguments))
        for c in reply.calls[:MAX_CALLS]
    )
    reply = dataclasses.replace(
        reply, text=clean(reply.text), calls=tuple(calls), usage=catalog.priced(model, reply.usage)
    )
    if setup.record:
        replay.record(setup.record, request, reply, job)
    return reply


def _with_retries(
    model: str, provider: Provider, request: Request, setup: Setup, job: Job
) -> Reply:
    attempt, retries = 0, setup.models.retries
    name = model.partition(":")[0]
    place = name, setup.models.base_url or setup.endpoints.get(name, "")
    while True:
        while (left := _COOLING.get(place, 0) - time.monotonic()) > 0:
            job.progress = f"waiting {left:.0f} s for {name} to cool down"
            job.check(left)
        job.progress = "thinking"
        try:
            return provider.complete(request, job)
        except Transient as error:
            job.check()
            if error.limited:
                cool = min(error.retry_after or setup.models.cool_down, MAX_COOLING)
                _COOLING[place] = max(_COOLING.get(place, 0), time.monotonic() + cool)
            if attempt == retries:
                raise ModelError(
                    f"{model} gave no reply in {attempt + 1} tries. The last: {error}",
                    "Check the server and the network.",
                ) from error
            wait = min(max(error.retry_after, 0.5 * 2**attempt * random.uniform(1, 1.25)), MAX_WAIT)
            job.progress = f"trying again in {wait:.0f} s ({error})"
            job.check(wait)
            attempt += 1
