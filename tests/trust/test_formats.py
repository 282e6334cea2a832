"""The stores that earlier versions wrote. The model's replies are scripted."""

import lzma
from contextlib import closing, suppress
from pathlib import Path

import lmdb
import msgspec
import pytest
from folkmoot.actors.kernel import records as kernel
from folkmoot.actors.kernel.documents import Document
from folkmoot.actors.kernel.envelope import TEXT
from folkmoot.actors.verdicts.baseline import BASELINES
from folkmoot.storage.content.snapshots import SNAPSHOTS
from folkmoot.storage.db import database
from folkmoot.storage.db.database import DATA, FORMAT, Database
from folkmoot.storage.db.store import Store
from folkmoot.storage.files.user_folders import LAST_SCANS
from folkmoot.storage.upkeep import garbage
from support import schema
from support.command import branches

each_format = pytest.mark.parametrize("number", range(1, FORMAT + 1))


def unpack(name, home):
    packed = (Path(__file__).with_name("formats") / f"{name}.mdb.xz").read_bytes()
    (home / "store").mkdir(parents=True)
    (home / "store" / DATA).write_bytes(lzma.decompress(packed))


@pytest.fixture(params=range(1, FORMAT + 1))
def full_store(request, tmp_path):
    """Each format's store with a record in every table, migrated to today's format."""
    unpack(f"{request.param}-full", tmp_path)
    with closing(Store(tmp_path / "store")) as store:
        yield store


def losses(stored, again, path=""):
    """The places in `stored` whose values `again` lacks. `again` may hold more."""
    if isinstance(stored, dict) and isinstance(again, dict):
        lost = []
        for key, value in stored.items():
            place = f"{path}.{key}"
            lost += losses(value, again[key], place) if key in again else [place]
        return lost
    if isinstance(stored, list) and isinstance(again, list) and len(stored) <= len(again):
        if sorted(map(repr, stored)) == sorted(map(repr, again)):  # A set has no order.
            return []
        pairs = zip(stored, again, strict=False)
        return [place for old, new in pairs for place in losses(old, new, f"{path}[]")]
    return [] if stored == again else [path or "the whole value"]


def lost_by(kind, data, codec=msgspec.msgpack):
    """What is lost when `data` is decoded as `kind` and encoded again."""
    try:
        again = codec.encode(codec.decode(data, type=kind))
    except msgspec.ValidationError as error:
        return [str(error)]
    return losses(codec.decode(data), codec.decode(again))


def stored_records(txn):
    """Yield each record's table, key and bytes."""
    for whole_key, data in garbage.records(txn):
        if whole_key != b"format":
            table, _, key = whole_key.decode().partition(":")
            yield table, key, data


def stored_documents(store):
    garbage.sweep(store)  # A migration leaves behind the documents that it has written anew.
    with store.read() as txn:
        objects = [store.peek(address, txn) for address in garbage.addresses(txn)]
    for data in objects:
        with suppress(msgspec.DecodeError):
            yield msgspec.msgpack.decode(data, type=Document)


def test_a_renamed_field_counts_as_a_loss_and_a_new_field_does_not():
    data = msgspec.msgpack.encode([{"old": 1}])
    renamed = msgspec.defstruct("Renamed", [("new", int, 0)])
    extended = msgspec.defstruct("Extended", [("old", int, 0), ("new", int, 0)])
    assert lost_by(list[renamed], data) == ["[].old"]
    assert lost_by(list[extended], data) == []


def test_every_table_of_the_first_release_has_a_record(tmp_path):
    unpack("1-full", tmp_path)
    with lmdb.open(str(tmp_path / "store"), readonly=True) as unmigrated, unmigrated.begin() as txn:
        assert len({table for table, _, _ in stored_records(txn)}) == 61


def test_todays_types_lose_nothing_of_a_record(full_store):
    tables = schema.tables()
    with full_store.read() as txn:
        for table, key, data in stored_records(txn):
            assert lost_by(tables[table], data) == [], f"{table}:{key}"


def test_todays_types_lose_nothing_of_an_actors_state(full_store):
    states = schema.states()
    checked = set()
    with full_store.read() as txn:
        for address, actor in kernel.ACTORS.items(txn):
            data = kernel.STATES.get(txn, address)
            if data and states[actor.behaviour] is not bytes:
                assert lost_by(states[actor.behaviour], data) == [], address
                checked.add(actor.behaviour)
    assert checked >= {"agent", "branch", "chair", "desk", "hooks", "manager", "plugin"}


def test_todays_types_lose_nothing_of_a_message_or_an_effects_request(full_store):
    with full_store.read() as txn:
        envelopes = kernel.MAIL.values(txn) + kernel.REPLIES.values(txn)
        envelopes += [timer.envelope for timer in kernel.TIMERS.values(txn)]
        requests = [(effect.topic, effect.request) for effect in kernel.EFFECTS.values(txn)]
    bodies = [(envelope.topic, envelope.body) for envelope in envelopes if envelope.topic != TEXT]
    assert bodies and requests
    messages = schema.messages()
    for topic, data in bodies + requests:
        assert lost_by(messages[topic], data, msgspec.json) == [], topic


def test_todays_types_lose_nothing_of_a_document(full_store):
    """A document does not name its type, so one of the registered types must hold it whole."""
    kinds = [*schema.DOCUMENTS.items(), *schema.CONTROLS.items()]
    checked = set()
    for document in stored_documents(full_store):
        content = document.content
        fitting = {label for label, kind in kinds if not lost_by(kind, content, msgspec.json)}
        assert fitting, f"No type holds all of {content[:300]}"
        checked |= fitting
    assert checked >= {"appraisal", "baseline", "run", "submit_spec", "suite", "verdict"}


def test_todays_types_lose_nothing_of_the_other_objects(full_store):
    with full_store.read() as txn:
        snapshots = SNAPSHOTS.values(txn)
        addresses = {
            "baseline": BASELINES.values(txn),
            "context": [snapshot.context for snapshot in snapshots if snapshot.context],
            "stat-cache": [look.seen for look in LAST_SCANS.values(txn)],
            "tree": [snapshot.tree for snapshot in snapshots if snapshot.tree],
        }
    for label, examples in addresses.items():
        assert examples, label
        for address in examples:
            assert lost_by(schema.OBJECTS[label], full_store.get(address)) == [], label


@each_format
def test_a_full_store_opens_whole_and_shows_its_applied_and_interrupted_runs(fm, number):
    unpack(f"{number}-full", fm.home)
    assert fm("check")["records"] > 1000
    runs = {Path(run["repo"]).name: run["run"] for run in fm("status")["items"]}
    assert "+    return n * 2" in fm("apply", runs["applied"], "--patch")["patch"]
    interrupted = fm("status", runs["interrupted"])
    passed = 1 if number == 1 else 2  # A verdict of format 1 ran the blind tests alone at first.
    assert branches(interrupted)["main"]["tests"] == {"passed": passed, "failed": 1}
    if number == 1:  # Its decision log had no requirements.
        found = fm("search", "--kind", "requirement", "--limit", 1000)["results"]
        assert {hit["run"] for hit in found} >= set(runs.values())
    assert fm("spec", runs["interrupted"])["fields"]["supersedes"]


@each_format
def test_a_store_of_each_format_opens_whole_and_its_meeting_can_be_decided(fm, number):
    unpack(number, fm.home)
    assert fm("check")["records"] > 300
    (run,) = (run for run in fm("status")["items"] if run["meeting"])
    meeting = fm("meeting", "show", run["meeting"])
    assert branches(meeting)["b1"]["passes"] and meeting["notes"][0]["text"] == "Looks right."
    assert "It fails." in str(fm("snapshot", "trace", branches(run)["b1"]["snapshot"]))
    assert fm("approvals")["items"][0]["command"] == "true"
    assert fm.text("task", "output", "first")[0].strip() == "Some notes."
    fm("meeting", "decide", run["meeting"], "accept", "--target", "b1")
    assert "+    return n * 2" in fm("apply", run["run"], "--patch")["patch"]


def test_migrations_run_in_order_once_and_all_or_nothing(tmp_path, monkeypatch):
    def step(letter):
        return lambda txn: txn.put(b"steps", txn.get(b"steps", b"") + letter)

    def open_with(*migrations):
        monkeypatch.setattr(database, "MIGRATIONS", migrations)
        monkeypatch.setattr(database, "FORMAT", 1 + len(migrations))
        with closing(Database(tmp_path)) as opened:
            return opened.get(b"format"), opened.get(b"steps")

    assert open_with() == (b"1", None)
    with pytest.raises(ZeroDivisionError):
        open_with(step(b"a"), lambda _: 1 / 0)
    assert open_with() == (b"1", None)
    assert open_with(step(b"a")) == (b"2", b"a")
    assert open_with(step(b"a"), step(b"b"), step(b"c")) == (b"4", b"abc")
