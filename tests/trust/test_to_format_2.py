"""The migration from format 1 to 2, on the stores that the first release wrote."""

import lzma
from collections import Counter
from contextlib import closing
from pathlib import Path

import lmdb
import msgspec
import pytest
from folkmoot.actors.board.main_line.abandoning import refuse_to_give_up
from folkmoot.actors.board.tasks.records import TASKS, OpenOffer, StartedWork, Task
from folkmoot.actors.kernel import documents
from folkmoot.actors.kernel import records as kernel
from folkmoot.actors.meetings.records import MEETINGS, Convene
from folkmoot.actors.runs.manager import BranchManager
from folkmoot.actors.runs.records import RUNS, Run
from folkmoot.runtime.operations.runs import waiting
from folkmoot.storage.db import to_format_2
from folkmoot.storage.db.database import DATA
from folkmoot.storage.db.store import Store
from folkmoot.storage.upkeep import garbage
from folkmoot.storage.upkeep.inspection import Inspection
from msgspec import msgpack
from zstandard import decompress

each_store = pytest.mark.parametrize("name", ["1", "1-full"])


class OldStore:
    """A copy of a store in format 1. `records` and `objects` are as they were before it opened."""

    def __init__(self, folder, name="1-full"):
        self.folder = folder
        packed = (Path(__file__).with_name("formats") / f"{name}.mdb.xz").read_bytes()
        (folder / DATA).write_bytes(lzma.decompress(packed))
        with lmdb.open(str(folder)) as environment, environment.begin() as txn:
            self.records = dict(garbage.records(txn))
            self.objects = {a: txn.get(f"object:{a}".encode()) for a in garbage.addresses(txn)}

    def table(self, name):
        prefix = f"{name}:".encode()
        rows = ((key, data) for key, data in self.records.items() if key.startswith(prefix))
        return {key.removeprefix(prefix).decode(): msgpack.decode(data) for key, data in rows}

    def document(self, address):
        return msgspec.json.decode(msgpack.decode(decompress(self.objects[address]))["content"])

    def put(self, key, data):
        with lmdb.open(str(self.folder), map_size=1 << 30) as env, env.begin(write=True) as txn:
            txn.put(key.encode(), data)

    def migrated(self):
        return closing(Store(self.folder))


def values_in(value):
    """Count all that is not empty, wherever it lies in `value`."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return sum(map(values_in, value), Counter())
    return Counter([value] if value else [])


def lost(old, typed, codec=msgpack):
    """The values of an old record that today's type does not hold after the migration."""
    return values_in(old) - values_in(codec.decode(codec.encode(typed)))


def marked(record, but=()):
    """Give each text and number of the record a value of its own, so that none hides a loss."""
    result = dict(record)
    for number, (name, value) in enumerate(record.items(), start=1000):
        if name not in but and type(value) in (str, int, float):
            result[name] = type(value)(number)
    return result


@each_store
def test_tasks_runs_and_managers_keep_every_value(tmp_path, name):
    old = OldStore(tmp_path, name)
    assert old.table("task") and old.table("run")
    with old.migrated() as store, store.read() as txn:
        for id, task in old.table("task").items():
            assert not lost(task, TASKS.get(txn, id)), id
        for id, run in old.table("run").items():
            assert not lost(run, RUNS.get(txn, id)), id
            state = msgpack.decode(kernel.STATES.get(txn, f"manager/{id}"), type=Run)
            assert state == RUNS.get(txn, id)


def test_a_task_with_every_part_in_use_keeps_every_value(tmp_path):
    old = marked(OldStore(tmp_path).table("task")["g2"], but=("status", "counted")) | {
        "pipeline": {"stages": [{"name": "draft", "needs": "docs"}]},
        "loops": {"draft": 2},
        "did": {"draft": "writer"},
        "round": 3,
        "asked": {"outsider": 7.5},
        "engaged": ["working", 4],
        "engaged_with": "critic",
        "writes": [60.5, 9],
    }
    task = msgspec.convert(to_format_2.split_task(old), Task)
    assert not lost(old, task)
    assert task.pipeline.definition.stages[0].name == "draft"
    assert task.pipeline.rollbacks == {"draft": 2}
    assert task.pipeline.holders == {"draft": "writer"}
    assert task.routing.offer == OpenOffer(round=3, deadlines={"outsider": 7.5})
    assert task.work.started == StartedWork("working", attempt=4, holder="critic")
    assert (task.work.minute_began, task.work.writes_this_minute) == (60.5, 9)


def test_a_run_with_every_part_in_use_keeps_every_value(tmp_path):
    first, *_ = OldStore(tmp_path).table("run").values()
    branch = marked(first["branches"]["main"], but=("state", "suspension", "rest", "wants"))
    old = marked(first, but=("state", "paused_in")) | {
        "branches": {"main": branch},
        "pm": marked(first["pm"], but=("stage", "suspension")),
        "versions": [marked(first["versions"][0], but=("state", "step"))],
        "consults": {"r:1": {"purpose": "advice", "about": "main", "asked": "r:2"}},
        "accepting": {"asked": "r:3", "source": "b1", "into": "main"},
    }
    run = msgspec.convert(to_format_2.split_run(old), Run)
    assert not lost(old, run)
    assert run.accepted.snapshot == old["accepted"]
    assert run.consults["r:1"].request_id == "r:2"
    assert run.pending_acceptance.request_id == "r:3"


@pytest.mark.parametrize("purpose", ["examples", "align", "explain", "inquiry", "question"])
def test_a_run_in_the_middle_of_a_retired_consult_goes_on_to_its_meeting(tmp_path, purpose):
    old = OldStore(tmp_path, "1")
    (id,) = (id for id, run in old.table("run").items() if run["state"] == "meeting")
    copy = f"coder/{id}/main-why"
    consult = {"purpose": purpose, "about": "main", "address": copy}
    run = old.table("run")[id] | {"state": "executing", "consults": {"r:99": consult}}
    old.put(f"run:{id}", msgpack.encode(run))
    old.put(f"state:manager/{id}", msgpack.encode(msgpack.encode(run)))
    old.put(f"mail:{copy}|2000", b"Its assignment.")
    old.put(f"effect:{id}|{copy}|step", b"Its model call.")
    with old.migrated() as store, store.read() as txn:
        assert not RUNS.get(txn, id).consults
        assert [mail.topic for mail in kernel.MAIL.values(txn, f"{copy}|")] == ["stop"]
        assert not kernel.EFFECTS.values(txn, f"{id}|")
        me = kernel.ACTORS.get(txn, f"manager/{id}")
        state = kernel.STATES.get(txn, me.address)
        (mail,) = kernel.MAIL.values(txn, f"{me.address}|")
    with old.migrated() as store:
        turn = BranchManager(store, refuse_to_give_up).turn(me, state, mail)
    assert any(isinstance(getattr(each, "body", None), Convene) for each in turn.instructions)


def test_a_part_that_was_empty_is_none(tmp_path):
    with OldStore(tmp_path, "1").migrated() as store, store.read() as txn:
        task = TASKS.get(txn, "second")
        assert (task.pipeline, task.routing.offer, task.work.started) == (None, None, None)
        assert {run.accepted for run in RUNS.values(txn)} == {None}


@each_store
def test_materials_are_written_anew_and_nothing_else_changes(tmp_path, name):
    old = OldStore(tmp_path, name)
    new_addresses = {}
    with old.migrated() as store, store.read() as txn:
        for id, meeting in old.table("meeting").items():
            address = MEETINGS.get(txn, id).materials
            new_addresses[meeting["materials"]] = address
            materials = documents.load(store, address, Run)
            assert not lost(old.document(meeting["materials"]), materials, msgspec.json)
        assert set(garbage.addresses(txn)) == {*old.objects, *new_addresses.values()}
        for key, data in old.records.items():
            for before, after in new_addresses.items():
                data = data.replace(before.encode(), after.encode())
            if key.startswith((b"meeting:", b"state:chair/", b"audit:", b"mail:", b"dead:")):
                assert txn.get(key) == data, key
        everything = b" ".join(data for _, data in garbage.records(txn))
    assert new_addresses
    assert not [address for address in new_addresses if address.encode() in everything]


def test_a_call_to_a_meeting_that_waits_or_is_dead_gets_the_new_materials(tmp_path):
    old = OldStore(tmp_path, "1")
    ((id, meeting),) = old.table("meeting").items()
    addresses = {"id": "e", "time": 1, "sender": "manager/r", "recipient": "chair/r"}
    call = {"kind": "meeting_call", "topic": "convene", "body": b"{}", "ref": meeting["materials"]}
    old.put("mail:chair/r|1", msgpack.encode(addresses | call))
    old.put("dead:r|e", msgpack.encode({"envelope": addresses | call, "error": "It crashed."}))
    with old.migrated() as store, store.read() as txn:
        materials = MEETINGS.get(txn, id).materials
        assert materials != meeting["materials"]
        assert kernel.MAIL.get(txn, "chair/r|1").ref == materials
        assert kernel.DEAD.get(txn, "r|e").envelope.ref == materials


ACCEPT = {"outcome": "event", "topic": "meeting.decided", "data": {"decision": "accept"}}


def asked(topic, form=""):
    return {"outcome": "delivered", "topic": topic, "summary": form}


@pytest.mark.parametrize(
    ("is_in_folder", "later", "waits"),
    [
        (True, [], False),
        (False, [], True),  # It was only previewed, or was taken back.
        (False, [asked("deliver", "git-branch")], False),
        (False, [asked("export")], False),
        (True, [asked("deliver", "git-branch"), ACCEPT], True),  # A follow-up's work.
    ],
)
def test_accepted_work_waits_unless_it_was_delivered(tmp_path, is_in_folder, later, waits):
    old = OldStore(tmp_path)
    (run,) = old.table("applied")
    if not is_in_folder:
        old.put(f"applied:{run}", msgpack.encode([]))
    number = old.table("counter")["number"]
    for facts in later:
        number += 1
        audit = {"number": number, "time": 1, "sender": "s", "recipient": "r", "run": run}
        old.put(f"audit:{number:016d}", msgpack.encode(audit | facts))
    old.put("counter:number", msgpack.encode(number))
    project = old.table("task")["double"]["project"]  # Its merged work was never applied.
    with old.migrated() as store, store.read() as txn:
        due = {item.id for item in waiting._deliveries(store, txn)}
    assert due == ({project, run} if waits else {project})


def test_a_damaged_store_still_opens_and_check_names_the_damage(tmp_path):
    old = OldStore(tmp_path, "1")
    (meeting,) = old.table("meeting").values()
    old.put("task:first", b"\xc1rubbish")
    old.put("task:second", msgpack.encode(["not", "a", "task"]))
    old.put(f"object:{meeting['materials']}", b"rubbish")
    with old.migrated() as store, store.read() as txn:
        inspection = Inspection(store, txn)
        inspection.run()
        assert TASKS.get(txn, "g1").is_goal
    damaged = {damage.what for damage in inspection.damage}
    assert damaged == {"task first", "task second", f"object {meeting['materials']}"}
