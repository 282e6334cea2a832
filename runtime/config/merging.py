"""Merging settings: flags, then variables, the repository's file, the home's and the defaults."""

import functools
import shlex
from pathlib import Path
from typing import NamedTuple

from ...actors.cards import Card
from ...storage.db.store import Store
from ...storage.errors import Error
from . import cards, toml
from .settings import FILE, Overrides, Settings
from .settings_file import HOME_ONLY, SettingsFile, opened_by_home
from .settings_layer import checked_layer
from .toml import Values


class Loaded(NamedTuple):
    settings: Settings
    cards: dict[str, Card]  # For each role whose card the settings change.


def load(
    store: Store,
    home: Path,
    repo: Path,
    overrides: Overrides,
    origin: str = "",
    base: Path | None = None,
) -> Loaded:
    """Merge the layers of settings for `repo`, and raise if it needs trust that it lacks.

    `origin` is the URL that it was fetched from, if any. For a repository, `agents` and `hooks`
    are its file's alone: the home's are always at work. With `base`, the file is that folder's.
    """
    above = [
        checked_layer(values, "The settings", repo)
        for values in (overrides.variables, overrides.flags)
    ]
    below: list[Values] = [{"model": overrides.default_model}]
    if overrides.files:
        below.append(SettingsFile.read(home).values)
    if overrides.files and repo != home:
        repo_file = SettingsFile.of_base(repo, base) if base else SettingsFile.read(repo)
    else:
        repo_file = SettingsFile.of(repo, "")
    repo_layer = {k: v for k, v in repo_file.values.items() if k not in HOME_ONLY}
    layers = [*below, repo_layer, *above]
    if repo != home or not overrides.files:
        layers.append({name: repo_layer.get(name, []) for name in ("agents", "hooks")})
    values = functools.reduce(toml.overlaid, layers) | {"guardrails": _merge_guardrails(layers)}
    settings = toml.convert(values, Settings, "The settings")

    other_layers = functools.reduce(toml.overlaid, [*below, *above])
    guarded = [*repo_file.guarded(), *repo_file.guarded_among(other_layers, settings)]
    if guarded and not repo_file.approved(store):
        first = "Check the base out, since its settings count. Read it" if base else "Read it"
        raise Error(
            f"{repo_file.path} sets {', '.join(guarded)}, and this content is not trusted.",
            f"{first}, then approve it: folkmoot trust --repo {shlex.quote(origin or str(repo))}",
        )
    opened = opened_by_home(home) if origin and overrides.files else {}
    if opened and not repo_file.approved(store):
        raise Error(
            f"{home / FILE} sets {', '.join(opened)}, and {origin} is not trusted with that.",
            f"If you trust its code, say so: folkmoot trust --repo {shlex.quote(origin)}",
        )
    return Loaded(settings, _cards_by_role(layers))


def _merge_guardrails(layers: list[Values]) -> list[Values]:
    """Return the shipped rules, to which each layer adds, or changes what it names of them."""
    rules: dict[str, Values] = {}
    for layer in (_shipped_guardrails(), *layers):
        for rule in layer.get("guardrails", ()):
            name = rule["name"].lower()
            rules[name] = rules.get(name, {}) | rule
    return list(rules.values())


@functools.cache
def _shipped_guardrails() -> Values:
    return toml.read(cards.CONFIGS / "guardrails.toml", Settings)


def _cards_by_role(layers: list[Values]) -> dict[str, Card]:
    names = [name for layer in layers for name in layer.get("cards", ())]
    return {card.role: card for name in names for card in cards.load_for_run(name)}
