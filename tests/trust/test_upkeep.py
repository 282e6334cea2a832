"""`check`, `gc`, `backup`, `restore` and the quota. The model's replies are scripted."""

import fcntl
import mmap
import os
import random
import re
import shutil
import signal
import threading
import time
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest
import zstandard
from folkmoot.actors.kernel.records import AUDIT
from folkmoot.actors.meetings.records import MEETINGS
from folkmoot.actors.runs.records import RUNS, Run
from folkmoot.actors.runs.spec.records import Version
from folkmoot.runtime.client import Error
from folkmoot.runtime.home import retention, verifications
from folkmoot.runtime.operations.admin.upkeep import inspect
from folkmoot.storage.content import trees
from folkmoot.storage.content.snapshots import SNAPSHOTS
from folkmoot.storage.db import uses
from folkmoot.storage.db.database import Table, raw
from folkmoot.storage.db.store import Store
from folkmoot.storage.upkeep import garbage, pages
from folkmoot.storage.upkeep.garbage import addresses, sweep
from support.command import Folkmoot, branches
from support.files import commit, git, picture, write
from support.script import RIGHT, SUBMIT, forking, opening, put, shell
from support.service import Service, eventually

ROOTS = Table("test-root", str)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A home with a run that forked, and that run."""
    folder = tmp_path_factory.mktemp("upkeep")
    write(folder / "repo", {"docs/big": random.Random(0).randbytes(trees.CHUNK + 9)})
    script = forking().say("b2", put("calc.py", RIGHT), SUBMIT)
    with Folkmoot(folder, folder / "repo") as fm:
        run = fm.run(script)
    return fm.home, run


@pytest.fixture
def run(fm, original):
    shutil.copytree(original[0], fm.home)
    return original[1]


def key(address):
    return b"object:" + address.encode()


def test_check_names_each_kind_of_damage_and_what_needs_it(fm, run):
    with closing(Store(fm.home / "store")) as store:
        with store.read() as txn:
            record = RUNS.get(txn, run["run"])
        b1 = record.branches["b1"]
        code, big = (trees.lookup(store, b1.tree, name) for name in (b"calc.py", b"docs/big"))
        chunk, folder = trees.chunk_refs(store, big)[1], trees.lookup(store, b1.tree, b"docs").ref
        other, stray = zstandard.compress(b"other"), store.put(b"stray")
        store.flush()
        # Each is a key, what is put in its place, and what must be said.
        for where, data, what, why in [
            (key(code.ref), None, f"object {code.ref}", "missing"),
            (key(code.ref), other, f"object {code.ref}", "for calc.py"),
            (key(chunk), b"rubbish", f"object {chunk}", "for docs/big"),
            (key(folder), None, f"object {folder}", "for docs"),
            (key(b1.context), None, f"object {b1.context}", "missing"),
            (
                key(record.latest_version.requirement),
                None,
                f"object {record.latest_version.requirement}",
                "",
            ),
            (key(stray), b"rubbish", f"object {stray}", "Nothing needs it"),
            (
                f"snapshot:{record.meta.root}".encode(),
                None,
                f"snapshot {record.meta.root}",
                "needed by",
            ),
            (
                f"run:{record.id}".encode(),
                b"\x81\xa5state\x01",
                f"run {record.id}",
                "cannot be read",
            ),
            (f"meeting:{run['meeting']}".encode(), None, f"meeting {run['meeting']}", record.id),
            (f"cast:{record.id}|pm/{record.id}".encode(), None, "cast ", "needed by actor"),
        ]:
            with store.write() as txn:
                was = txn.get(where)
                assert txn.delete(where) if data is None else txn.put(where, data)
            found = inspect(store).damage
            assert any(d.what.startswith(what) and why in d.why for d in found), (what, found)
            with store.write() as txn:
                txn.put(where, was)
        assert inspect(store).ok
        with store.write() as txn:
            txn.put(key(b1.tree), b"rubbish")
    (fm.home / "search.db").write_bytes(b"rubbish" * 1000)
    assert {d["what"] for d in fm("check", status=1)["damage"]} == {
        f"object {b1.tree}",
        "search.db",
    }
    assert "folkmoot check" in fm.error("gc")
    assert "No backup was made" in fm.error("backup", fm.folder / "copy")
    assert not list(fm.folder.glob("copy*"))
    fm("backup", fm.folder / "copy", "--damaged")
    fm.env["FOLKMOOT_HOME"] = str(fm.folder / "new")
    assert "Nothing was restored" in fm.error("restore", fm.folder / "copy")
    assert not list(fm.folder.glob("new*"))
    fm.damaged = True


@pytest.mark.parametrize("harm", ["cut", "head"])
def test_a_file_that_is_cut_short_or_overwritten_is_named(fm, run, harm):
    with (fm.home / "store/data.mdb").open("r+b") as file:
        file.truncate(file.seek(0, os.SEEK_END) // 2) if harm == "cut" else file.write(b"x" * 8192)
    fm.damaged = True
    said = fm.text("check", status=1)[0]
    assert said.startswith("page ") and "Restore a backup" in said
    assert "folkmoot check" in fm.error("status")


def test_a_zeroed_page_is_named_beside_a_service_which_lives_on(fm, run):
    with closing(Store(fm.home / "store")) as store:
        with store.write() as txn:  # Pages that the service has no cause to read.
            for number in range(300):
                ROOTS.put(txn, f"{number:03}", "x" * 100)
        place = pages.walk(store, {b"test-root:150"}).places[b"test-root:150"]
    fm("backup", backup := fm.folder / "copy")
    service = Service(fm)
    page = int(re.search(r"page (\d+)", place)[1])
    with (fm.home / "store/data.mdb").open("r+b") as file:
        os.pwrite(file.fileno(), bytes(mmap.PAGESIZE), page * mmap.PAGESIZE)
    fm.damaged = True

    for checked in (fm("check", status=1), service.api.get("/api/store/check")):
        (damage,) = checked["damage"]
        assert damage["what"] == f"page {page}" and checked["pages_damaged"]
        assert f"byte {page * mmap.PAGESIZE} " in damage["why"] and "`test-root 1" in damage["why"]
    assert f"page {page}:" in fm.error("backup", fm.folder / "second", "--damaged")
    for route, fields in (("backups", {"path": str(fm.folder / "second")}), ("gc", {})):
        with pytest.raises(Error, match=f"page {page}:"):
            service.api.post(f"/api/store/{route}", **fields)
    assert not list(fm.folder.glob("second*"))
    service.restart()
    assert any("folkmoot check" in str(line) for line in service.log())
    service.stop()

    shutil.copy(fm.home / "store/data.mdb", backup / "store")
    fm.env["FOLKMOOT_HOME"] = str(fm.folder / "new")
    assert f"page {page}:" in fm.error("restore", backup)
    (loss,) = fm("restore", backup, "--damaged")["losses"]
    assert loss.startswith(f"page {page}:") and fm("check")["ok"]


def test_after_lmdb_aborts_the_page_is_named_and_the_rest_can_be_saved(fm, run):
    with closing(Store(fm.home / "store")) as store:
        with store.read() as txn:
            keys = [key for key, _ in raw(txn, b"audit:")]
        middle = keys[len(keys) // 2]
        page = int(re.search(r"page (\d+)", pages.walk(store, {middle}).places[middle])[1])
    with (fm.home / "store/data.mdb").open("r+b") as file:
        os.pwrite(file.fileno(), bytes(mmap.PAGESIZE), page * mmap.PAGESIZE)
    fm.damaged = True
    service = Service(fm)
    service.process.send_signal(signal.SIGABRT)  # As LMDB raises it.
    assert service.process.wait() == -signal.SIGABRT
    for command in ("status", "serve"):
        assert f"page {page}:" in fm.error(command)

    assert "own data directory" in fm.error("backup", fm.home / "copy", "--damaged")
    (loss,) = fm("backup", backup := fm.folder / "copy", "--damaged")["losses"]
    assert loss.startswith(f"page {page}:")
    fm.env["FOLKMOOT_HOME"] = str(fm.folder / "new")
    assert f"page {page}:" in fm.error("restore", backup)
    assert fm("restore", backup, "--damaged")["losses"] == [loss]
    fm("meeting", "decide", run["meeting"], "accept", "--target", "b1")
    fm("apply", run["run"])


def test_a_crash_with_sound_pages_is_logged_and_stops_nothing(fm):
    service = Service(fm)
    service.process.send_signal(signal.SIGABRT)
    service.process.wait()
    fm("status")
    assert "Fatal Python error: Aborted" in (fm.home / "folkmoot.log").read_text()
    assert not (fm.home / "crash.log").exists()


def test_check_names_a_record_without_which_the_runtime_cannot_start(fm, run):
    with closing(Store(fm.home / "store")) as store, store.write() as txn:
        txn.put(b"actor:desk", b"\xc1")
    fm.damaged = True
    damage = fm("check", status=1)["damage"][0]
    assert damage["what"] == "actor desk" and "It is in page " in damage["why"]
    assert fm("backup", fm.folder / "copy", "--damaged")["losses"] == []


def test_gc_frees_and_compacts_and_the_run_can_still_be_revived(fm, run):
    with closing(Store(fm.home / "store")) as store:
        litter = trees.put_bytes(store, os.urandom(3 << 20))
        store.flush()
        with store.read() as txn:
            kept = [table.values(txn) for table in (RUNS, MEETINGS, SNAPSHOTS)]
            trail = [audit for audit in AUDIT.values(txn) if audit.run]
        assert retention.prune(store, fm.home, time.time() - 3600) == 0
        assert retention.prune(store, fm.home, time.time() + 1) > 0
    done = fm("gc")
    assert done["objects"] >= 4 and done["after"] < done["before"] - (3 << 20)
    with closing(Store(fm.home / "store")) as store, store.read() as txn:
        assert not store.has(litter.ref)
        assert [table.values(txn) for table in (RUNS, MEETINGS, SNAPSHOTS)] == kept
        assert [audit for audit in AUDIT.values(txn) if audit.run] == trail
    fm("meeting", "decide", run["meeting"], "resume", "--target", "b2")
    assert branches(fm("resume", run["run"]))["b2"]["passes"]


def test_a_service_gives_back_the_disk_that_gc_frees(fm, run):
    with closing(Store(fm.home / "store")) as store:
        trees.put_bytes(store, os.urandom(3 << 20))
        store.flush()
    service = Service(fm)
    with service.stream():
        done = fm("gc")
        assert done["after"] < done["before"] - (3 << 20)
        mapped = Path(f"/proc/{service.process.pid}/maps")
        eventually(lambda: "data.mdb (deleted)" not in mapped.read_text(), 20)


@pytest.mark.parametrize("seed", range(4))
def test_a_sweep_beside_writers_frees_only_what_nothing_names(store, seed, monkeypatch):
    monkeypatch.setattr(garbage, "BATCH", 3)
    monkeypatch.setattr(uses, "IN_MEMORY", 5)
    # The writer commits within this, and keeps reusing content that has been given up.
    monkeypatch.setattr(garbage, "FRESH", 0)
    dice, wanted, stop = random.Random(seed), {}, threading.Event()

    def step():
        files = {b"d%d/f" % dice.randrange(3): b"%d" % dice.randrange(40) for _ in range(3)}
        tree = trees.update(store, "", {p: trees.put_bytes(store, d) for p, d in files.items()})
        with store.write() as txn:
            ROOTS.put(txn, name := str(dice.randrange(5)), tree)
        wanted[name] = tree, files

    def whole():
        for tree, files in wanted.values():
            assert {
                p: trees.content(store, e) for p, e in trees.files(store, tree).items()
            } == files

    def upkeep():
        while not stop.is_set():
            freed.append(sweep(store))
            store.compact()

    freed = []
    for _ in range(60):
        step()
    store.uses.forget()
    (thread := threading.Thread(target=upkeep)).start()
    try:
        for _ in range(100):
            step()
            whole()
    finally:
        stop.set()
        thread.join()
    store.uses.forget()
    assert sum(freed) + sweep(store) > 50
    whole()
    with store.read() as txn:
        assert len(list(addresses(txn))) <= 5 * 7


def test_what_is_used_in_the_midst_of_a_sweep_stays_with_all_that_it_names(store, monkeypatch):
    tree = trees.update(store, "", {b"a/b": trees.put_bytes(store, b"given up, then wanted")})
    lost, held = store.put(b"given up"), store.put(b"held by a workspace")
    store.uses.forget()
    drop = store.drop
    monkeypatch.setattr(store, "drop", lambda choose: (store.get(tree), drop(choose)))
    assert sweep(store, [held]) == 1 and not store.has(lost)
    assert trees.read(store, tree, b"a/b") == b"given up, then wanted"


def test_objects_in_use_are_kept_without_being_held_in_memory(store):
    tracemalloc.start()
    for n in range(20_000):
        store.put(b"%d" % n)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 500_000 and sweep(store) == 0
    store.uses.forget()
    assert sweep(store) == 20_000


def test_a_backup_of_a_live_service_restores_into_a_new_home_only(fm, run):
    service, copy = Service(fm, "[limits]\nwidth = 2\n"), fm.folder / "copy"
    fm("meeting", "note", run["meeting"], "Before.")
    fm("backup", copy)
    service.outsider("odd").send("odd", ref="0" * 32, tree="1" * 32)
    fm("meeting", "note", run["meeting"], "After.")
    assert copy.stat().st_mode & 0o077 == 0
    assert "nothing is overwritten" in fm.error("backup", copy)
    assert "nothing is overwritten" in fm.error("restore", copy)
    assert "not a backup" in fm.error("restore", fm.repo)
    service.stop()
    fm.env["FOLKMOOT_HOME"] = str(home := fm.folder / "new/home")
    fm("restore", copy)
    assert [note["text"] for note in fm("meeting", "show", run["meeting"])["notes"]] == ["Before."]
    assert (home / "folkmoot.toml").read_text() == "[limits]\nwidth = 2\n"


def test_the_quota_warns_then_pauses_and_refuses_until_it_is_raised(fm):
    service = Service(fm, "[store]\nquota_gb = 0.004\n")
    write(fm.repo, {"big": os.urandom(3_300_000)})
    assert "of its quota" in fm.text("snapshot", "take", fm.repo)[1]
    assert "of its quota" in service.event("store.filling")["text"]
    script = opening().say("main", shell("head -c 800000 /dev/urandom >more"))
    run = service.begin(script.code("main", RIGHT))
    assert "reached its quota" in service.settled(run)["error"]
    with pytest.raises(Error, match="reached its quota"):
        service.begin(forking())
    fm.settings("[store]\nquota_gb = 1\n")
    assert "quota" not in fm.text("gc")[1]
    assert "more" in fm.evidence(fm("resume", run))["main"]["files"]["added"]


def test_a_file_that_looks_like_a_tree_nested_too_deep_does_not_stop_a_sweep(store):
    address = store.put(b"\x91\x92\xc4\x01a\x94\xa4file\xa1a\x01" + b"\x91" * 100_000)
    assert sweep(store) == 0 and store.has(address)


def test_upkeep_of_a_mistyped_home_fails_and_makes_no_store(fm):
    for command in (["check"], ["gc"], ["backup", fm.folder / "copy"]):
        assert "There is no store in" in fm.error(*command)
    assert not (fm.home / "store").exists() and not (fm.folder / "copy").exists()


def test_restoring_a_ruined_backup_names_the_backup(fm, repo):
    fm("snapshot", "take", repo)
    fm("backup", backup := fm.folder / "copy")
    (backup / "store/data.mdb").write_bytes(b"ruined" * 9999)
    shutil.rmtree(fm.home)
    said = fm.error("restore", backup)
    assert str(backup) in said and "Use another backup" in said
    (backup / "store/data.mdb").write_bytes(b"")
    assert "missing or empty" in fm.error("restore", backup)
    assert not fm.home.exists()


def test_a_store_that_was_emptied_does_not_pass_its_check(fm, repo):
    fm("snapshot", "take", repo)
    (fm.home / "store/data.mdb").write_bytes(b"")
    assert "There is no store in" in fm.error("check")


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can write to another account's home.")
def test_root_leaves_the_home_of_another_account_alone(fm, repo):
    fm("snapshot", "take", repo)
    for path in (files := [fm.home, *fm.home.rglob("*")]):
        os.chown(path, 4321, 4321)
    assert "sudo -u '#4321'" in fm.error("gc")
    assert [fm.home, *fm.home.rglob("*")] == files
    assert {path.stat().st_uid for path in files} == {4321}


def test_secret_and_ignored_files_are_found_in_a_store_and_removed(fm, repo):
    secret = "API_TOKEN=hush-4f9c1e"
    commit(write(repo, {"pkg/__init__.py": "", "fixture.key": "Committed, and later deleted"}))
    write(repo, {".env": f"{secret}\n", "local/notes": "hush-notes", "local/__init__.py": ""})
    git(repo, "add", ".env")  # So it is stored, as an earlier release stored it unasked.
    fm.settings('[[guardrails]]\nname = "configuration-change"\naction = "off"\n')
    work = shell("cat .env; echo MORE=hush-more-than-before >> .env"), put("made.key", "An agent's")
    run = fm.run(opening().say("main", *work, put("calc.py", RIGHT), SUBMIT))
    snapshot = fm.evidence(run)["main"]["snapshot"]
    assert secret in fm.heard(snapshot) and fm("check", "--secrets") == {"files": []}

    assert secret in fm("tool", "read_file", "--dir", repo, "--args", '{"path": ".env"}')["output"]
    git(repo, "rm", "--cached", ".env")
    git(repo, "rm", "fixture.key")
    write(repo, {".git/info/exclude": "local/"})
    found = {file["path"]: file["why"] for file in fm("check", "--secrets", status=1)["files"]}
    assert found == {".env": "secret", "local/__init__.py": "ignored", "local/notes": "ignored"}
    with open(fm.home / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Stop the service" in fm.error("gc", "--secrets")
    assert f"{repo}/.env: a secret file\n" in fm.text("gc", "--secrets")[0]

    assert fm("check", "--secrets") == {"files": []} and "[removed]" in fm.heard(snapshot)
    with closing(Store(fm.home / "store")) as store, store.read() as txn:
        held = [store.peek(address) for address in addresses(txn)]
    held += [path.read_bytes() for path in fm.home.rglob("*") if path.is_file()]
    assert not [data[:200] for data in held if b"hush-4f9c1e" in data or b"hush-notes" in data]
    fm("snapshot", "checkout", snapshot, fm.folder / "out")
    assert {"fixture.key", "made.key", "pkg/__init__.py"} <= picture(fm.folder / "out").keys()
    fm("meeting", "decide", run["meeting"], "accept")
    done = fm("apply", run["run"])
    assert (done["modified"], done["removed"]) == ([], [])
    assert done["added"] == ["calc.py", "made.key", "tests/test_calc.py"]


def test_looking_for_old_verifications_holds_one_run_at_a_time(store, tmp_path):
    version = Version(number=1, by="", time=0, requirement="x" * 50_000, change="")
    with store.write() as txn:
        for n in range(100):
            RUNS.put(txn, f"r{n}", Run(id=f"r{n}", versions=[version]))
    tracemalloc.start()
    forgotten = verifications.forget(store, tmp_path, time.time())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert forgotten == 0 and peak < 1 << 20
