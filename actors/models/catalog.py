"""Model names, and what is known of each: its provider, its window and its price."""

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...storage.errors import Error
from ..settings.run import Models, RunSettings
from . import local
from .base import Provider, Usage
from .constrained import Constrained
from .replay import Replay

BY_KEY = {
    "ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-5",
    "OPENAI_API_KEY": "openai:gpt-6.2-sol",
}
HOSTED = ("anthropic", "openai")
UNKNOWN_WINDOW = 32_768
MAX_WINDOW = 200_000  # Past this, each step costs more than a summary would.
SMALL_WINDOW = 16_384
SMALL_BILLIONS = 14  # Of parameters.
_BILLIONS = re.compile(r"(?<![a-z0-9.])([0-9]{1,4}(?:\.[0-9]{1,2})?)b(?![a-z0-9])")
WAYS = """Choose one:
  set ANTHROPIC_API_KEY or OPENAI_API_KEY, or pass --model anthropic:NAME or openai:NAME
  for Ollama, vLLM or llama.cpp, set OPENAI_BASE_URL and pass --model openai:NAME
  for a model in this process, install the extra (pip install ".[local]") and pass --model local
  to see a run with no model at all: folkmoot demo"""


def default_model(environment: Mapping[str, str]) -> str:
    """Return the model to use when none is named, or nothing."""
    by_key = (model for key, model in BY_KEY.items() if environment.get(key))
    return next(by_key, "local" if local.installed() else "")


def normalise(model: str, folder: Path) -> str:
    """Check `model`, and return it with a path in it made absolute from `folder`."""
    provider, _, name = model.strip().partition(":")
    provider = provider.lower()
    if provider not in (*HOSTED, "local", "replay") or not (name or provider == "local"):
        raise Error(f"{model!r} is not a model.", WAYS + "\n  to replay: --model replay:FILE")
    path = folder / os.path.expanduser(name)
    on_hub = not name or (
        name.count("/") >= 2 and name[0] not in "/.~" and not os.path.exists(path)
    )
    if provider == "replay" or (provider == "local" and not on_hub):
        if not os.path.isfile(path):
            raise Error(f"There is no file {path} for the model {model}.")
        name = os.path.abspath(path)
    return f"{provider}:{name}" if name else provider


def provider_for(model: str, run_settings: RunSettings) -> Provider:
    kind, _, name = model.partition(":")
    settings = replace(
        run_settings.models,
        base_url=run_settings.models.base_url or run_settings.endpoints.get(kind, ""),
    )
    if kind == "replay":
        return Replay(name)
    if kind == "local":
        return Constrained(_local(name, window(model, settings)))
    hosted = _hosted(kind, name, settings)
    return Constrained(hosted) if is_constrained(model, settings) else hosted


def is_constrained(model: str, settings: Models) -> bool:
    """Whether the model makes its calls as schema-constrained JSON."""
    return model.startswith("local") or settings.calls == "json"


def is_small(model: str, settings: Models) -> bool:
    """Whether the model has a small context, or few parameters by its name, as in `qwen3:8b`."""
    kind, _, name = model.lower().partition(":")
    if 0 < settings.context <= SMALL_WINDOW:
        return True
    if kind == "local" and not settings.context:
        return True
    if size := kind != "replay" and _BILLIONS.search(name.rpartition("/")[2]):
        return float(size[1]) <= SMALL_BILLIONS
    return kind == "local"


@functools.lru_cache(maxsize=2)
def _local(name: str, context: int) -> Provider:
    return local.Local(name, context)


@functools.lru_cache(maxsize=16)
def _hosted(kind: str, name: str, settings: Models) -> Provider:
    # Each SDK takes most of a second to import.
    if kind == "anthropic":
        from .anthropic_api import Anthropic

        return Anthropic(name, settings)
    from .openai_api import OpenAI

    return OpenAI(name, settings)


def window(model: str, settings: Models) -> int:
    """Return the size of the model's context, in tokens."""
    if settings.context:
        return settings.context
    if model.startswith("local"):
        return local.CONTEXT
    if not model or model.startswith("replay"):
        return MAX_WINDOW
    listing = _look_up(model, Usage())
    return min(listing.window, MAX_WINDOW) if listing and listing.window else UNKNOWN_WINDOW


def priced(model: str, usage: Usage) -> Usage:
    """Return `usage` as one call, with its cost. Local and replayed calls cost nothing."""
    if model.startswith(("local", "replay")):
        return replace(usage, calls=1, cost=0.0, unpriced=0)
    if listing := _look_up(model, usage):
        return replace(usage, calls=1, cost=listing.cost, unpriced=0)
    return replace(usage, calls=1, cost=0.0, unpriced=1)


class _Listing(NamedTuple):
    cost: float  # Of the usage that was looked up.
    window: int  # 0 if it is not known.


def _look_up(model: str, usage: Usage) -> _Listing | None:
    import genai_prices

    provider, _, name = model.partition(":")
    counts = genai_prices.Usage(
        input_tokens=usage.input + usage.cached,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_written,
        output_tokens=usage.output,
    )
    try:
        price = genai_prices.calc_price(counts, name, provider_id=provider)
    except (LookupError, ValueError):
        return None
    return _Listing(cost=float(price.total_price), window=price.model.context_window or 0)
