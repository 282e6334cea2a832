"""What an agent does about `SetPaused` and `Steer`. The model's replies are scripted."""

import pytest
from folkmoot.actors.agents.external.effect import is_interrupted
from folkmoot.actors.agents.loop import AgentLoop
from folkmoot.actors.agents.messages import (
    ACTIVITY,
    LOOP,
    Assign,
    ResumeAgent,
    SetPaused,
    Steer,
    send_ahead,
)
from folkmoot.actors.agents.model_call import CallModel, ModelCalled
from folkmoot.actors.agents.steers import READ
from folkmoot.actors.kernel.envelope import (
    ROUTER,
    Envelope,
    SystemMessage,
    encode,
    new_id,
    topic_of,
)
from folkmoot.actors.kernel.instructions import Announce, Send, Start
from folkmoot.actors.kernel.kernel import Kernel
from folkmoot.actors.kernel.records import EFFECTS, MAIL, STATES, Registration
from folkmoot.actors.models.base import Usage
from folkmoot.actors.plugins.host import PluginHost
from folkmoot.actors.settings.run import RUN_SETTINGS, RunSettings
from folkmoot.runtime.config import cards
from folkmoot.storage.content import contexts
from folkmoot.storage.content.contexts import Call, ChatMessage
from msgspec.structs import replace

ASSIGN = Assign(task="task", values={"task": "Add double."}, ends=("submit",), area="code")
STEER = Steer(1, "", "Keep it short.")


class Coder:
    """Takes each turn with a new instance, from the stored state, as after a restart."""

    def __init__(self, store, branch="main"):
        self.store = store
        self.me = Registration(f"coder/r/{branch}", LOOP, cards.shipped("coder"), "r", branch)
        self.context = ""  # That of its last model call.
        with store.write() as txn:
            RUN_SETTINGS.put(txn, "r", RunSettings(repo="/repo"))

    def make(self):
        return AgentLoop(self.store, release_workspace=lambda address: None)

    def envelope(self, body):
        return Envelope(
            id=new_id(),
            time=1,
            sender=ROUTER if isinstance(body, SystemMessage) else "manager/r",
            recipient=self.me.address,
            kind=body.KIND,
            topic=topic_of(type(body)),
            body=encode(body),
        )

    def receive(self, body):
        """Return whether the turn starts a model call."""
        with self.store.read() as txn:
            state = STATES.get(txn, self.me.address)
        turn = self.make().turn(self.me, state, self.envelope(body))
        with self.store.write() as txn:
            STATES.put(txn, self.me.address, turn.state)
        self.instructions = turn.instructions
        for instruction in turn.instructions:
            if isinstance(instruction, Start) and isinstance(instruction.request, CallModel):
                self.context = instruction.request.context
                return True
        return False

    def get_reply(self):
        context = contexts.extend(self.store, self.context, ChatMessage("assistant", "Thinking."))
        return self.receive(ModelCalled(context, Usage(calls=1)))

    def times_heard(self, steer):
        return sum(steer.text in each.text for each in contexts.since(self.store, self.context))


def test_a_steer_is_heard_once_however_often_it_is_sent(store):
    coder = Coder(store)
    coder.receive(ASSIGN)
    assert not coder.receive(STEER)
    coder.get_reply()
    assert coder.times_heard(STEER) == 1
    coder.receive(STEER)
    coder.receive(ASSIGN)
    coder.get_reply()
    assert coder.times_heard(STEER) == 1


def test_a_steer_before_the_first_assignment_is_kept_and_shows_no_activity(store):
    coder = Coder(store)
    coder.receive(STEER)
    assert not coder.instructions
    coder.receive(ASSIGN)
    assert coder.times_heard(STEER) == 1


def test_a_fork_hears_only_what_its_parent_had_not(store):
    parent = Coder(store)
    parent.receive(STEER)
    parent.receive(ASSIGN)
    later = Steer(2, "", "Use a loop.")
    fork = Coder(store, "b1")
    fork.receive(STEER)
    fork.receive(later)
    fork.receive(replace(ASSIGN, context=parent.context))
    assert [fork.times_heard(STEER), fork.times_heard(later)] == [1, 1]


def receipts(coder):
    events = [each for each in coder.instructions if isinstance(each, Announce)]
    return [event.data["receipt"] for event in events if event.type == READ]


def test_a_steer_is_read_only_once_a_model_has_answered_a_prompt_with_it(store):
    coder = Coder(store)
    coder.receive(replace(STEER, receipt="a|1|"))
    coder.receive(ASSIGN)
    coder.receive(ModelCalled(coder.context, no_reply="It is down."))
    assert receipts(coder) == []
    coder.receive(replace(ASSIGN, context=""))
    assert coder.times_heard(STEER) == 1
    coder.receive(Steer(2, "", "Too late for this call.", receipt="a|2|"))
    coder.get_reply()
    assert receipts(coder) == ["a|1|"]
    coder.get_reply()
    assert receipts(coder) == ["a|2|"]


def test_a_hand_in_that_a_steer_has_crossed_is_not_taken(store):
    def hand_in():
        call = Call(f"call_{coder.context[:16]}", "submit", '{"summary": "Done."}')
        context = contexts.extend(store, coder.context, ChatMessage("assistant", "", (call,)))
        return coder.receive(ModelCalled(context, Usage(calls=1)))

    coder = Coder(store)
    coder.receive(ASSIGN)
    coder.receive(STEER)
    assert hand_in() and coder.times_heard(STEER) == 1
    assert not hand_in()
    assert [each.topic for each in coder.instructions if isinstance(each, Send)] == ["reported"]


def test_a_paused_agent_calls_no_model_until_it_is_unpaused_and_resumed(store):
    coder = Coder(store)
    assert coder.receive(ASSIGN)
    coder.receive(SetPaused(True))
    assert not coder.get_reply()
    assert not coder.receive(ResumeAgent())
    assert not coder.receive(ASSIGN)
    assert not coder.receive(SetPaused(False))
    assert coder.receive(ResumeAgent())


@pytest.mark.parametrize(
    ("at_once", "message", "interrupts"),
    [(False, SetPaused(True), True), (True, SetPaused(True), False), (False, STEER, True)],
)
def test_what_interrupts_an_external_agent(store, at_once, message, interrupts):
    coder = Coder(store)
    coder.receive(replace(ASSIGN, at_once=at_once))
    assert not is_interrupted(store, coder.me)
    coder.receive(message)
    assert is_interrupted(store, coder.me) == interrupts
    assert coder.get_reply() == (at_once or message == STEER)


@pytest.mark.parametrize("message", [SetPaused(True), STEER])
def test_a_plugin_in_a_role_is_not_even_loaded_for_them(store, message):
    coder = Coder(store)
    me = replace(coder.me, card=replace(coder.me.card, plugin="missing.py:Coder"))
    turn = PluginHost(store, None, None, None, None).turn(me, None, coder.envelope(message))
    assert (turn.state is not None) == (message == STEER) and not turn.instructions


def test_a_pause_overtakes_an_earlier_assignment_across_a_restart(store):
    coder = Coder(store)
    address = coder.me.address
    kernel = Kernel(store, {LOOP: coder.make})
    kernel.register(coder.me)
    manager = kernel.register(Registration("manager/r", "manager", cards.shipped("manager"), "r"))
    kernel.submit(manager, [Send(address, ASSIGN)])
    kernel.submit(manager, [send_ahead(address, SetPaused(True))])
    kernel.stop()

    kernel = Kernel(store, {LOOP: coder.make})
    try:
        kernel.wake("r")
        activity = kernel.wait(lambda txn: ACTIVITY.get(txn, f"r|{address}"), 30)
    finally:
        kernel.stop()
    assert activity.assignment_id and not activity.working
    with store.read() as txn:
        assert not EFFECTS.values(txn) and not MAIL.values(txn)
