"""Hooks: a webhook, a script or a Python function for each event that fits, at least once."""

import fnmatch
import hashlib
import hmac
import html
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import msgspec

from ...storage.errors import Error, explain
from ...storage.store import Store
from ...storage.text import headline
from ..kernel.actor import Machine
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Body, Envelope, Event, Failed, Inner, Notice
from ..kernel.instructions import Announce, Instruction, Remind, Send, Start
from ..kernel.routing import PEOPLE
from ..settings import Hook, setup_of
from ..tools import process
from . import loading

BEHAVIOUR = ADDRESS = "hooks"
SECONDS = 10
MAX_WAITING = 500  # For each hook.
Steps = Iterator[Instruction]


class Fire(Body, frozen=True):
    hook: Hook
    event: Event
    folder: str
    attempt: int = 0


class Fired(Inner, frozen=True):
    pass


class Again(Inner, frozen=True):
    pass


class State(msgspec.Struct):
    out: dict[str, tuple[str, str]] = {}  # By slot: the addresses of its hook and its `Fire`.


def kind_of(hook: Hook) -> str:
    """All that is said of a hook, since its URL may be a secret."""
    return "webhook" if hook.url else "script" if hook.command else "callback"


class Hooks(Machine[State]):
    def __init__(self, store: Store, home: Path) -> None:
        rules = {Event: self._event, Fired: self._fired, Failed: self._failed, Again: self._again}
        super().__init__(State, rules, lambda state: not state.out)
        self._store = store
        self._home = home

    def _event(self, state: State, event: Event, envelope: Envelope) -> Steps:
        hooks = [(hook, str(self._home)) for hook in setup_of(self._store, "").hooks]
        if event.run:
            own = setup_of(self._store, event.run)
            hooks += [(hook, own.repo) for hook in own.hooks]
        for number, (hook, folder) in enumerate(hooks):
            if any(fnmatch.fnmatchcase(event.type, pattern) for pattern in hook.events):
                key, slot = self._store.save(hook), f"{event.id}.{number}"
                if sum(key == other for other, _ in state.out.values()) >= MAX_WAITING:
                    yield _said(Fire(hook, event, folder), "dropped", "Too many are waiting.")
                else:
                    state.out[slot] = key, self._store.save(fire := Fire(hook, event, folder))
                    yield Start(slot, fire)

    def _fired(self, state: State, _: Fired, envelope: Envelope) -> Steps:
        yield _said(self._store.load(state.out.pop(envelope.slot)[1], Fire), "delivered")

    def _failed(self, state: State, failed: Failed, envelope: Envelope) -> Steps:
        key, address = state.out.pop(envelope.slot)
        fire = self._store.load(address, Fire)
        if fire.attempt >= fire.hook.retries:
            yield (said := _said(fire, "dropped", failed.error))
            yield Send(PEOPLE, Notice(said.text), run=fire.event.run)
            return
        again = msgspec.structs.replace(fire, attempt=fire.attempt + 1)
        state.out[envelope.slot] = key, self._store.save(again)
        yield _said(fire, "failed", failed.error)
        yield Remind(envelope.slot, min(4**fire.attempt, 3600), Again())

    def _again(self, state: State, _: Again, envelope: Envelope) -> Steps:
        yield Start(envelope.slot, self._store.load(state.out[envelope.slot][1], Fire))


def _said(fire: Fire, outcome: str, why: str = "") -> Announce:
    kind = kind_of(fire.hook)
    text = f"A {kind} for {fire.event.type}: {outcome}. {why}"
    return Announce(f"hook.{outcome}", text, {"kind": kind, "event": fire.event.id})


def effect(masked: Callable[[Event], Event]) -> Effect[Fire]:
    """Each hook has a pool of its own, so a slow one holds up no other. It tells a whole team, so
    it gets each event with its secrets `masked`."""
    return Effect(
        Fire,
        lambda fire, job: _fire(fire, masked(fire.event), job),
        lambda fire: (f"hook-{hash(fire.hook)}", 2),
        costly=True,
        deadline=SECONDS,
    )


def _fire(fire: Fire, told: Event, job: Job) -> Fired:
    hook = fire.hook
    event = msgspec.to_builtins(told)
    if hook.url:
        _post(hook, event)
    elif hook.command:
        env = {**os.environ, "FOLKMOOT_EVENT": msgspec.json.encode(event).decode()}
        piped = [
            "/bin/sh",
            "-c",
            'printf "%s\\n" "$FOLKMOOT_EVENT" | /bin/sh -c "$0"',
            hook.command,
        ]
        done = process.run(piped, Path(fire.folder), env, SECONDS, job, 1000)
        if done.timed_out:
            raise Error(f"It took more than {SECONDS} s.")
        if done.exit_code:
            raise Error(f"It exited with {done.exit_code}: {headline(done.output, 200)}")
    else:
        cast(Callable[[object], object], loading.load(hook.call))(event)
    return Fired()


def _post(hook: Hook, event: dict[str, Any]) -> None:
    import httpx2

    # Chat services show `text`, and would read angle brackets in it as mentions and links.
    body = msgspec.json.encode(event | {"text": html.escape(event["text"], quote=False)})
    headers = {"Content-Type": "application/json", "Idempotency-Key": str(event["id"])}
    if hook.secret_env:
        if not (secret := os.environ.get(hook.secret_env)):
            raise Error(f"{hook.secret_env} is not set.")
        signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
        headers["Folkmoot-Signature"] = f"sha256={signature}"
    try:
        with httpx2.stream("POST", hook.url, content=body, headers=headers, timeout=SECONDS) as got:
            if not got.is_success:
                raise Error(f"The server answered {got.status_code}.")
    except httpx2.HTTPError as error:
        raise Error(explain(error).replace(hook.url, "the URL")) from error
