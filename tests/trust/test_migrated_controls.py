"""The pauses and steers of a store in format 1. The model's replies were scripted."""

from contextlib import closing

import lmdb
import pytest
import zstandard
from folkmoot.actors.agents.state import State
from folkmoot.actors.kernel import documents
from folkmoot.actors.kernel.records import ACTORS, MAIL, STATES
from folkmoot.actors.runs.records import Run
from folkmoot.runtime.config import cards
from folkmoot.storage.db.database import raw
from folkmoot.storage.db.store import Store
from msgspec import json, msgpack
from test_formats import unpack

STEER = "Keep half() as it is."  # The last that the store's interrupted run was sent.


@pytest.fixture
def old(tmp_path):
    """The store in format 1. A test closes it, and then opens it as a `Store`."""
    unpack("1-full", tmp_path)
    with lmdb.open(str(tmp_path / "store"), map_size=1 << 30) as environment:
        yield environment


def steered_run(txn):
    (key,) = (key for key, data in raw(txn, b"orders:") if STEER.encode() in data)
    return key.decode().partition(":")[2]


def state_of(txn, address, kind=State):
    return msgpack.decode(STATES.get(txn, address), type=kind)


@pytest.mark.parametrize("paused", [False, True])
def test_each_agent_gets_its_runs_pause_and_the_steers_that_it_had_not_heard(old, tmp_path, paused):
    with old.begin(write=True) as txn:
        run = steered_run(txn)
        key = f"orders:{run}".encode()
        txn.put(key, msgpack.encode(msgpack.decode(txn.get(key)) | {"paused": paused}))
    old.close()
    with closing(Store(tmp_path / "store")) as store, store.read() as txn:
        assert not any(raw(txn, b"orders:"))
        told = state_of(txn, f"manager/{run}", Run).controls.paused_agents
        for address in (f"coder/{run}/b1", f"coder/{run}/b2", f"tester/{run}"):
            state = state_of(txn, address)
            assert [steer.text for steer in state.unheard_steers] == [STEER]
            assert state.last_steer == 1  # So that it is dropped when the manager sends it.
            assert state.paused == (address in told) == paused
        assert ACTORS.get(txn, f"manager/{run}").card.sends == cards.shipped("manager").sends
        assert ACTORS.get(txn, "board").card.may_send("generalist", "notify", "steer")


def add_mail(txn, recipient, topic, body):
    header = {"id": "e", "time": 1.0, "sender": "router", "recipient": recipient, "kind": "query"}
    envelope = header | {"topic": topic, "body": json.encode(body)}
    txn.put(f"mail:{recipient}|2".encode(), msgpack.encode(envelope))


def test_a_coder_whose_first_round_is_still_in_the_mail_gets_them_too(old, tmp_path):
    with old.begin(write=True) as txn:
        run = steered_run(txn)
        add_mail(txn, f"branch/{run}/b3", "round", {"coder": cards.shipped("coder")})
    old.close()
    with closing(Store(tmp_path / "store")) as store, store.read() as txn:
        assert ACTORS.get(txn, f"coder/{run}/b3").parent == f"branch/{run}/b3"
        assert state_of(txn, f"coder/{run}/b3").unheard_steers[0].text == STEER


def test_a_manager_that_the_board_is_about_to_spawn_may_send_them(old, tmp_path):
    with old.begin(write=True) as txn:
        manager = msgpack.decode(txn.get(f"actor:manager/{steered_run(txn)}".encode()))
        content = json.encode({"cards": {"manager": manager["card"]}})
        document = msgpack.encode(documents.Document("", "desk", content))
        txn.put(b"object:prepared", zstandard.compress(document))
        add_mail(txn, "board", "launched", {"prepared": "prepared"})
    old.close()
    with closing(Store(tmp_path / "store")) as store:
        with store.read() as txn:
            launched = MAIL.get(txn, "board|2").data
        prepared = documents.load(store, launched["prepared"], dict)
    assert {"set_paused", "steer"} <= set(prepared["cards"]["manager"]["sends"]["coder"])
