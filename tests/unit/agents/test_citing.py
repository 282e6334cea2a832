"""Which sources a supervisor may cite. The model's reply is scripted."""

import json

import pytest
from folkmoot.actors.agents import allowed_calls
from folkmoot.actors.agents.messages import LOOP, Activity, Assign
from folkmoot.actors.agents.state import AgentTurn, State
from folkmoot.actors.kernel.records import Registration
from folkmoot.actors.settings.run import RUN_SETTINGS, RunSettings
from folkmoot.runtime.config import cards
from folkmoot.storage.content import contexts
from folkmoot.storage.content.contexts import Call, ChatMessage
from folkmoot.storage.errors import Error


def test_a_source_counts_if_a_result_carries_it_and_not_if_its_text_names_it(store):
    with store.write() as txn:
        RUN_SETTINGS.put(txn, "r", RunSettings(repo="/repo"))
    result = ChatMessage("tool", "Source: hearsay.md\nIt is two.", sources=("sums.md:4",))
    state = State(
        activity=Activity(context=contexts.extend(store, "", result)),
        assignment=Assign(task="advise", ends=("advise",), area="evidence"),
    )
    me = Registration("supervisor/r/main", LOOP, cards.shipped("supervisor"), "r")
    turn = AgentTurn(store, me, state, envelope=None)

    def cite(source):
        arguments = json.dumps({"answer": "Two.", "sources": [source]})
        return allowed_calls.admit(turn, Call("call", "advise", arguments))

    assert cite("sums.md:4").sources == ["sums.md:4"]
    with pytest.raises(Error, match="No search gave the source"):
        cite("hearsay.md")
