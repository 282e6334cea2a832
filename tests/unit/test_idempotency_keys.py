"""An idempotency key belongs to its first request, from before that is committed."""

from types import SimpleNamespace

import pytest
from folkmoot.actors.cards import Card
from folkmoot.actors.kernel.kernel import Kernel
from folkmoot.runtime.http.idempotency import IdempotencyKeys
from folkmoot.runtime.operations.base import Operation
from folkmoot.storage.errors import Error


class Echo(Operation[str], frozen=True):
    ROUTE = "POST /echo"
    NEEDS = "gate"
    text: str

    def perform(self, caller):
        caller.runtime.meanwhile()
        return self.text


@pytest.fixture
def runtime(store):
    kernel = Kernel(store, {})
    me = kernel.register_person("human://me", Card("person", capabilities=("manage",)))
    yield SimpleNamespace(store=store, kernel=kernel, me=me, meanwhile=lambda: None)
    kernel.stop()


def assert_refused(keys, me):
    with pytest.raises(Error, match="used for another request"):
        keys.perform(me, Echo("other"), "key")


def test_a_key_is_taken_while_its_first_request_is_under_way(runtime):
    keys = IdempotencyKeys(runtime)
    runtime.meanwhile = lambda: assert_refused(keys, runtime.me)
    assert keys.perform(runtime.me, Echo("first"), "key") == "first"


def test_a_key_outlives_a_restart_even_if_its_request_wrote_nothing(runtime):
    IdempotencyKeys(runtime).perform(runtime.me, Echo("first"), "key")
    restarted = IdempotencyKeys(runtime)
    assert_refused(restarted, runtime.me)
    assert restarted.perform(runtime.me, Echo("first"), "key") == "first"
