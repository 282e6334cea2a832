"""The agents that belong to no run: where each came from, and their coming and going."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from ...actors.agents.messages import PLUGIN
from ...actors.board import setup as board_setup
from ...actors.board.records import ADDRESS, RUNNER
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
from ...actors.kernel.records import ACTORS, MAIL, OUTSIDE, PERSON, Registration
from ...actors.kernel.routing import EVENTS
from ...actors.plugins import hooks, loading
from ...actors.plugins.host import RUNTIME, StartPlugin, code_in_force, state_of
from ...actors.settings.run import HOME, RUN_SETTINGS, Hook, RunSettings
from ...actors.user_files import actor
from ...storage.db.database import Table, Txn
from ...storage.errors import Error
from ..config import cards
from ..config.settings import Plugin, Settings

# An agent from a "package" was attached by an earlier release, when it was installed.
Origin = Literal["attached", "outside", "settings", "package", "repository"]
RESERVED_IDS = (ROUTER, RUNTIME, actor.ADDRESS, hooks.ADDRESS, ADDRESS, RUNNER)
ID_PATTERN = r"[a-z][a-z0-9_-]{0,39}"
WORKSPACE = "/workspace"  # Where such an agent's commands see its files.
NEWCOMER_WAIT = 30  # Seconds. After that, work goes on without the new plugin.


class Member(msgspec.Struct, frozen=True):
    id: str
    origin: Origin
    card: Card  # As it was given. A swap changes only the actor's.
    detached: bool = False  # Remembered, so that the settings do not bring it back.


MEMBERS = Table("member", Member)


def complete_address(txn: Txn, start: str) -> str:
    """Return the address that `start` is, or else the attached agent's id that begins so."""
    name = start.strip().lower()
    return name if ACTORS.get(txn, name) else MEMBERS.completed(txn, name, "agent")


def _is_valid_id(name: str) -> bool:
    return bool(re.fullmatch(ID_PATTERN, name)) and name not in RESERVED_IDS


def checked_id(name: str) -> str:
    """Return `name` as an agent's id, or raise if it cannot be one."""
    name = name.strip().lower()
    if not _is_valid_id(name):
        raise Error(
            f"{name[:60]!r} cannot be an agent's id.",
            "Use a letter and up to 39 letters, digits, - or _, "
            f"and none of: {', '.join(RESERVED_IDS)}.",
        )
    return name


def arrival(member: Member, card: Card, start: Send) -> list[Instruction]:
    """Return the instructions that attach `member`.

    `card` is the one in force, which a swap has made other than the member's. `start` is
    for a plugin.
    """
    is_outside = member.origin == "outside"
    changes: list[Instruction] = [
        Put(MEMBERS, member.id, member),
        Spawn(member.id, OUTSIDE if is_outside else PLUGIN, card),
        Announce("agent.attached", member.id, {"agent": member.id}),
    ]
    if not is_outside:
        changes.append(start)
    return changes


def departure(member: Member) -> list[Instruction]:
    """Return the instructions that detach `member`, and remember that it was."""
    return [Put(MEMBERS, member.id, replace(member, detached=True)), *_retire(member)]


def _retire(member: Member) -> list[Instruction]:
    return [Retire(member.id), Announce("agent.detached", member.id, {"agent": member.id})]


def start_plugin(address: str, code: str = "", *, from_disk: bool = False, id: str = "") -> Send:
    return Send(address, StartPlugin(code, from_disk), priority=Priority.CRITICAL, id=id)


class Roster:
    """Keeps the board, plugins and hooks in line with the settings.

    Callers hold the runtime's `management_lock`.
    """

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._me = Registration(RUNTIME, PERSON, cards.shipped("owner"))
        self._started: set[str] = set()  # The agents that this process has attached.

    def members(self) -> dict[str, Member]:
        with self._kernel.store.read() as txn:
            return dict(MEMBERS.items(txn))

    def follow(self, settings: Settings, endpoints: Mapping[str, str]) -> None:
        """Take on what the home's settings offer, and drop what they no longer do."""
        wanted = {plugin.id: _member(plugin, "settings") for plugin in settings.agents}
        changes: list[Instruction] = [
            Put(RUN_SETTINGS, HOME, _settings_outside_runs(settings, endpoints)),
            *_set_up_board(settings),
        ]
        for member in self.members().values():
            if member.origin == "settings" and member.id not in wanted:
                if not member.detached:
                    changes += _retire(member)
                changes.append(Delete(MEMBERS, member.id))
        self._commit([*changes, *self._attach(wanted.values()), *_subscribe(settings.hooks)])

    def welcome(self, plugins: Iterable[Plugin], repository_hooks: Iterable[Hook]) -> None:
        """Take on the plugins and hooks of a trusted repository."""
        members = [_member(plugin, "repository") for plugin in plugins]
        present = self.members()
        unchanged = [member.id for member in members if present.get(member.id) == member]
        reloads = [start_plugin(id, from_disk=True) for id in unchanged]
        self._commit([*self._attach(members), *reloads, *_subscribe(repository_hooks)])

    def wait_for_newcomers(self) -> None:
        """Wait until each new plugin has had its first start, in which it joins its groups.

        Call this without the lock, which a plugin needs to read the API.
        """
        if self._kernel.is_awake(""):
            self._kernel.wait(lambda txn: not self._has_newcomer(txn) or None, NEWCOMER_WAIT)

    def _has_newcomer(self, txn: Txn) -> bool:
        for id, _ in MEMBERS.items(txn):
            agent = ACTORS.get(txn, id)
            if not agent or agent.behaviour != PLUGIN:
                continue
            if code_in_force(self._kernel.store, agent.card, state_of(txn, id)):
                continue  # It has started before.
            if any(mail.holds(StartPlugin) for mail in MAIL.values(txn, f"{id}|")):
                return True
        return False

    def start_earlier_plugins(self) -> None:
        """Start the plugins that an earlier process attached. The settings attach theirs anew."""
        starts: list[Instruction] = []
        members = self.members()
        with self._kernel.store.read() as txn:
            for id in members.keys() - self._started:
                agent = ACTORS.get(txn, id)
                if agent and agent.behaviour == PLUGIN:
                    starts.append(start_plugin(id, from_disk=members[id].origin == "settings"))
        self._commit(starts)

    def restart_plugin(self, address: str) -> None:
        """Give a plugin whose process has died a turn, in which its host finds that out."""
        self._kernel.post(self._me, [start_plugin(address)])

    def _attach(self, wanted: Iterable[Member]) -> list[Instruction]:
        """Return the arrivals of the new and changed members. One attached by hand is left be."""
        present = self.members()
        changes: list[Instruction] = []
        for member in wanted:
            old = present.get(member.id)
            if old and old.origin in ("attached", "outside") and not old.detached:
                continue
            if old and old.card == member.card:
                continue
            card = member.card
            if old and old.origin == member.origin and old.card.plugin == card.plugin:
                # Only the card differs, as after an upgrade. What a person did to the plugin holds.
                if old.detached:
                    continue
                card = self._swapped_card(old) or card
            else:
                loading.require_file(card.plugin)
            changes += arrival(member, card, start_plugin(member.id, from_disk=True))
            self._started.add(member.id)
        return changes

    def _swapped_card(self, member: Member) -> Card | None:
        with self._kernel.store.read() as txn:
            agent = ACTORS.get(txn, member.id)
        return agent.card if agent and agent.card != member.card else None

    def _commit(self, changes: list[Instruction]) -> None:
        if changes:
            self._kernel.submit(self._me, changes)


def _member(plugin: Plugin, origin: Origin) -> Member:
    id = checked_id(plugin.id)
    return Member(id, origin, replace(cards.load(plugin.card), plugin=plugin.source))


def _settings_outside_runs(settings: Settings, endpoints: Mapping[str, str]) -> RunSettings:
    return RunSettings(
        repo=WORKSPACE,
        model=settings.model,
        models=settings.models,
        sandbox=settings.sandbox,
        hooks=settings.hooks,
        board=settings.board,
        endpoints=dict(endpoints),
    )


def _set_up_board(settings: Settings) -> list[Instruction]:
    card_names = (*settings.board.workers, *settings.board.officers)
    workers = {checked_id(Path(name).stem): cards.load_for_board(name) for name in card_names}
    return board_setup.instructions(cards.shipped("board"), workers, cards.shipped("chair"))


def _subscribe(wanted: Iterable[Hook]) -> list[Instruction]:
    """Return the instructions that have the hooks' actor hear the events that `wanted` name."""
    patterns = {pattern for hook in wanted for pattern in hook.events}
    if not patterns:
        return []
    return [
        Spawn(hooks.ADDRESS, hooks.BEHAVIOUR, cards.shipped("hooks")),
        *(Join(EVENTS + pattern, hooks.ADDRESS) for pattern in patterns),
    ]
