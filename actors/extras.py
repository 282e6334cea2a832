"""Parts of the product that need a package which is not always installed."""

import importlib.util

from ..storage.errors import Error

_FOR = {"acp": "An agent that speaks ACP", "mcp": "MCP"}


def installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def require(name: str) -> None:
    if not installed(name):
        raise Error(
            f"{_FOR[name]} needs an extra.", f'In the checkout, run: pip install ".[{name}]"'
        )
