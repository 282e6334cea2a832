"""Checking the settings from one source: a file, a variable or the flags."""

import os
from pathlib import Path

from ...actors.models import catalog
from ...actors.network import hosts
from ...actors.plugins import loading
from ...actors.safety import guardrails
from ...storage.errors import Error
from . import cards, toml
from .settings import Settings
from .toml import Values


def checked_layer(values: Values, source: object, folder: Path) -> Values:
    """Check one layer of settings, and return it with its files made absolute from `folder`."""
    values = toml.normalise(values, Settings, source)
    layer = toml.convert(values, Settings, source)
    try:
        _make_absolute(values, layer, folder)
        _check_patterns(layer)
    except Error as error:
        where = f"{source}: " if isinstance(source, Path) else ""
        raise Error(where + error.message, error.hint) from error
    return values


def _make_absolute(values: Values, layer: Settings, folder: Path) -> None:
    """Rewrite the files that `values` names. `layer` is the same settings, typed."""
    if layer.model:
        values["model"] = catalog.normalise(layer.model, folder)
    if layer.cards:
        values["cards"] = [cards.locate(name, folder) for name in layer.cards]
    for key in {"workers", "officers"}.intersection(values.get("board", ())):
        values["board"][key] = [cards.locate(name, folder) for name in getattr(layer.board, key)]
    for plugin, written in zip(layer.agents, values.get("agents", ()), strict=True):
        written["source"] = loading.resolve(plugin.source, folder)
        written["card"] = cards.locate(plugin.card, folder)
    for hook, written in zip(layer.hooks, values.get("hooks", ()), strict=True):
        written["call"] = hook.call and loading.resolve(hook.call, folder)
        loading.require_file(written["call"])
    if names := layer.suspension.knowledge:
        values["suspension"]["knowledge"] = [_knowledge_folder(name, folder) for name in names]


def _check_patterns(layer: Settings) -> None:
    """Raise if a host or a guardrail's pattern does not parse."""
    hosts.parse_all(layer.tests.hosts)
    hosts.parse_all(layer.tests.registries)
    for rule in layer.guardrails:
        for pattern in (*rule.task, *rule.commands, *rule.unless, *rule.output):
            guardrails.compiled(pattern)


def _knowledge_folder(name: str, base: Path) -> str:
    path = os.path.abspath(base / os.path.expanduser(name))
    if not os.path.isdir(path):
        raise Error(f"There is no knowledge folder {path}.")
    return path
