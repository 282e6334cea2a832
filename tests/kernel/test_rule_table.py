"""Finding an envelope's rule, with no actor around it."""

import pytest
from folkmoot.actors.kernel.envelope import (
    ROUTER,
    Body,
    Envelope,
    Failed,
    Kind,
    Notice,
    Refusal,
    encode,
    topic_of,
)
from folkmoot.actors.kernel.machine import Match, RuleTable
from folkmoot.storage.errors import Error

RULES = {Notice: "on notice", Failed: "on failure"}


class Unknown(Body, frozen=True):
    pass


def envelope(message, **changes):
    fields = {
        "id": "1",
        "time": 0,
        "sender": "a",
        "recipient": "b",
        "kind": message.KIND,
        "topic": topic_of(type(message)),
        "body": encode(message),
    }
    return Envelope(**fields | changes)


def test_a_match_has_the_rule_and_the_decoded_body():
    assert RuleTable(RULES).match(envelope(Notice("hi"))) == Match("on notice", Notice("hi"))


@pytest.mark.parametrize("field", ["answers", "copy_of"])
def test_an_answer_or_a_copy_with_no_rule_is_ignored(field):
    assert RuleTable(RULES).match(envelope(Unknown(), **{field: "0"})) is None


def test_an_unknown_topic_is_refused_with_those_that_are_known():
    with pytest.raises(Refusal) as refusal:
        RuleTable(RULES).match(envelope(Unknown()))
    assert refusal.value.message == "b does not understand 'unknown'."
    assert refusal.value.hint == "It takes: failed, notice."


def test_an_actor_can_word_its_own_refusal():
    table = RuleTable(RULES, name="The board", advertised=Notice, refusal=Error)
    with pytest.raises(Error) as refusal:
        table.match(envelope(Unknown()))
    assert refusal.type is Error
    assert refusal.value.message == "The board does not understand 'unknown'."
    assert refusal.value.hint == "It takes: notice."


def test_only_the_router_may_send_a_system_message():
    table = RuleTable(RULES)
    failed = Failed("error", "No.")
    assert table.match(envelope(failed, sender=ROUTER)).body == failed
    with pytest.raises(Refusal, match="cannot be sent as response by a"):
        table.match(envelope(failed))


def test_a_body_cannot_pass_under_another_kind():
    with pytest.raises(Refusal, match="cannot be sent as query"):
        RuleTable(RULES).match(envelope(Notice("hi"), kind=Kind.QUERY))
