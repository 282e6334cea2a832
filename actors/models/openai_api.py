"""OpenAI's chat completions, or any server that speaks them, through OpenAI's SDK."""

import json
import os
from typing import Any

import httpx2
import openai

from ..kernel.effects import Job
from ..settings import Models
from . import chat
from .base import Reply, Request, Transient
from .http import cancellable, failure, key_from

KEY = "OPENAI_API_KEY"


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

    def complete(self, request: Request, job: Job) -> Reply:
        # OpenAI's reasoning models refuse the old name, and some other servers ignore the new.
        hosted = self._client.base_url.host.endswith((".openai.com", ".azure.com"))
        options: dict[str, Any] = {
            "messages": chat.messages(request),
            "max_completion_tokens" if hosted else "max_tokens": request.max_output,
            "stream_options": {"include_usage": True},
        }
        if hosted:
            options["prompt_cache_key"] = f"{job.owner.card.role}/{job.owner.run}"
        if request.tools:
            options["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description,
                        "parameters": tool.schema,
                    },
                }
                for tool in request.tools
            ]
        if request.schema:
            schema = {"name": "reply", "schema": request.schema}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        model = f"openai:{self._name}"
        try:
            with (
                self._client.chat.completions.create(
                    model=self._name, stream=True, **options
                ) as stream,
                cancellable(stream.response, job),
            ):
                return chat.read((chunk.to_dict(warnings=False) for chunk in stream), job)
        except openai.APIStatusError as error:
            headers = error.response.headers
            raise failure(model, KEY, error.status_code, error.message, headers) from error
        except (openai.APIConnectionError, httpx2.HTTPError, json.JSONDecodeError) as error:
            raise Transient(f"{self._client.base_url}: {error.__cause__ or error}") from error
        except openai.APIError as error:
            raise failure(model, KEY, 200, error.message, {}) from error
