"""The data directory's settings and the role cards, as the next run will find them."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ....actors.cards import Card
from ....actors.kernel.instructions import Announce
from ....actors.meetings.strategy import LIMITS, Strategy
from ....actors.settings.run import Guardrail
from ....storage.errors import Error
from ...config import cards, settings, toml
from ...config.hidden_urls import HiddenUrls
from ...config.secret_values import masked_card
from ...config.settings import Overrides
from ...config.settings_file import SettingsFile
from ...launch.configuring import configure
from ..base import Caller, Operation
from ..edits import Seen, guarded_edit
from ..paging import Page, Paged, page_by_position


class Defaults(msgspec.Struct, frozen=True):
    file: str
    model: str
    strategy: Strategy
    overruled: list[str]  # Those that a flag or a variable of the service sets, whatever the file.
    sandboxed: bool
    guardrails: tuple[Guardrail, ...]


class ShowSettings(Operation[Defaults], frozen=True):
    """Show the model, strategy and guardrails that a run gets unless its repository sets them."""

    ROUTE = "GET /api/settings"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Defaults:
        runtime = caller.runtime
        run_settings = configure(runtime, runtime.home, Overrides()).settings
        overridden = _keys_set_by(runtime.defaults)
        return Defaults(
            file=str(runtime.home / settings.FILE),
            model=run_settings.model,
            strategy=Strategy.of(run_settings),
            overruled=[key for key in ("model", *Strategy.__struct_fields__) if key in overridden],
            sandboxed=run_settings.sandbox.enabled,
            guardrails=run_settings.guardrails,
        )


def _keys_set_by(overrides: Overrides) -> set[str]:
    """Return the keys that flags or variables set: top ones, `[limits]` and `[suspension]`."""
    keys: set[str] = set()
    for layer in (overrides.flags, overrides.variables):
        keys.update(layer, layer.get("limits", ()), layer.get("suspension", ()))
    return keys


class ChangeSettings(Operation[Defaults], frozen=True):
    """Write these into the data directory's folkmoot.toml. The rest of it stays as it is."""

    ROUTE = "POST /api/settings"
    NEEDS = "manage"
    model: Annotated[str, msgspec.Meta(max_length=1000)] | None = None
    strategy: Strategy = Strategy()
    seen: Seen = {}  # Of the model and of the strategy's fields.

    def perform(self, caller: Caller) -> Defaults:
        if caller.already_committed:
            return ShowSettings().perform(caller)
        home = caller.runtime.home
        with guarded_edit(caller, "the settings", self.seen, _editable_fields):
            _save(caller, self._edited(SettingsFile.read(home).text))
        return ShowSettings().perform(caller)

    def _edited(self, text: str) -> str:
        import tomlkit

        document = tomlkit.parse(text)
        if self.model is not None:
            document[_as_written(document, "model")] = self.model.strip()
        for key, value in self.strategy.changes.items():
            name = _as_written(document, "limits" if key in LIMITS else "suspension")
            table: Any = document.setdefault(name, tomlkit.table())  # pyright: ignore[reportUnknownMemberType]
            table[_as_written(table, key)] = value
        return document.as_string()


class SettingsText(msgspec.Struct, frozen=True):
    text: str
    version: str


class ShowSettingsFile(Operation[SettingsText], frozen=True):
    """Show the data directory's folkmoot.toml, even if it is not valid. Hooks' URLs are hidden."""

    ROUTE = "GET /api/settings/file"
    NEEDS = "manage"

    def perform(self, caller: Caller) -> SettingsText:
        text = _stored_text(caller)
        version = hashlib.sha256(text.encode()).hexdigest()[:16]
        return SettingsText(HiddenUrls(text).hide(text), version)


def _stored_text(caller: Caller) -> str:
    path = caller.runtime.home / settings.FILE
    return toml.read_text(path) if path.exists() else ""


class SaveSettingsFile(Operation[SettingsText], frozen=True):
    """Replace the data directory's folkmoot.toml with valid text. Hidden URLs are kept."""

    ROUTE = "POST /api/settings/file"
    NEEDS = "manage"
    SECRETS = ("text",)
    seen: Seen
    text: Annotated[str, msgspec.Meta(max_length=toml.MAX_FILE)] = ""

    def perform(self, caller: Caller) -> SettingsText:
        if not self.seen:
            raise Error("This replaces the whole file.", "Give its `version` in `seen`.")
        with guarded_edit(caller, "the settings", self.seen, ShowSettingsFile().perform):
            if not caller.already_committed:
                _save(caller, HiddenUrls(_stored_text(caller)).restore(self.text))
        return ShowSettingsFile().perform(caller)


def _save(caller: Caller, text: str) -> None:
    """Write the data directory's folkmoot.toml, or raise if `text` is not valid."""
    if len(text.encode()) > toml.MAX_FILE:
        raise Error(f"The settings are larger than {toml.MAX_FILE >> 20} MiB.")
    path = SettingsFile.of(caller.runtime.home, text).path
    _rewrite(path.resolve(), text)
    caller.kernel.submit(caller.me, [Announce("settings.changed", str(path))], caller.key)


def _editable_fields(caller: Caller) -> dict[str, Any]:
    defaults = ShowSettings().perform(caller)
    return {"model": defaults.model, **defaults.strategy.changes}


def _as_written(table: Mapping[str, Any], key: str) -> str:
    """Return `key` in the capitals that the file uses for it."""
    return next((written for written in table if written.lower() == key), key)


def _rewrite(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


class CardView(msgspec.Struct, frozen=True):
    name: str
    card: Card
    changed: bool  # Whether it differs from the shipped one.


class ListCards(Paged[CardView], frozen=True, kw_only=True):
    """List the role cards, as the data directory's settings or a `run` change them."""

    ROUTE = "GET /api/cards"
    NEEDS = "view"
    run: str = ""

    def perform(self, caller: Caller) -> Page[CardView]:
        if self.run:
            team = caller.run(self.run).cards
        else:
            team = configure(caller.runtime, caller.runtime.home, Overrides()).team
        shipped = {name: cards.shipped(name) for name in cards.shipped_names()}
        views = (
            CardView(
                name=name,
                card=card if caller.sees_secrets else masked_card(card),
                changed=card != shipped[name],
            )
            for name, card in (shipped | team).items()
        )
        return page_by_position(self, views)
