"""OpenAI's Responses, or any server's chat completions, through OpenAI's SDK."""

import json
import os

import httpx2
import openai

from ..kernel.effects import Job
from ..settings.run import Models
from . import chat, responses
from .base import Reply, Request
from .failures import MID_STREAM, Fault, failure
from .http import broken_connection, cancellable, key_from

KEY = "OPENAI_API_KEY"
# A gateway passes these on from one of OpenAI's reasoning models, which needs Responses.
NOT_BY_CHAT = ("v1/responses", "'max_completion_tokens' instead")


class OpenAI:
    def __init__(self, name: str, settings: Models) -> None:
        self._name = name
        base_url = settings.base_url or os.environ.get("OPENAI_BASE_URL") or None
        self._client = openai.OpenAI(
            api_key=key_from(KEY, needed=base_url is None) or "none",
            base_url=base_url,
            timeout=httpx2.Timeout(settings.idle_timeout, connect=10),
            max_retries=0,
        )
        self._by_chat = not self._client.base_url.host.endswith(".openai.com")

    def complete(self, request: Request, job: Job) -> Reply:
        model = f"openai:{self._name}"
        by_chat = self._by_chat  # Another thread may change it meanwhile.
        try:
            return self._chat(request, job) if by_chat else self._respond(request, job)
        except (openai.APIConnectionError, httpx2.HTTPError, json.JSONDecodeError) as error:
            raise broken_connection(self._client.base_url, error) from error
        except openai.APIError as error:
            if by_chat and _asks_for_responses(Fault.of(error.body)):
                self._by_chat = False
                return self.complete(request, job)
            if isinstance(error, openai.APIStatusError):
                headers = error.response.headers
                raise failure(model, KEY, error.status_code, error.body, headers) from error
            raise failure(model, KEY, MID_STREAM, error.body or error.message, {}) from error
        except responses.Failed as error:
            raise failure(model, KEY, error.status, error.body, {}) from error

    def _chat(self, request: Request, job: Job) -> Reply:
        create = self._client.chat.completions.create
        options = chat.options(request)
        with (
            create(model=self._name, stream=True, **options) as stream,
            cancellable(stream.response, job),
        ):
            return chat.read((chunk.to_dict(warnings=False) for chunk in stream), job)

    def _respond(self, request: Request, job: Job) -> Reply:
        options = responses.options(request)
        # Requests with one key reach one cache, and a run's roles share their prefix.
        options["prompt_cache_key"] = (job.owner.run or job.owner.address)[:64]
        with (
            self._client.responses.create(model=self._name, stream=True, **options) as stream,
            cancellable(stream.response, job),
        ):
            return responses.read((event.to_dict(warnings=False) for event in stream), job)


def _asks_for_responses(fault: Fault) -> bool:
    by_words = any(words in fault.message for words in NOT_BY_CHAT)
    return by_words or "unsupported_api_for_model" in fault.codes
