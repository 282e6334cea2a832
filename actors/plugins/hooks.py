"""Hooks: a webhook, a script or a Python function for each event that fits, at least once."""

import fnmatch
import hashlib
import hmac
import html
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ...storage.db.store import Store
from ...storage.errors import Error, explain
from ...storage.text import headline
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Body, Envelope, Event, Failed, Notice, SystemMessage
from ..kernel.instructions import Announce, Instruction, Remind, Send, Start
from ..kernel.machine import Machine
from ..kernel.routing import PEOPLE
from ..sandbox import process
from ..settings.run import Hook, settings_of
from .callbacks import TIMEOUT, Callbacks
from .processes import LOAD_SECONDS, Processes

BEHAVIOUR = ADDRESS = "hooks"
MAX_WAITING = 500  # Calls of one hook.
Steps = Iterator[Instruction]


class CallHook(Body, frozen=True):
    """The effect that passes one event to one hook."""

    TOPIC = "fire"
    hook: Hook
    event: Event
    folder: str  # Where a script runs.
    attempt: int = 0


class HookCalled(SystemMessage, frozen=True):
    TOPIC = "fired"


class RetryDue(SystemMessage, frozen=True):
    TOPIC = "again"


class State(msgspec.Struct):
    # The calls that have yet to succeed, by slot: references to the `Hook` and to the `CallHook`.
    pending: dict[str, tuple[str, str]] = msgspec.field(default={}, name="out")


class Hooks(Machine[State]):
    """The actor that calls the hooks of the data directory and of each run's repository.

    Receives an `Event`, and starts a `CallHook` for each hook that fits. Receives `HookCalled` or
    `Failed` for each, and tries a failed one again on `RetryDue`. Announces every outcome, and
    sends people a `Notice` when a call has failed for the last time.
    """

    def __init__(self, store: Store, home: Path) -> None:
        rules = {
            Event: self._event,
            HookCalled: self._called,
            Failed: self._failed,
            RetryDue: self._retry,
        }
        super().__init__(State, rules, lambda state: not state.pending)
        self._store = store
        self._home = home

    def _event(self, state: State, event: Event, envelope: Envelope) -> Steps:
        for number, call in enumerate(self._possible_calls(event)):
            if not any(fnmatch.fnmatchcase(event.type, pattern) for pattern in call.hook.events):
                continue
            hook_ref = self._store.save(call.hook)
            waiting = sum(ref == hook_ref for ref, _ in state.pending.values())
            if waiting >= MAX_WAITING:
                yield _announcement(call, "dropped", "Too many are waiting.")
            else:
                slot = f"{event.id}.{number}"
                state.pending[slot] = (hook_ref, self._store.save(call))
                yield Start(slot, call)

    def _possible_calls(self, event: Event) -> Iterator[CallHook]:
        """Yield a call for every hook that is set where the event happened."""
        for hook in settings_of(self._store, "").hooks:
            yield CallHook(hook, event, str(self._home))
        if event.run:
            settings = settings_of(self._store, event.run)
            for hook in settings.hooks:
                yield CallHook(hook, event, settings.repo)

    def _called(self, state: State, called: HookCalled, envelope: Envelope) -> Steps:
        _, call_ref = state.pending.pop(envelope.slot)
        yield _announcement(self._store.load(call_ref, CallHook), "delivered")

    def _failed(self, state: State, failed: Failed, envelope: Envelope) -> Steps:
        hook_ref, call_ref = state.pending.pop(envelope.slot)
        call = self._store.load(call_ref, CallHook)
        if call.attempt >= call.hook.retries:
            dropped = _announcement(call, "dropped", failed.error)
            yield dropped
            yield Send(PEOPLE, Notice(dropped.text), run=call.event.run)
            return
        next_call = msgspec.structs.replace(call, attempt=call.attempt + 1)
        state.pending[envelope.slot] = (hook_ref, self._store.save(next_call))
        yield _announcement(call, "failed", failed.error)
        yield Remind(envelope.slot, min(4**call.attempt, 3600), RetryDue())

    def _retry(self, state: State, due: RetryDue, envelope: Envelope) -> Steps:
        _, call_ref = state.pending[envelope.slot]
        yield Start(envelope.slot, self._store.load(call_ref, CallHook))


def _announcement(call: CallHook, outcome: str, why: str = "") -> Announce:
    """Return the event for a call's outcome. It names no URL, since that may be a secret."""
    kind = _kind_of(call.hook)
    text = f"A {kind} for {call.event.type}: {outcome}. {why}"
    return Announce(f"hook.{outcome}", text, {"kind": kind, "event": call.event.id})


def _kind_of(hook: Hook) -> str:
    if hook.url:
        return "webhook"
    return "script" if hook.command else "callback"


def effect(
    processes: Processes, masked: Callable[[Event], Event], with_names: Callable[[str], str]
) -> Effect[CallHook]:
    """Return the effect. Each hook has a pool of its own, so a slow one holds up no other.

    A hook tells a whole team, so it gets each event with its secrets `masked`. A chat service
    shows a webhook's text to people, so that comes `with_names` for addresses and ids.
    """
    callbacks = Callbacks(processes)

    def run(call: CallHook, job: Job) -> HookCalled:
        event = call.event
        if call.hook.url:
            event = msgspec.structs.replace(event, text=with_names(event.text))
        return _call_hook(call, masked(event), callbacks, job)

    return Effect(
        request=CallHook,
        run=run,
        pool=lambda call: (f"hook-{hash(call.hook)}", 1 if call.hook.call else 2),
        costly=True,
        # A Python hook's process times itself, and may have to load its code first.
        deadline=lambda call: 2 * LOAD_SECONDS if call.hook.call else TIMEOUT,
    )


def _call_hook(call: CallHook, masked_event: Event, callbacks: Callbacks, job: Job) -> HookCalled:
    hook = call.hook
    event = msgspec.to_builtins(masked_event)
    if hook.url:
        _post_webhook(hook, event)
    elif hook.command:
        _run_script(hook.command, event, Path(call.folder), job)
    else:
        callbacks.call(hook, event)
    return HookCalled()


def _run_script(command: str, event: dict[str, Any], folder: Path, job: Job) -> None:
    """Run a shell command, with the event as JSON both on its input and in FOLKMOOT_EVENT."""
    env = {**os.environ, "FOLKMOOT_EVENT": msgspec.json.encode(event).decode()}
    piped = ["/bin/sh", "-c", 'printf "%s\\n" "$FOLKMOOT_EVENT" | /bin/sh -c "$0"', command]
    result = process.run(piped, folder, env, TIMEOUT, job, 1000)
    if result.timed_out:
        raise Error(f"It took more than {TIMEOUT} s.")
    if result.exit_code:
        raise Error(f"It exited with {result.exit_code}: {headline(result.output, 200)}")


def _post_webhook(hook: Hook, event: dict[str, Any]) -> None:
    import httpx2

    # Chat services show `text`, and would read angle brackets in it as mentions and links.
    body = msgspec.json.encode(event | {"text": html.escape(event["text"], quote=False)})
    headers = {"Content-Type": "application/json", "Idempotency-Key": str(event["id"])}
    if hook.secret_env:
        secret = os.environ.get(hook.secret_env)
        if not secret:
            raise Error(f"{hook.secret_env} is not set.")
        signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
        headers["Folkmoot-Signature"] = f"sha256={signature}"
    try:
        with httpx2.stream(
            "POST", hook.url, content=body, headers=headers, timeout=TIMEOUT
        ) as response:
            if not response.is_success:
                raise Error(f"The server answered {response.status_code}.")
    except httpx2.HTTPError as error:
        raise Error(explain(error).replace(hook.url, "the URL")) from error
