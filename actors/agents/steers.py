"""How any agent, built in or a plugin, reads its steers and says that it has.

A steer is read once it was in a prompt. Until then it stays among the agent's unheard ones, so a
call that fails, or a context that is thrown away, loses none.
"""

from collections.abc import Iterator, Sequence

from ...storage.content import contexts
from ...storage.content.contexts import ChatMessage
from ...storage.db.store import Store
from ..kernel.instructions import Announce
from ..kernel.records import HUMAN
from .messages import Activity, Steer
from .prompts import prompt

READ = "message.read"  # The event, whose fact `receipt` says what was read.
MAX_UNHEARD = 100


def as_prompt(steer: Steer) -> str:
    """Return the steer as a model reads it. Only a person's words overrule its instructions."""
    is_persons = not steer.by or steer.by.startswith(HUMAN)
    return prompt("steer", {"text": steer.text}) if is_persons else steer.text


def add_to_context(store: Store, context: str, steers: Sequence[Steer]) -> str:
    """Return `context` with those steers that it lacks. They outlive a summary."""
    if not steers:
        return context
    held = contexts.standing(contexts.window(store, context))
    for steer in steers:
        name = f"steer {steer.number}"
        if name not in held:
            text = as_prompt(steer)
            message = ChatMessage("user", text, standing={name: text})
            context = contexts.extend(store, context, message)
    return context


def mark_read(activity: Activity, steers: Sequence[Steer]) -> Iterator[Announce]:
    for steer in steers:
        activity.last_read_steer = steer.number
        if steer.receipt:
            yield announce_read(steer.receipt)


def announce_read(receipt: str) -> Announce:
    return Announce(READ, data={"receipt": receipt})
