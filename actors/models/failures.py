"""What a provider's error means: by its code or type, by its status, and only then by its words.

Words matter because Anthropic and most gateways give very different errors the same type.
"""

import email.utils
import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from ...storage.text import headline
from .base import ModelError, NoReply, OutputLimit, Overflow, Transient, declined

MID_STREAM = 200

# The status that an error in the middle of a stream would have had as an answer of its own.
_STATUS_BY_CODE = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "model_not_found": 404,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
    "invalid_request_error": 400,
}

_NO_CREDIT_CODES = {
    "billing_error",
    "billing_hard_limit_reached",
    "credit_balance_exhausted",
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "project_spend_limit_exceeded",
}
_NO_CREDIT_WORDS = re.compile(
    r"credit balance is too low|reached your specified (workspace )?API usage limits", re.IGNORECASE
)

_FILTERED_CODES = {
    "bio_policy",
    "content_filter",
    "content_policy_violation",
    "cyber_policy",
    "invalid_prompt",
    "misalignment_policy_violation",
}
_FILTERED_WORDS = re.compile(r"content (filtering|management) policy", re.IGNORECASE)

_TOO_LONG_CODES = {"context_length_exceeded", "exceed_context_size_error"}
_TOO_LONG_WORDS = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|too many tokens"
    r"|input tokens? (count|exceed)|maximum prompt length",
    re.IGNORECASE,
)
# One request is larger than a whole minute's allowance, so no wait lets it through.
_OVER_THE_RATE = re.compile(r"request too large", re.IGNORECASE)
_STATED_CONTEXT = re.compile(
    r"(?:\bLimit|configured limit of|maximum context length is|tokens >) ([0-9]{4,9})\b"
)
_STATED_OUTPUT = re.compile(
    r"supports at most ([0-9]{3,9}) completion tokens"
    r"|> ([0-9]{3,9}), which is the maximum allowed number of output tokens"
    r"|max_(?:completion_)?tokens.{0,60}(?:less than or equal to `?|range.{0,30}\[1, )([0-9]{3,9})"
)


@dataclass(frozen=True)
class Fault:
    """An error's body, in any of the shapes that servers give it."""

    message: str
    codes: tuple[str, ...] = ()  # Its codes and its type, the most exact first.

    @classmethod
    def of(cls, body: object) -> "Fault":
        match body:
            case [object()]:  # Gemini
                return cls.of(cast(list[object], body)[0])
            case {"error": dict() | str()}:
                return cls.of(cast(dict[str, Any], body)["error"])
            case dict():
                fields = cast(dict[str, Any], body)
            case _:
                return cls(str(body or "It gave no reason."))
        details = fields.get("details")
        detailed = cast(dict[str, Any], details if isinstance(details, dict) else {})
        codes = (detailed.get("error_code"), fields.get("code"), fields.get("type"))
        message = fields.get("message")
        if not isinstance(message, str):
            message = json.dumps(message or fields)
        match fields:
            case {"metadata": {"raw": str(raw)}}:  # OpenRouter passes on its provider's answer.
                message = f"{message}: {raw}"
            case _:
                pass
        return cls(message, tuple(str(code) for code in codes if code and code != "error"))

    def status_mid_stream(self) -> int:
        for code in self.codes:
            if re.fullmatch(r"[45][0-9][0-9]", code):
                return int(code)
            if code in _STATUS_BY_CODE:
                return _STATUS_BY_CODE[code]
        return 500

    def has(self, codes: set[str]) -> bool:
        return not codes.isdisjoint(self.codes)


def failure(
    model: str, variable: str, status: int, body: object, headers: Mapping[str, str]
) -> Exception:
    """Return the exception for a provider's error. `variable` holds the key, which it may quote."""
    fault = Fault.of(body)
    if status == MID_STREAM:
        status = fault.status_mid_stream()
    message = headline(_without_key(fault.message, variable), 300)
    label = " ".join([str(status), *(code for code in fault.codes[:1] if not code.isdigit())])
    label = headline(label, 60)

    if status == 402 or fault.has(_NO_CREDIT_CODES) or _NO_CREDIT_WORDS.search(fault.message):
        return ModelError(
            f"{model} has no credit or quota left ({label}): {message}",
            "Check the account's billing and its spending limits.",
        )
    if fault.has(_FILTERED_CODES) or _FILTERED_WORDS.search(fault.message):
        return NoReply(declined(message))
    if status in (400, 422) and (stated := _STATED_OUTPUT.search(fault.message)):
        limit = next(number for number in stated.groups() if number)
        return OutputLimit(int(limit), f"{model} refused the request ({label}): {message}")
    if _is_too_long(status, fault):
        stated = _STATED_CONTEXT.search(fault.message)
        return Overflow(int(stated[1]) if stated else 0)
    if status in (401, 403):
        return ModelError(f"{model} refused the key ({label}): {message}", f"Check {variable}.")
    if status == 404:
        return ModelError(
            f"{model} was not found ({label}): {message}",
            "Check the model's name and the base URL.",
        )
    if _is_transient(status, headers):
        return Transient(f"{label}: {message}", _retry_after(headers), limited=status == 429)
    return ModelError(f"{model} refused the request ({label}): {message}")


def _without_key(text: str, variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    return re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text) if key else text


def _is_too_long(status: int, fault: Fault) -> bool:
    if status == 413 or fault.has(_TOO_LONG_CODES):
        return True
    if status == 429:
        return bool(_OVER_THE_RATE.search(fault.message))
    return status in (400, 422, 500) and bool(_TOO_LONG_WORDS.search(fault.message))


def _is_transient(status: int, headers: Mapping[str, str]) -> bool:
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        return advice == "true"
    return status in (408, 409, 429) or status >= 500


def _retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds to wait, or 0 if none are given. A time that has come is just above 0."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text := headers.get(name, "").strip()):
            return max(float(text) * unit, 0.001)
    with suppress(ValueError, OverflowError):
        when = email.utils.parsedate_to_datetime(headers.get("retry-after", ""))
        return max(when.timestamp() - time.time(), 0.001)
    return 0
