"""Parts of the product that need a package which is not always installed."""

import importlib.util

from ..storage.errors import Error

_FOR = {"acp": "An agent that speaks ACP", "mcp": "MCP", "cluster": "A cluster"}
_MODULES = {"cluster": "distributed"}


def require(name: str) -> None:
    if not importlib.util.find_spec(_MODULES.get(name, name)):
        raise Error(
            f"{_FOR[name]} needs an extra.", f'In the checkout, run: pip install ".[{name}]"'
        )
