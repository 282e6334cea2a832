"""Listing, attaching, registering and detaching agents, and swapping their cards."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from ....actors.agents.messages import LOOP, PLUGIN
from ....actors.board.records import BUILTIN_WORKERS
from ....actors.cards import Card
from ....actors.kernel import records
from ....actors.kernel.instructions import Announce, Instruction, Put, Spawn
from ....actors.kernel.records import Registration
from ....actors.plugins import loading
from ....actors.runs.messages import ReplaceCard
from ....actors.runs.records import RUNS
from ....actors.tools.files import version_of
from ....storage.db.database import Table, Txn
from ....storage.errors import Conflict, Error, NotFound
from ...config import cards
from ...config.toml import Values
from ...home import identity, roster
from ...home.roster import MEMBERS, Member
from ..base import Caller, Operation
from ..edits import Seen, guarded_edit, require_unchanged
from ..paging import Page, Paged, page_by_position

CardGiven = Annotated[
    str | Values, msgspec.Meta(description="A shipped card's name, a path, or a card's keys.")
]
START_WAIT = 3  # Seconds that attaching waits to see a plugin start.


class AgentInfo(msgspec.Struct, frozen=True):
    id: str
    origin: roster.Origin | Literal["run"]
    source: str
    role: str
    state: Literal["idle", "working", "throttled", "failing"]
    seconds: float  # For how long its present turn has run.
    mailbox: int
    restarts: int  # Like `throttled`, since the runtime started.
    throttled: int
    dead_letters: int
    error: str  # Its last.
    version: str  # Of its card. Only owners get it, since a secret could be guessed from it.


class Swap(msgspec.Struct, frozen=True):
    by: str
    version: str  # Of the card that it put in force.


SWAPS = Table("card-swap", Swap)  # Each agent's last swap, by `_swap_key`.


def _version(card: Card) -> str:
    as_stored = msgspec.msgpack.decode(msgspec.msgpack.encode(card), type=Card)  # 1 may become 1.0.
    return version_of(msgspec.json.encode(as_stored, order="deterministic"))


def _card_in_force(txn: Txn, actor: Registration) -> Card:
    """Return an agent's card. A run hands a role's new one over only when the agent has work."""
    run = RUNS.get(txn, actor.run) if actor.run else None
    return run.cards.get(actor.card.role, actor.card) if run else actor.card


def _swap_key(actor: Registration) -> str:
    return f"{actor.run}|{actor.card.role}" if actor.run else actor.address


def _info(caller: Caller, txn: Txn, actor: Registration) -> AgentInfo:
    pulse = caller.kernel.pulse(actor.address)
    member = MEMBERS.get(txn, actor.address)
    letters = records.DEAD.values(txn, f"{actor.run}|")
    dead = [letter for letter in letters if letter.envelope.recipient == actor.address]
    last = max(dead, key=lambda letter: letter.envelope.time, default=None)
    busy = any(records.EFFECTS.items(txn, records.slot_key(actor.run, actor.address, "")))
    return AgentInfo(
        id=actor.address,
        origin=member.origin if member else "run",
        source=actor.card.plugin,
        role=actor.card.role,
        state="working" if busy and pulse.state == "idle" else pulse.state,
        seconds=round(pulse.seconds, 1) if pulse.state == "working" else 0,
        mailbox=sum(1 for _ in records.MAIL.items(txn, f"{actor.address}|")),
        restarts=pulse.restarts,
        throttled=pulse.throttled,
        dead_letters=len(dead),
        error=pulse.error or (last.error if last else ""),
        version=_version(_card_in_force(txn, actor)) if caller.sees_secrets else "",
    )


def _is_agent(actor: Registration) -> bool:
    return actor.behaviour in (LOOP, PLUGIN, records.OUTSIDE)


def _find_agent(caller: Caller, id: str) -> Registration:
    caller.runtime.apply_settings()
    with caller.store.read() as txn:
        actor = records.ACTORS.get(txn, roster.complete_address(txn, id))
    if not actor or not _is_agent(actor):
        raise NotFound(f"There is no agent {id!r}.", "See `folkmoot agent list`.")
    return actor


class ListAgents(Paged[AgentInfo], frozen=True, kw_only=True):
    """List the attached agents or, for a `run`, its own, with their health."""

    ROUTE = "GET /api/agents"
    NEEDS = "view"
    run: str = ""

    def perform(self, caller: Caller) -> Page[AgentInfo]:
        caller.runtime.apply_settings()
        run = caller.run(self.run).id if self.run else ""
        with caller.store.read() as txn:
            addresses = records.RUN_ACTORS.values(txn, f"{run}|")
            actors = (records.ACTORS.get(txn, address) for address in addresses)
            page = page_by_position(self, (actor for actor in actors if actor and _is_agent(actor)))
            return Page([_info(caller, txn, actor) for actor in page.items], page.next)


class ShowAgent(Operation[AgentInfo], frozen=True):
    """Show an agent's health, and the version of its card."""

    ROUTE = "GET /api/agent"  # A run's agent has slashes in its name, so that is in the query.
    NEEDS = "view"
    agent: str

    def perform(self, caller: Caller) -> AgentInfo:
        actor = _find_agent(caller, self.agent)
        with caller.store.read() as txn:
            return _info(caller, txn, actor)


class Added(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    token: str | None  # For an agent in another process, shown this once.
    error: str = ""  # Why a plugin failed to start.
    swapped: bool = False  # It keeps the card that it was given by a swap.


class AddAgent(Operation[Added], frozen=True):
    """Register an agent that lives in another process or, with a `source`, attach a plugin."""

    ROUTE = "POST /api/agents"
    NEEDS = "manage"
    WAKES = True
    id: str
    card: CardGiven = ""
    source: Annotated[str, msgspec.Meta(description="FILE.py:CLASS or MODULE:CLASS.")] = ""

    def perform(self, caller: Caller) -> Added:
        kernel = caller.kernel
        id = roster.checked_id(self.id)
        card = self._card()
        with caller.runtime.management_lock:
            with caller.store.read() as txn:
                member, card = self._admit(txn, id, card, caller.key)
                token, changes = (None, []) if card.plugin else identity.issue(txn, id, caller.key)
            restarts = kernel.pulse(id).restarts
            key = "" if token else caller.key
            kernel.submit(caller.me, [*roster.arrival(member, card), *changes], key)
        error = _wait_for_start(caller, id, restarts)
        return Added(id, token, error, swapped=card != member.card)

    def _card(self) -> Card:
        """Return the agent's card, with its plugin's source resolved and checked."""
        card = cards.from_argument(self.card or ("plugin" if self.source else "worker"))
        source = self.source or card.plugin
        if source:
            packaged = loading.packaged_agents().get(source.lower())
            source = packaged or loading.resolve(source, Path("/"))
            loading.agent_class(source)
        return replace(card, plugin=source)

    def _admit(self, txn: Txn, id: str, card: Card, key: str) -> tuple[Member, Card]:
        """Return the member to record and the card to put in force, or raise if `id` is taken."""
        if id in (BUILTIN_WORKERS.get(txn, "") or ()):
            raise Conflict(f"{id} is one of the board's own workers.", "Choose another id.")
        actor = records.ACTORS.get(txn, id)
        known = MEMBERS.get(txn, id)
        source = card.plugin
        if actor and known and source and source in (known.card.plugin, actor.card.plugin):
            return self._reattach(known, actor.card, card)
        if actor and not identity.is_repeat(txn, id, key):
            raise Conflict(f"There is an agent {id} already.", "Detach it first.")
        return Member(id, "attached" if source else "outside", card), card

    def _reattach(self, known: Member, in_force: Card, card: Card) -> tuple[Member, Card]:
        """Do the same for a plugin that is attached again, whose swapped card stays in force."""
        if not self.card or card == known.card:
            member = Member(known.id, "attached", known.card)
            return member, replace(in_force, plugin=card.plugin)
        if in_force not in (known.card, card):
            raise Conflict(
                f"The card of {known.id} has been swapped since it was attached.",
                "Attach it with no card to keep that one, or swap it again.",
            )
        return Member(known.id, "attached", card), card


def _wait_for_start(caller: Caller, id: str, restarts_before: int) -> str:
    """Give a plugin a moment to start, and return the error with which it crashed, if it did."""

    def has_started_or_crashed(txn: Txn) -> bool:
        waiting = any(mail.topic == "rouse" for _, mail in records.MAIL.items(txn, f"{id}|"))
        return not waiting or caller.kernel.pulse(id).restarts > restarts_before

    caller.wait_until(has_started_or_crashed, START_WAIT)
    pulse = caller.kernel.pulse(id)
    return pulse.error if pulse.restarts > restarts_before else ""


class DetachAgent(Operation[AgentInfo], frozen=True):
    """Detach an agent, and revoke its token. A plugin's state waits for its return."""

    ROUTE = "DELETE /api/agents/{id}"
    NEEDS = "manage"
    id: str
    seen: Seen = {}

    def perform(self, caller: Caller) -> AgentInfo:
        with caller.runtime.management_lock:
            actor = _find_agent(caller, self.id)
            with caller.store.read() as txn:
                info = _info(caller, txn, actor)
                member = MEMBERS.get(txn, actor.address)
                changes = identity.revoke(txn, actor.address)
            if not member:
                raise Conflict(f"{actor.address} belongs to a run.", "Its meeting decides on it.")
            require_unchanged(f"the agent {actor.address}", self.seen, info)
            caller.kernel.submit(caller.me, [*changes, *roster.departure(member)])
        return info


class SwapCard(Operation[AgentInfo], frozen=True):
    """Give an agent a new card, from its next turn on. In a run, its whole role gets it. To
    replace a card that someone else has swapped in, give the agent's `version` in `seen`."""

    ROUTE = "POST /api/cards"
    NEEDS = "manage"
    WAKES = True
    agent: str
    card: CardGiven
    seen: Seen = {}

    def perform(self, caller: Caller) -> AgentInfo:
        card = cards.from_argument(self.card)
        if card.plugin:
            loading.agent_class(card.plugin)
        address = _find_agent(caller, self.agent).address
        with guarded_edit(caller, f"the card of {address}", self.seen, ShowAgent(address).perform):
            if "version" not in self.seen and not caller.already_committed:
                _require_no_swap_by_another(caller, _find_agent(caller, address))
            return self._swap(caller, card)

    def _swap(self, caller: Caller, card: Card) -> AgentInfo:
        with caller.runtime.management_lock:
            actor = _find_agent(caller, self.agent)
            if not actor.run:
                card = replace(card, plugin=card.plugin or actor.card.plugin)
                spawn = Spawn(actor.address, actor.behaviour, card)
                caller.kernel.submit(
                    caller.me, [spawn, *_record_swap(caller, actor, card)], caller.key
                )
        if actor.run:
            if card.role != actor.card.role:
                raise Error(
                    f"{actor.address} is a {actor.card.role}, and that card is for a {card.role}."
                )
            caller.ask("@manager", ReplaceCard(card), actor.run)
            caller.kernel.submit(caller.me, _record_swap(caller, actor, card))
        with caller.store.read() as txn:
            return _info(caller, txn, replace(actor, card=card))


def _record_swap(caller: Caller, actor: Registration, card: Card) -> list[Instruction]:
    return [
        Put(SWAPS, _swap_key(actor), Swap(caller.me.address, _version(card))),
        Announce("agent.card", actor.address, {"agent": actor.address}, actor.run),
    ]


def _require_no_swap_by_another(caller: Caller, actor: Registration) -> None:
    """Refuse to replace a card that another has swapped in, since it may be kept nowhere else."""
    with caller.store.read() as txn:
        last = SWAPS.get(txn, _swap_key(actor))
        version = _version(_card_in_force(txn, actor))
    if last and last.by != caller.me.address and last.version == version:
        raise Conflict(
            f"{last.by} has swapped the card of {actor.address}.",
            "To replace it, add --replace, or give the agent's `version` in `seen`.",
        )
