"""What the kernel promises, tried on real actors and a real store."""

import random
import sys
import threading
from contextlib import contextmanager

import msgspec
import pytest
from folkmoot.actors.cards import Card
from folkmoot.actors.kernel import courier, documents, records, router
from folkmoot.actors.kernel.effects import Effect
from folkmoot.actors.kernel.envelope import (
    Body,
    Crashed,
    Escalation,
    Failed,
    Priority,
    Refusal,
    Refused,
)
from folkmoot.actors.kernel.instructions import Cancel, Join, Remind, Send, Spawn, Start, answer
from folkmoot.actors.kernel.kernel import Kernel
from folkmoot.actors.kernel.machine import Machine
from folkmoot.actors.kernel.records import Registration
from folkmoot.actors.kernel.run_slots import has_work
from folkmoot.actors.kernel.supervision import Limits
from folkmoot.storage.errors import Error, StoreError

FREE = Card("free", sends={"*": ("*",)}, capabilities=("spawn", "convene", "attend"))


class Say(Body, frozen=True):
    text: str


class Work(Body, frozen=True):
    harmless: bool = True


class State(msgspec.Struct):
    heard: list[str] = []


class World:
    """Actors that keep what they hear, and do what `reactions` says of a text."""

    def __init__(self, store):
        self.store = store
        self.reactions = {}
        self.kernel = None
        self.deadline = 100
        self.work = lambda request, job: Say("worked")

    def boot(self, wake=True, **limits):
        if self.kernel:
            self.kernel.stop()

        def on_say(state, say, envelope):
            state.heard.append(say.text)
            return self.reactions.get(say.text, lambda _: None)(envelope) or ()

        def on_other(state, body, envelope):
            state.heard.append(f"{envelope.topic}: {body.summary()}")
            return ()

        rules = {Say: on_say} | dict.fromkeys((Refused, Failed, Escalation, Crashed), on_other)
        effect = Effect(
            request=Work,
            run=lambda request, job: self.work(request, job),
            pool=lambda _: ("p", 2),
            harmless=lambda request: request.harmless,
            deadline=lambda request: self.deadline,
        )
        behaviours = {"keeper": lambda: Machine(State, rules, lambda _: True)}
        self.kernel = Kernel(
            self.store, behaviours, [effect], limits=Limits(backoff=0.001, **limits)
        )
        self.me = self.kernel.register_person("human://me", FREE)
        if wake:
            self.kernel.wake("")
        return self

    def add(self, *addresses, card=FREE, run=""):
        for address in addresses:
            self.kernel.register(Registration(address, "keeper", card, run))

    def tell(self, to, *texts, **options):
        self.kernel.submit(self.me, [Send(to, Say(text), **options) for text in texts])

    def heard(self, address, count=0):
        def look(txn):
            state = records.STATES.get(txn, address)
            heard = msgspec.msgpack.decode(state, type=State).heard if state else []
            return heard if len(heard) >= count else None

        return self.kernel.wait(look, 30)

    def wait_until_idle(self):
        assert self.kernel.wait(lambda txn: not has_work(txn, "") or None, 60)

    def outcomes(self):
        with self.store.read() as txn:
            return [audit.outcome for audit in records.AUDIT.values(txn)]


@pytest.fixture
def world(store):
    made = World(store).boot()
    made.add("a", "b")
    yield made
    made.kernel.stop()


@pytest.mark.parametrize("seed", range(8))
def test_each_envelope_counts_once_and_in_order_through_restarts_and_crashes(world, seed):
    dice = random.Random(seed)
    texts = [str(n) for n in range(120)]
    fragile = set(dice.sample(texts, 8))

    def forward(text):
        def react(envelope):
            if text in fragile:
                fragile.discard(text)
                raise RuntimeError("once")
            return [Send("b", Say(text))] if envelope.recipient == "a" else []

        return react

    world.reactions = {text: forward(text) for text in texts}
    for start in range(0, 120, 10):
        world.tell("a", *texts[start : start + 10])
        if dice.random() < 0.5:
            world.boot()
    world.wait_until_idle()
    assert world.heard("a") == world.heard("b") == texts


def fail_commits(world, monkeypatch, fails):
    """Have a commit fail after all its writes, as on a full disk, whenever `fails` says so."""
    write = world.store.write

    @contextmanager
    def failing():
        with write() as txn:
            yield txn
            if fails():
                raise StoreError("The disk is full.")

    monkeypatch.setattr(world.store, "write", failing)
    monkeypatch.setattr(router, "RETRY_COMMIT", 0.001)


@pytest.mark.parametrize("seed", range(4))
def test_turns_that_share_commits_count_once_through_slow_turns_and_failed_commits(
    world, monkeypatch, seed
):
    dice = random.Random(seed)
    texts = [str(n) for n in range(15)]
    senders = [f"from{n}" for n in range(6)]
    world.boot(wake=False)

    def forward(envelope):
        threading.Event().wait(dice.choice([0, 0, 0, 2 * courier.GATHER]))
        if envelope.recipient in senders:
            return [Send(f"{envelope.recipient}-to", envelope.open(Say))]
        return []

    world.reactions = dict.fromkeys(texts, forward)
    for sender in senders:
        world.add(sender, f"{sender}-to")
        world.tell(sender, *texts)
    failures = [dice.random() < 0.3 for _ in range(20)]
    over = threading.Event()

    def fails():
        if not failures:
            over.set()
        return bool(failures) and failures.pop()

    fail_commits(world, monkeypatch, fails)
    world.kernel.wake("")
    assert over.wait(30)
    world.boot().wait_until_idle()
    for sender in senders:
        assert world.heard(sender) == world.heard(f"{sender}-to") == texts
    with world.store.read() as txn:
        audits = records.AUDIT.values(txn)
    assert [audit.number for audit in audits] == list(range(1, 2 * len(senders) * len(texts) + 1))


def test_a_turn_that_blocks_holds_up_none_that_began_with_it(world):
    release = threading.Event()
    world.reactions["block"] = lambda _: release.wait(30) and []
    world.kernel.submit(world.me, [Send("a", Say("block")), Send("b", Say("quick"))])
    assert (world.heard("b", 1), world.heard("a")) == (["quick"], [])
    release.set()
    assert world.heard("a", 1) == ["block"]


def test_a_rider_goes_with_the_next_commit_that_succeeds(world, monkeypatch):
    world.boot(wake=False)
    commits = []
    world.kernel.observe(lambda audits: commits.append([audit.recipient for audit in audits]))
    failures = [False, True]
    fail_commits(world, monkeypatch, failures.pop)
    with world.kernel.submitting(world.me, [Send("a", Say("rider"))], "key"):
        with pytest.raises(StoreError):
            world.tell("b", "lost")
        world.tell("b", "kept")
    assert [recipients for recipients in commits if recipients] == [["a", "b"]]


def test_a_rider_with_nothing_to_ride_on_is_committed_once_even_if_its_block_fails(world):
    for _ in range(2):
        with (
            pytest.raises(ZeroDivisionError),
            world.kernel.submitting(world.me, [Send("a", Say("rider"))], "key"),
        ):
            raise ZeroDivisionError
        assert world.outcomes() == ["delivered"]


def test_a_question_whose_commit_fails_is_an_error_and_can_be_asked_again(world, monkeypatch):
    world.reactions["ping"] = lambda envelope: [answer(envelope, Say("pong"))]
    failures = [True]
    fail_commits(world, monkeypatch, lambda: failures and failures.pop())
    with pytest.raises(StoreError):
        world.kernel.ask(world.me, Send("a", Say("ping"), id="key"))
    assert world.kernel.ask(world.me, Send("a", Say("ping"), id="key")).open(Say).text == "pong"
    assert world.heard("a") == ["ping"]


def test_a_poll_for_one_recipient_sleeps_through_the_mail_of_others(world):
    world.boot(wake=False)
    looked = threading.Semaphore(0)
    found = []

    def look(txn):
        found.append(records.MAIL.first(txn, "b|"))
        looked.release()
        return found[-1]

    poller = threading.Thread(target=world.kernel.poll, args=(look, 60, "b"))
    poller.start()
    assert looked.acquire(timeout=30)
    for number in range(20):
        world.tell("a", str(number))
    world.tell("b", "yours")
    poller.join(30)
    assert found[-1] and len(found) < 10  # It looks again if a commit comes while it looks.


def test_urgent_mail_comes_first(world):
    world.boot(wake=False)
    for priority in (Priority.LOW, Priority.NORMAL, Priority.CRITICAL, Priority.HIGH):
        world.tell("a", priority.name, priority=priority)
    world.kernel.wake("")
    assert world.heard("a", 4) == ["CRITICAL", "HIGH", "NORMAL", "LOW"]


def test_the_router_denies_by_default_tells_the_sender_and_audits(world):
    world.add("mute", card=Card("mute"))
    world.reactions["go"] = lambda _: [Send("b", Say("psst")), Send("nobody", Say("hello"))]
    world.tell("mute", "go")
    _, denied, lost = world.heard("mute", 3)
    assert "does not let it send say" in denied and "no agent nobody" in lost
    assert world.heard("b") == [] and world.outcomes().count("refused") == 2


def test_runs_cannot_reach_each_other(world):
    world.add("one", run="r1")
    world.add("two", run="r2")
    world.kernel.wake("r1")
    world.reactions["go"] = lambda _: [Send("two", Say("psst"))]
    world.tell("one", "go")
    assert "another run" in world.heard("one", 2)[1]


def test_content_is_pulled_under_the_readers_rights(store):
    ref = documents.publish(store, "r1", "tests", "secret")
    reader = Card("reader", reads=("tests",))
    assert documents.pull(store, Registration("x", "", reader, "r1"), ref, str)[0] == "secret"
    for card, run in ((Card("blind"), "r1"), (reader, "r2")):
        with pytest.raises(Refusal):
            documents.pull(store, Registration("x", "", card, run), ref, str)


def test_a_group_reaches_its_members_of_the_moment(world):
    world.kernel.submit(world.me, [Join("#g", "a"), Join("#g", "b")])
    world.tell("#g", "both")
    world.kernel.submit(world.me, [Join("#g", "b", leave=True)])
    world.tell("#g", "one")
    world.wait_until_idle()
    assert (world.heard("a"), world.heard("b")) == (["both", "one"], ["both"])


def test_a_full_mailbox_refuses_requests_and_admits_replies(world):
    world.boot(wake=False, mailbox=2)
    world.tell("a", "1", "2")
    with pytest.raises(Error, match="is full"):
        world.kernel.ask(world.me, Send("a", Say("3")))
    world.tell("a", "reply", answers="earlier")
    world.kernel.wake("")
    assert world.heard("a", 3) == ["1", "2", "reply"]


def test_a_repeated_request_is_carried_out_once(world):
    world.reactions["ping"] = lambda envelope: [answer(envelope, Say("pong"))]
    replies = [world.kernel.ask(world.me, Send("a", Say("ping"), id="key")) for _ in range(2)]
    world.wait_until_idle()
    assert replies[0] == replies[1] and world.heard("a") == ["ping"]


@pytest.mark.parametrize("poison", [lambda _: 1 / 0, lambda _: sys.exit(3)])
def test_a_poison_envelope_becomes_a_dead_letter_and_the_parent_hears(world, poison):
    world.reactions = {"hire": lambda _: [Spawn("child", "keeper", FREE)], "poison": poison}
    world.tell("a", "hire")
    world.heard("a", 1)
    world.tell("child", "poison", "next")
    assert world.heard("child", 1) == ["next"]
    assert "child keeps crashing" in world.heard("a", 2)[1]
    assert (world.outcomes().count("restarted"), world.outcomes().count("dead")) == (3, 1)


def test_an_actor_that_hangs_is_replaced_and_its_late_turn_discarded(world):
    world.boot(turn_deadline=0.3)
    release = threading.Event()
    tries = []

    def hang(envelope):
        tries.append(threading.current_thread())
        return [Send("b", Say("late"))] if len(tries) == 1 and release.wait(30) else []

    world.reactions["hang"] = hang
    world.tell("a", "hang", "next")
    assert world.heard("a", 2) == ["hang", "next"]
    release.set()
    tries[0].join(30)
    world.tell("b", "last")
    assert world.heard("b", 1) == ["last"]


def test_a_timer_outlives_a_restart_and_a_cancelled_one_never_fires(world):
    world.reactions["set"] = lambda _: [
        Remind("gone", 0, Say("never")),
        Remind("kept", 0.3, Say("ring")),
        Cancel("gone"),
    ]
    world.tell("a", "set")
    world.heard("a", 1)
    assert world.boot().heard("a", 2) == ["set", "ring"]


@pytest.mark.parametrize(
    ("harmless", "result"),
    [(True, "worked"), (False, "failed: interrupted: Interrupted, outcome unknown.")],
)
def test_an_effect_that_was_cut_off_runs_again_only_if_harmless(world, harmless, result):
    begun = threading.Event()
    finish = world.work
    world.work = lambda request, job: (begun.set(), job.check(30))
    world.reactions["go"] = lambda _: [Start("slot", Work(harmless))]
    world.tell("a", "go")
    assert begun.wait(30)
    world.work = finish
    assert world.boot().heard("a", 2) == ["go", result]
    world.boot().wait_until_idle()
    assert world.heard("a") == ["go", result]


def test_the_late_result_of_a_replaced_effect_is_dropped(world):
    begun = threading.Event()
    release = threading.Event()
    threads = []

    def work(request, job):
        if request.harmless:
            return Say("new")
        threads.append(threading.current_thread())
        begun.set()
        release.wait(30)
        return Say("old")

    world.work = work
    world.reactions["first"] = lambda _: [Start("slot", Work(False))]
    world.reactions["second"] = lambda _: [Start("slot", Work(True))]
    world.tell("a", "first")
    assert begun.wait(30)
    world.tell("a", "second")
    world.heard("a", 3)
    release.set()
    threads[0].join(30)
    world.tell("a", "last")
    assert world.heard("a", 4) == ["first", "second", "new", "last"]


def test_a_pool_with_no_work_is_forgotten(world):
    world.reactions["go"] = lambda _: [Start("slot", Work())]
    world.tell("a", "go")
    assert world.heard("a", 2) == ["go", "worked"]
    assert not world.kernel._router._effects._pools


def test_an_effect_past_its_deadline_fails(world):
    world.deadline = 0.05
    world.work = lambda request, job: job.check(30)
    world.boot().reactions["go"] = lambda _: [Start("slot", Work())]
    world.tell("a", "go")
    assert world.heard("a", 2)[1].startswith("failed: timeout")


def test_a_failed_commit_loses_nothing_and_doubles_nothing(world, monkeypatch):
    write = world.store.write
    failed = threading.Event()

    def once():
        monkeypatch.setattr(world.store, "write", write)
        failed.set()
        raise StoreError("The disk is full.")

    def react(envelope):
        if not failed.is_set():
            monkeypatch.setattr(world.store, "write", once)
        return [Send("b", Say("passed on"))]

    world.reactions["go"] = react
    world.tell("a", "go")
    assert failed.wait(30)
    world.tell("a", "next")
    world.wait_until_idle()
    assert (world.heard("a"), world.heard("b")) == (["go", "next"], ["passed on"])


def test_an_actor_at_rest_holds_no_thread(world):
    threads = []
    world.reactions["hello"] = lambda _: threads.append(threading.current_thread())
    world.tell("a", "hello")
    world.heard("a", 1)
    threads[0].join(30)
    assert not threads[0].is_alive()


def test_an_actor_whose_class_is_not_installed_crashes_alone(world):
    world.kernel.register(Registration("odd", "missing", FREE))
    world.reactions["ask"] = lambda _: [Send("odd", Say("hello"))]
    world.tell("a", "ask")
    assert "The behaviour missing is not installed" in world.heard("a", 2)[1]


def test_the_group_for_crashes_hears_of_the_first_and_the_last_but_not_of_its_own(world):
    world.reactions["crash"] = lambda _: 1 / 0
    world.kernel.submit(world.me, [Join("#crashes", "a")])
    world.tell("a", "crash")
    world.tell("b", "crash")
    world.wait_until_idle()
    assert world.heard("a") == ["crashed: b crashed: ZeroDivisionError: division by zero"] * 2
