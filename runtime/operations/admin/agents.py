"""Listing, attaching, registering and detaching agents, and swapping their cards."""

from pathlib import Path
from typing import Annotated, Literal, NoReturn

import msgspec
from msgspec.structs import replace

from ....actors.agents.messages import LOOP, PLUGIN
from ....actors.board.records import BUILTIN_WORKERS
from ....actors.cards import Card
from ....actors.kernel import records
from ....actors.kernel.instructions import Announce, Instruction, Put, Send, Spawn
from ....actors.kernel.records import Registration
from ....actors.plugins import loading
from ....actors.plugins.channel import Code
from ....actors.plugins.host import code_in_force, state_of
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
START_WAIT = 120  # Seconds that attaching waits to see a plugin start.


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
    code_version: str  # A plugin's: a digest, after its distribution's version if it has one.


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
    refusal = state_of(txn, actor.address).refusal if actor.behaviour == PLUGIN else ""
    code = _code_of(caller, txn, actor)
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
        error=pulse.error or (refusal and _refused(refusal)) or (last.error if last else ""),
        version=_version(_card_in_force(txn, actor)) if caller.sees_secrets else "",
        code_version=code.version if code else "",
    )


def _code_of(caller: Caller, txn: Txn, actor: Registration) -> Code | None:
    """Return the code that a plugin runs, if any has started."""
    if actor.behaviour != PLUGIN:
        return None
    address = code_in_force(caller.store, actor.card, state_of(txn, actor.address))
    return caller.store.load(address, Code) if address else None


def _refused(why: str) -> str:
    return f"Its new code failed to start: {why}"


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
    code_version: str = ""  # As in the list of agents.


class AddAgent(Operation[Added], frozen=True):
    """Register an agent that lives in another process or, with a `source`, attach a plugin."""

    ROUTE = "POST /api/agents"
    NEEDS = "manage"
    WAKES = True
    id: str
    card: CardGiven = ""
    source: Annotated[
        str, msgspec.Meta(description="FILE.py:CLASS, MODULE:CLASS or a package's agent.")
    ] = ""

    def perform(self, caller: Caller) -> Added:
        card = self._card()  # First, since the command makes an id of a faulty source.
        id = roster.checked_id(self.id)
        code = caller.runtime.plugin_processes.keep(card.plugin) if card.plugin else ""
        start = roster.start_plugin(id, code, id=caller.for_step("start").key)
        with caller.runtime.management_lock:
            with caller.store.read() as txn:
                earlier = records.ACTORS.get(txn, id)
                known = MEMBERS.get(txn, id)
                had_code = earlier and _code_of(caller, txn, earlier)
                member, card = self._admit(caller, txn, id, card)
                token, changes = (None, []) if card.plugin else identity.issue(txn, id, caller.key)
            arrival = roster.arrival(member, card, start)
            caller.kernel.submit(caller.me, [*arrival, *changes], "" if token else caller.key)
        if token:
            return Added(id, token)
        error = _wait_for_start(caller, start, code)
        if error and earlier and known and had_code:
            _go_back(caller, earlier, error, Put(MEMBERS, id, known))
        with caller.store.read() as txn:
            actor = records.ACTORS.get(txn, id)
            running = actor and _code_of(caller, txn, actor)
        if error and running and not earlier:  # That is the code from before it was detached.
            caller.kernel.submit(caller.me, roster.departure(member))
            raise Error(f"{id} stays detached. {_refused(error)}")
        version = running.version if running else ""
        return Added(id, None, error, swapped=card != member.card, code_version=version)

    def _card(self) -> Card:
        """Return the agent's card, with its plugin's source resolved."""
        card = cards.from_argument(self.card or ("plugin" if self.source else "worker"))
        source = self.source or card.plugin
        if source and ":" not in source and not self._packaged_source():
            offered = ", ".join(loading.packaged_agents()) or "none"
            raise Error(
                f"{source!r} names no class, and no installed package's agent.",
                f"Write FILE.py:CLASS or MODULE:CLASS. Packages offer: {offered}.",
            )
        if source:
            source = self._packaged_source() or loading.resolve(source, Path("/"))
        return replace(card, plugin=source)

    def _packaged_source(self) -> str:
        """Return the source of the installed package's agent that `source` names, if it does."""
        return loading.packaged_agents().get(self.source.lower(), "")

    def _admit(self, caller: Caller, txn: Txn, id: str, card: Card) -> tuple[Member, Card]:
        """Return the member to record and the card to put in force, or raise if `id` is taken."""
        if id in (BUILTIN_WORKERS.get(txn, "") or ()):
            raise Conflict(f"{id} is one of the board's own workers.", "Choose another id.")
        actor = records.ACTORS.get(txn, id)
        known = MEMBERS.get(txn, id)
        source = card.plugin
        if actor and known and source:
            # A new version of a package may offer its agent from another module of its own.
            has_moved = self._packaged_source() and _package(source) == _package(known.card.plugin)
            if has_moved or source in (known.card.plugin, actor.card.plugin):
                return self._reattach(known, actor.card, card)
        if actor and not identity.is_repeat(txn, id, caller.key):
            raise Conflict(f"There is an agent {id} already.", "Detach it first.")
        return Member(id, "attached" if source else "outside", card), card

    def _reattach(self, known: Member, in_force: Card, card: Card) -> tuple[Member, Card]:
        """Do the same for a plugin that is attached again, whose swapped card stays in force."""
        if not self.card or card == known.card:
            member = Member(known.id, "attached", replace(known.card, plugin=card.plugin))
            return member, replace(in_force, plugin=card.plugin)
        if in_force not in (known.card, card):
            raise Conflict(
                f"The card of {known.id} has been swapped since it was attached.",
                "Attach it with no card to keep that one, or swap it again.",
            )
        return Member(known.id, "attached", card), card


def _package(source: str) -> str:
    return source.partition(":")[0].partition(".")[0]


def _wait_for_start(caller: Caller, start: Send, code: str) -> str:
    """Wait until a plugin has dealt with `start`. Return why it does not run `code`, if so."""

    def is_dealt_with(txn: Txn) -> bool:
        return all(mail.id != start.id for mail in records.MAIL.values(txn, f"{start.to}|"))

    caller.wait_until(is_dealt_with, START_WAIT)
    with caller.store.read() as txn:
        if not is_dealt_with(txn):
            raise Conflict(f"{start.to} has yet to start.", "See `folkmoot agent list`.")
        if letter := records.DEAD.get(txn, f"|{start.id}"):
            return letter.error
        state = state_of(txn, start.to)
    return "" if state.plugin_code == code else state.refusal


def _go_back(caller: Caller, earlier: Registration, why: str, *changes: Instruction) -> NoReturn:
    """Give a plugin whose new code has failed its earlier card again, and raise."""
    address = earlier.address
    with caller.runtime.management_lock:
        with caller.store.read() as txn:
            is_attached = records.ACTORS.get(txn, address) is not None
        if is_attached:
            spawn = Spawn(address, PLUGIN, earlier.card)
            caller.kernel.submit(caller.me, [*changes, spawn, roster.start_plugin(address)])
    raise Error(f"{address} keeps its earlier code. {_refused(why)}")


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
        actor = _find_agent(caller, self.agent)
        address = actor.address
        code = ""
        if actor.run:
            card = caller.runtime.plugin_processes.with_code(card)
        elif actor.behaviour == PLUGIN and card.plugin not in ("", actor.card.plugin):
            code = caller.runtime.plugin_processes.keep(card.plugin)
        with guarded_edit(caller, f"the card of {address}", self.seen, ShowAgent(address).perform):
            if "version" not in self.seen and not caller.already_committed:
                _require_no_swap_by_another(caller, _find_agent(caller, address))
            return self._swap(caller, card, code)

    def _swap(self, caller: Caller, card: Card, code: str) -> AgentInfo:
        """`code` is that of another class, which the card gives to an attached plugin."""
        with caller.runtime.management_lock:
            actor = _find_agent(caller, self.agent)
            start = roster.start_plugin(actor.address, code, id=caller.for_step("start").key)
            if not actor.run:
                card = replace(card, plugin=card.plugin or actor.card.plugin)
                spawn = Spawn(actor.address, actor.behaviour, card)
                changes = [spawn, *_record_swap(caller, actor, card)]
                caller.kernel.submit(caller.me, [*changes, start] if code else changes, caller.key)
        if code and (error := _wait_for_start(caller, start, code)):
            _go_back(caller, actor, error)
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
