"""Parts of the product that need a package which is not always installed."""

import importlib.util

from ...storage.errors import Error

# What each extra is for, and a module that it brings.
_EXTRAS = {
    "acp": ("An agent that speaks ACP", "acp"),
    "cluster": ("A cluster", "distributed"),
    "local": ("A local model", "llama_cpp"),
    "mcp": ("MCP", "mcp"),
}


def require(name: str) -> None:
    what, module = _EXTRAS[name]
    if not importlib.util.find_spec(module):
        ways = f'pip install ".[{name}]" in a checkout, or pip install "folkmoot[{name}] @ URL"'
        raise Error(f"{what} needs an extra.", f"Install Folkmoot with it: {ways}")
