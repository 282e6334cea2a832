"""The agents that belong to no run: where each came from, and their coming and going."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from ...actors.agents.messages import PLUGIN
from ...actors.board import actor as board
from ...actors.board.records import ADDRESS, BUILTIN_WORKERS, RUNNER
from ...actors.cards import Card
from ...actors.kernel.envelope import ROUTER, Priority
from ...actors.kernel.instructions import (
    Announce,
    Delete,
    Instruction,
    Join,
    Put,
    Retire,
    Send,
    Spawn,
)
from ...actors.kernel.kernel import Kernel
from ...actors.kernel.records import ACTORS, OUTSIDE, PERSON, Registration
from ...actors.kernel.routing import EVENTS
from ...actors.plugins import hooks, loading
from ...actors.plugins.host import StartPlugin
from ...actors.settings.run import HOME, RUN_SETTINGS, Hook, RunSettings
from ...actors.user_files import actor
from ...storage.db.database import Table, Txn
from ...storage.errors import Error
from ..config import cards
from ..config.settings import Plugin, Settings

Origin = Literal["attached", "outside", "settings", "package", "repository"]
RUNTIME = "runtime"
TAKEN = (ROUTER, RUNTIME, actor.ADDRESS, hooks.ADDRESS, ADDRESS, RUNNER)
NAME = r"[a-z][a-z0-9_-]{0,39}"
WORKSPACE = "/workspace"  # Where such an agent's commands see its files.


class Member(msgspec.Struct, frozen=True):
    id: str
    origin: Origin
    card: Card  # As it was given. A swap changes only the actor's.
    detached: bool = False  # Remembered, so that a package or a file does not bring it back.


MEMBERS = Table("member", Member)


def complete_address(txn: Txn, start: str) -> str:
    """The address that a person has named, perhaps by the start of an attached agent's id."""
    name = start.strip().lower()
    return name if ACTORS.get(txn, name) else MEMBERS.completed(txn, name, "agent")


def checked_id(name: str) -> str:
    if not re.fullmatch(NAME, name := name.strip().lower()) or name in TAKEN:
        raise Error(
            f"{name[:60]!r} cannot be an agent's id.",
            f"Use a letter and up to 39 letters, digits, - or _, and none of: {', '.join(TAKEN)}.",
        )
    return name


def arrival(member: Member, card: Card) -> list[Instruction]:
    """`card` is the one in force, which a swap has made other than the member's."""
    outside = member.origin == "outside"
    return [
        Put(MEMBERS, member.id, member),
        Spawn(member.id, OUTSIDE if outside else PLUGIN, card),
        Announce("agent.attached", member.id, {"agent": member.id}),
        *([] if outside else [Send(member.id, StartPlugin(), priority=Priority.CRITICAL)]),
    ]


def departure(member: Member) -> list[Instruction]:
    return [
        Put(MEMBERS, member.id, replace(member, detached=True)),
        Retire(member.id),
        Announce("agent.detached", member.id, {"agent": member.id}),
    ]


class Roster:
    """Callers hold the runtime's `management_lock`."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._me = Registration(RUNTIME, PERSON, cards.shipped("owner"))
        self._fresh: set[str] = set()

    def members(self) -> dict[str, Member]:
        with self._kernel.store.read() as txn:
            return dict(MEMBERS.items(txn))

    def follow(self, found: Settings, endpoints: Mapping[str, str]) -> None:
        """Take on what packages and the home's settings offer, and drop what they no longer do."""
        settings = RunSettings(
            repo=WORKSPACE,
            model=found.model,
            models=found.models,
            sandbox=found.sandbox,
            hooks=found.hooks,
            board=found.board,
            endpoints=dict(endpoints),
        )
        wanted = {
            name: Member(name, "package", replace(cards.shipped("plugin"), plugin=source))
            for name, source in loading.packaged_agents().items()
            if re.fullmatch(NAME, name) and name not in TAKEN
        }
        wanted |= {plugin.id: _member(plugin, "settings") for plugin in found.agents}
        named = (*found.board.workers, *found.board.officers)
        crew = {checked_id(Path(name).stem): cards.load_for_board(name) for name in named}
        own = cards.shipped("board")
        orders = {card.role: own.sends[cards.GENERALIST] for card in crew.values()}
        changes: list[Instruction] = [
            Put(RUN_SETTINGS, HOME, settings),
            Put(BUILTIN_WORKERS, "", crew),
            Put(BUILTIN_WORKERS, "chair", {"chair": cards.shipped("chair")}),
            Spawn(ADDRESS, board.BEHAVIOUR, replace(own, sends=orders | own.sends)),
            *(Join(EVENTS + pattern, ADDRESS) for pattern in board.EVENTS),
        ]
        for member in self.members().values():
            if member.origin in ("package", "settings") and member.id not in wanted:
                changes += [
                    *departure(member)[1:] * (not member.detached),
                    Delete(MEMBERS, member.id),
                ]
        self._commit(changes, wanted.values(), found.hooks)

    def welcome(self, plugins: Iterable[Plugin], own_hooks: Iterable[Hook]) -> None:
        """Those of a trusted repository."""
        self._commit([], [_member(plugin, "repository") for plugin in plugins], own_hooks)

    def rouse(self) -> None:
        asleep = self.members().keys() - self._fresh
        with self._kernel.store.read() as txn:
            actors = (ACTORS.get(txn, id) for id in asleep)
            plugins = [actor.address for actor in actors if actor and actor.behaviour == PLUGIN]
        self._commit(
            [Send(to, StartPlugin(), priority=Priority.CRITICAL) for to in plugins], (), ()
        )

    def _commit(
        self, changes: list[Instruction], wanted: Iterable[Member], subscribed: Iterable[Hook]
    ) -> None:
        present = self.members()
        for member in wanted:
            was = present.get(member.id)
            by_hand = was and was.origin in ("attached", "outside") and not was.detached
            if not by_hand and (not was or was.card != member.card):
                changes += arrival(member, member.card)
                self._fresh.add(member.id)
        if patterns := {pattern for hook in subscribed for pattern in hook.events}:
            changes.append(Spawn(hooks.ADDRESS, hooks.BEHAVIOUR, cards.shipped("hooks")))
            changes += [Join(EVENTS + pattern, hooks.ADDRESS) for pattern in patterns]
        if changes:
            self._kernel.submit(self._me, changes)


def _member(plugin: Plugin, origin: Origin) -> Member:
    return Member(
        checked_id(plugin.id), origin, replace(cards.load(plugin.card), plugin=plugin.source)
    )
