"""Every message body, from every card and level to every role."""

import importlib
import pkgutil
import re
from collections import defaultdict
from itertools import chain

import access_rules as rules
import folkmoot.actors
import folkmoot.runtime
import pytest
from access_world import refuses, sample
from folkmoot.actors.agents.messages import LOOP
from folkmoot.actors.kernel.envelope import (
    TEXT,
    Body,
    Envelope,
    Kind,
    SystemMessage,
    UntypedBody,
    new_id,
    topic_of,
)
from folkmoot.actors.kernel.instructions import Send
from folkmoot.actors.kernel.records import Registration
from folkmoot.actors.kernel.routing import check_permission
from folkmoot.runtime.config import cards
from folkmoot.storage.errors import Error


@pytest.fixture(scope="module")
def bodies():
    """By topic."""
    for package in (folkmoot.actors, folkmoot.runtime):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            source = module.module_finder.find_spec(module.name).loader.get_source(module.name)
            if re.search(r"class \w+\(", source):  # The rest hold no body, and some are slow.
                importlib.import_module(module.name)
    found = [Body]
    for body in found:
        found += body.__subclasses__()
    return {topic_of(b): b for b in found[1:] if b.__module__.startswith("folkmoot.")}


def envelope(sender, topic, kind, body=b"[]"):
    fields = {"id": new_id(), "time": 0, "recipient": "someone", "body": body}
    return Envelope(sender=sender, topic=topic, kind=kind, **fields)


def taken_by(role):
    return rules.TAKES[role].keys() | (rules.PROPOSALS.keys() if role == "board" else set())


def test_every_body_and_role_has_a_rule(bodies):
    stated = rules.FROM_THE_ROUTER | rules.EFFECTS | rules.FOR_INBOXES | rules.BASES
    assert bodies.keys() | {TEXT} == stated.union(*map(taken_by, rules.TAKES))
    inner = {topic for topic, body in bodies.items() if issubclass(body, SystemMessage)}
    assert inner - rules.BASES == rules.FROM_THE_ROUTER
    roles = {cards.shipped(name).role for name in rules.CARDS}
    assert roles == rules.TAKES.keys() | rules.INBOXES.keys()


def test_an_actor_takes_only_its_own_topics_and_only_under_their_own_kinds(world, bodies):
    """The body is not valid, so an actor that has a rule for it says that, and does no more."""

    def takes(actor, me, topic, kind):
        try:
            turn = actor.turn(me, None, envelope("human://owner", topic, kind))
        except Error as error:
            return "is not a valid" in error.message
        return any(b"is not a valid" in getattr(step, "data", b"") for step in turn.instructions)

    for role in rules.TAKES:
        behaviour = role if role in world.runtime.behaviours else LOOP
        actor = world.runtime.behaviours[behaviour]()
        me = Registration(role, behaviour, cards.shipped(role))
        taken = {(t, k) for t in (*bodies, TEXT) for k in Kind if takes(actor, me, t, k)}
        assert taken == {(topic, bodies[topic].KIND) for topic in taken_by(role)}, role


def test_the_gate_passes_what_the_rules_allow_and_nothing_else(world, bodies):
    """To an inbox, a message can go under any kind."""
    senders = {c.name: (c, world.registration(c)) for c in world.callers if c.rule in rules.CARDS}
    wrong = defaultdict(list)
    for role, rule in (rules.TAKES | rules.INBOXES).items():
        card = next(c for c in map(cards.shipped, sorted(rules.CARDS)) if c.role == role)
        recipient = Registration(role, "", card)
        sent = [(topic, bodies[topic].KIND) for topic in rule if role in rules.TAKES]
        if role in rules.INBOXES:
            sent = [*((t, body.KIND) for t, body in bodies.items()), *((TEXT, k) for k in Kind)]
        for topic, kind in sent:
            who = rules.OWNER | rule.get(topic, frozenset())
            who |= rule.get(kind, frozenset()) if role in rules.INBOXES else frozenset()
            message = envelope("", topic, kind)
            for name, (caller, me) in senders.items():
                if (check_permission(me, recipient, message) is None) != caller.within(who):
                    wrong[f"{topic} as {kind} to {role}"].append(name)
    assert not wrong


def test_a_bare_message_to_the_board_has_the_rule_of_its_route(world, bodies):
    """So `POST /api/messages`, which a badge may not use, is no way round the other routes."""
    kernel, wrong = world.runtime.kernel, defaultdict(list)
    for topic, who in rules.PROPOSALS.items():
        task = world.held_task()
        known = {"task": task, "parent": task, "project": "app", "status": "working"}
        known |= {"before": None, "line": {"origin": "", "tree": "", "epoch": 1}}
        body = UntypedBody(topic, sample(bodies[topic], known))
        for caller in (c for c in chain(*world.divided(who)) if c.within(rules.ACTORS)):
            try:
                kernel.ask(world.registration(caller), Send("board", body, kind=Kind.QUERY))
                refused = False
            except Error as error:
                refused = refuses(error.code, error.message)
            if refused == caller.within(who):
                wrong[topic].append(caller.name)
    assert not wrong
