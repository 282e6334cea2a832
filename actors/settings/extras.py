"""Parts of the product that need a package which is not always installed."""

import importlib.util
from typing import NamedTuple

from ...storage.errors import Error


class _Extra(NamedTuple):
    feature: str  # What needs it.
    module: str  # One that it installs.


_EXTRAS = {
    "acp": _Extra("An agent that speaks ACP", "acp"),
    "cluster": _Extra("A cluster", "distributed"),
    "local": _Extra("A local model", "llama_cpp"),
    "mcp": _Extra("MCP", "mcp"),
    "otel": _Extra("Tracing", "opentelemetry.exporter.otlp.proto.http"),
}


def require(name: str) -> None:
    """Raise an error that says how to install an extra, unless it is installed."""
    extra = _EXTRAS[name]
    try:
        is_installed = importlib.util.find_spec(extra.module) is not None
    except ModuleNotFoundError:  # A package above it is missing.
        is_installed = False
    if not is_installed:
        ways = f'pip install ".[{name}]" in a checkout, or pip install "folkmoot[{name}] @ URL"'
        raise Error(f"{extra.feature} needs an extra.", f"Install Folkmoot with it: {ways}")
