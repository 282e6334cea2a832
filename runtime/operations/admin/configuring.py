"""The data directory's settings and the role cards, as the next run will find them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ....actors.cards import Card
from ....actors.kernel.instructions import Announce
from ....actors.meetings.strategy import LIMITS, Strategy
from ....actors.settings.run import Guardrail
from ...config import cards, settings
from ...config.secret_values import masked_card
from ...config.settings import Overrides, SettingsFile
from ..base import Caller, Operation
from ..edits import Seen, guarded_edit
from ..launch.preparing import configure
from ..paging import Page, Paged, page_by_position


class Defaults(msgspec.Struct, frozen=True):
    file: str
    model: str
    strategy: Strategy
    overruled: list[str]  # Those that a flag or a variable of the service sets, whatever the file.
    sandboxed: bool
    guardrails: tuple[Guardrail, ...]


class ShowSettings(Operation[Defaults], frozen=True):
    """Show the model, policy and guardrails that a run gets unless its repository has its own."""

    ROUTE = "GET /api/settings"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Defaults:
        home, given = caller.runtime.home, caller.runtime.defaults
        run_settings = configure(caller, home, Overrides()).settings
        layers = (given.flags, given.variables)
        set_above = {
            key
            for layer in layers
            for name in ("limits", "suspension")
            for key in layer.get(name, ())
        }
        set_above |= {key for layer in layers for key in layer}
        return Defaults(
            str(home / settings.FILE),
            run_settings.model,
            Strategy.of(run_settings),
            [name for name in ("model", *Strategy.__struct_fields__) if name in set_above],
            run_settings.sandbox.enabled,
            run_settings.guardrails,
        )


class ChangeSettings(Operation[Defaults], frozen=True):
    """Write these into the data directory's folkmoot.toml. The rest of it stays as it is."""

    ROUTE = "POST /api/settings"
    NEEDS = "manage"
    model: Annotated[str, msgspec.Meta(max_length=1000)] | None = None
    strategy: Strategy = Strategy()
    seen: Seen = {}  # Of the model and of the strategy's fields.

    def perform(self, caller: Caller) -> Defaults:
        import tomlkit

        if caller.repeated:
            return ShowSettings().perform(caller)
        with guarded_edit(caller, "the settings", self.seen, _editable):
            file = SettingsFile.read(home := caller.runtime.home)
            document = tomlkit.parse(file.text)
            if self.model is not None:
                document[_as_written(document, "model")] = self.model.strip()
            for key, value in self.strategy.changes.items():
                name = _as_written(document, "limits" if key in LIMITS else "suspension")
                table: Any = document.setdefault(name, tomlkit.table())  # pyright: ignore[reportUnknownMemberType]
                table[_as_written(table, key)] = value
            SettingsFile.of(home, text := document.as_string())
            _rewrite(file.path.resolve(), text)
        caller.kernel.submit(caller.me, [Announce("settings.changed", str(file.path))], caller.key)
        return ShowSettings().perform(caller)


def _editable(caller: Caller) -> dict[str, Any]:
    found = ShowSettings().perform(caller)
    return {"model": found.model, **found.strategy.changes}


def _as_written(table: Mapping[str, Any], key: str) -> str:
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
        home = caller.runtime.home
        team = caller.run(self.run).cards if self.run else configure(caller, home, Overrides()).team
        shipped = {name: cards.shipped(name) for name in cards.shipped_names()}
        every = (CardView(n, card, card != shipped[n]) for n, card in (shipped | team).items())
        if not caller.sees_secrets:
            every = (CardView(v.name, masked_card(v.card), v.changed) for v in every)
        return Page(*page_by_position(self, every))
