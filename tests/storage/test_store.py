import os
import random
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
import zstandard
from folkmoot.storage.content import contexts, trees
from folkmoot.storage.content.contexts import ChatMessage
from folkmoot.storage.db import bulk
from folkmoot.storage.db.bulk import Bulk
from folkmoot.storage.db.store import Store
from folkmoot.storage.errors import Error, StoreError
from folkmoot.storage.files import statcache
from folkmoot.storage.files.checkout import checkout, remove
from folkmoot.storage.files.merge import merge_trees
from folkmoot.storage.files.scan import scan
from folkmoot.storage.files.statcache import UNSEEN
from folkmoot.storage.files.workspaces import Workspaces
from folkmoot.storage.upkeep.garbage import sweep
from support.files import commit, git, picture, write


def tree_of(store, files):
    return trees.update(
        store,
        trees.EMPTY,
        {k.encode(): trees.put_bytes(store, v.encode()) for k, v in files.items()},
    )


def names(store, tree):
    return sorted(path.decode() for path in trees.files(store, tree))


def tick(folder):
    """Wait until the file system's clock has moved on, as it has when a real tick is over."""
    (clock := folder / "clock").touch()
    was = clock.stat().st_ctime_ns
    while clock.stat().st_ctime_ns == was:
        clock.touch()


def random_tree(store, dice, depth=0):
    entries = {}
    for name in dice.sample(
        [b"a", b"b", b"c", b"\xff\xfe", "名".encode(), b"a b"], dice.randrange(5)
    ):
        kind = dice.choice(["file", "exec", "link", "dir" if depth < 2 else "file"])
        if kind == "dir":
            entries[name] = trees.Entry("dir", random_tree(store, dice, depth + 1))
        else:
            entries[name] = trees.put_bytes(store, dice.choice([b"a", b"one\n", b"../b"]), kind)
    return trees.put_listing(store, entries)


@pytest.mark.parametrize("seed", range(20))
def test_any_tree_survives_a_checkout_a_diff_and_a_repointing(store, tmp_path, seed):
    dice, workspaces = random.Random(seed), Workspaces(store, tmp_path / "pool")
    before = trees.EMPTY
    for step in range(6):
        tree = random_tree(store, dice)
        checkout(store, tree, tmp_path / f"{step}")
        assert scan(store, tmp_path / f"{step}").tree == tree
        edits = {change.path: change.new for change in trees.diff(store, before, tree)}
        assert trees.update(store, before, edits) == tree
        with workspaces.lease(tree) as workspace:
            assert picture(workspace.path) == picture(tmp_path / f"{step}")
        before = tree


@pytest.mark.parametrize("seed", range(40))
def test_a_merge_keeps_a_lone_change_and_does_not_depend_on_sides(store, seed):
    dice = random.Random(seed)
    base, ours, theirs = (random_tree(store, dice) for _ in range(3))
    assert merge_trees(store, base, base, theirs) == (theirs, [])
    assert merge_trees(store, base, ours, base) == (ours, [])
    one, other = merge_trees(store, base, ours, theirs), merge_trees(store, base, theirs, ours)
    assert one[1] == other[1]
    assert one[1] or one[0] == other[0]


def test_a_merge_joins_lines_and_names_conflicts(store):
    base = tree_of(store, {"f": "1\n2\n3\n4\n5\n", "g": "x\n", "gone": "x\n"})
    ours = tree_of(store, {"f": "one\n2\n3\n4\n5\n", "g": "ours\n"})
    theirs = tree_of(store, {"f": "1\n2\n3\n4\nfive\n", "g": "theirs\n", "gone": "changed\n"})
    merged, conflicts = merge_trees(store, base, ours, theirs)
    assert trees.read(store, merged, b"f") == b"one\n2\n3\n4\nfive\n"
    assert conflicts == [b"g", b"gone"]


@pytest.mark.parametrize(
    "size", [0, trees.CHUNK - 1, trees.CHUNK, trees.CHUNK + 1, 2 * trees.CHUNK]
)
def test_a_file_comes_back_whole_at_the_edges_of_a_chunk(store, size):
    data = random.Random(size).randbytes(size)
    assert trees.content(store, trees.put_bytes(store, data)) == data


def crafted(x, y):
    return bytes.fromhex("b8fe6c39") + x + b"#" * 56 + bytes.fromhex("7c01812c") + y + b"#" * 440


COLLIDING = crafted(b"AAAA", b"BBBB"), crafted(b"BBBB", b"AAAA")


def committed(store, address):
    with store.read() as txn:
        return store.peek(address, txn)


def test_colliding_files_come_back_intact_and_a_diff_tells_them_apart(store):
    one, other = COLLIDING
    entries = [trees.put_bytes(store, data) for data in (one, other)]
    assert entries[1].ref == entries[0].ref + "-1"
    store.flush()
    assert [trees.content(store, entry) for entry in entries] == [one, other]
    assert trees.put_bytes(store, other) == entries[1]
    old, new = (trees.put_listing(store, {b"f": entry}) for entry in entries)
    assert trees.summarise(trees.diff(store, old, new)).modified == ["f"]


@pytest.mark.parametrize("seed", range(10))
def test_threads_that_store_the_same_objects_in_bulk_or_singly_agree(store, monkeypatch, seed):
    dice = random.Random(seed)
    monkeypatch.setattr(bulk, "BATCH_OBJECTS", dice.choice([1, 2, 7]))
    monkeypatch.setattr("folkmoot.storage.db.store.STAGED_OBJECTS", dice.choice([10, 500]))
    objects = [b"", *COLLIDING, *(dice.randbytes(dice.randrange(1, 50)) * n for n in range(1, 60))]

    def in_bulk(order):
        addresses = {}
        with Bulk(store) as writer:
            for data in order:
                addresses[data] = writer.put(data)
                assert store.get(addresses[data]) == data
        store.flush()
        assert all(committed(store, address) == data for data, address in addresses.items())
        return addresses

    def singly(order):
        addresses = {}
        for data in order:
            addresses[data] = store.put(data)
            if len(addresses) % 8 == 0:
                store.flush()
                assert committed(store, addresses[data]) == data
        return addresses

    with ThreadPoolExecutor(3) as threads:
        jobs = [
            threads.submit(way, dice.sample(objects, len(objects)))
            for way in (in_bulk, singly, in_bulk)
        ]
    assert jobs[0].result() == jobs[1].result() == jobs[2].result()


@pytest.mark.parametrize("data", COLLIDING)
def test_an_object_that_waits_in_a_bulk_is_committed_with_one_that_depends_on_it(store, data):
    with Bulk(store) as writer:
        waiting = writer.put(COLLIDING[0])
        address = store.put(data)
        store.flush()
        assert committed(store, address) == data
        assert committed(store, waiting) == COLLIDING[0]


def test_a_scan_works_with_a_zstandard_that_is_linked_to_the_systems_library(
    tmp_path, repo, monkeypatch, store
):
    """Such a build, like conda-forge's, cannot compress many objects in one call."""
    monkeypatch.setattr(zstandard, "backend_features", {"buffer_types"})
    compress = zstandard.ZstdCompressor().compress
    monkeypatch.setattr(zstandard, "ZstdCompressor", lambda **_: SimpleNamespace(compress=compress))
    write(repo, {f"{n}": "x" * n for n in range(250)})
    checkout(store, scan(store, repo).tree, tmp_path / "out")
    assert picture(tmp_path / "out") == picture(repo)


def test_a_bulk_waits_for_its_thread_when_it_is_a_few_batches_ahead(store, monkeypatch):
    class Stalled(Future):
        """Work that is done only when somebody waits for it."""

        def result(self, timeout=None):
            store.stage(pending.pop(0))

    def submit(stage, batch):
        pending.append(batch)
        return Stalled()

    pending = []
    thread = SimpleNamespace(submit=submit, shutdown=lambda: None)
    monkeypatch.setattr(bulk, "ThreadPoolExecutor", lambda *_: thread)
    with Bulk(store) as writer:
        for n in range(30):
            writer.put(bytes([n]) * bulk.BATCH_BYTES)
            assert len(pending) == min(n + 1, bulk.WAITING_BATCHES)
    assert not pending


def test_long_work_pauses_for_the_writes_of_others_and_not_for_its_own(store, monkeypatch):
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: now, sleep=pauses.append)
    monkeypatch.setattr(bulk, "time", clock)
    now = 100
    with Bulk(store) as writer:

        def pauses_in_a_put():
            pauses.clear()
            writer.put(b"a")
            return len(pauses)

        store.written_at = now
        assert pauses_in_a_put() == 0
        now += 1
        store.flush()
        assert store.written_at == 100
        assert pauses_in_a_put() == 0
        store.written_at = now
        assert pauses_in_a_put() == 1
        assert pauses_in_a_put() == 0
    with store.write():
        assert store.written_at != now


def test_a_commit_that_fails_beside_a_scan_fails_the_scan(store, repo, monkeypatch):
    def flush():
        if threading.current_thread() is not threading.main_thread():
            raise StoreError("The disk is full.")

    write(repo, {f"{n}": f"{n}" for n in range(700)})
    with monkeypatch.context() as patched, pytest.raises(StoreError, match="disk is full"):
        patched.setattr(store, "flush", flush)
        scan(store, repo)
    assert len(names(store, scan(store, repo).tree)) == 700


@pytest.mark.parametrize("seed", range(4))
def test_a_sweep_during_a_scan_frees_nothing_that_the_scan_needs(store, tmp_path, repo, seed):
    dice = random.Random(seed)
    write(repo, {f"{n % 9}/{n}": f"{n}" for n in range(300)})
    for n in dice.sample(range(400), 200):  # Garbage, most of which the scan is about to find.
        store.put(b"%d" % n)
    store.flush()
    store.uses.forget()
    moments = {b"%d/%d" % (n % 9, n) for n in dice.sample(range(300), 3)}
    freed = []

    def sweep_now_and_then(path):
        if path in moments:
            freed.append(sweep(store))
        return False

    checkout(store, scan(store, repo, also_ignore=sweep_now_and_then).tree, tmp_path / "out")
    assert freed[0] >= 30
    assert picture(tmp_path / "out") == picture(repo)


def test_a_newer_format_is_refused_untouched(tmp_path):
    store = Store(tmp_path)
    with store.write() as txn:
        txn.put(b"format", b"99")
    store.close()
    before = (tmp_path / "data.mdb").read_bytes()
    with pytest.raises(StoreError, match="format 99"):
        Store(tmp_path)
    assert (tmp_path / "data.mdb").read_bytes() == before
    assert (tmp_path / "data.mdb").stat().st_mode & 0o077 == 0


def test_forked_contexts_share_their_past_and_not_their_futures(store):
    past = contexts.extend(store, "", ChatMessage("user", "past"))
    one, other = (
        contexts.extend(store, past, ChatMessage("user", text)) for text in ("one", "other")
    )
    assert [m.text for m in contexts.window(store, one)] == ["past", "one"]
    assert [m.text for m in contexts.since(store, other, past)] == ["other"]


def test_a_nested_repository_is_captured_and_no_git_folder_is_read_or_touched(store, repo):
    write(repo, {"a": "1", "inner/b": "2"})
    commit(repo / "inner")
    git(repo, "init", "-q")
    before = picture(repo / ".git"), picture(repo / "inner/.git")
    assert names(store, scan(store, repo, ask_git=True).tree) == ["a", "inner/b"]
    assert (picture(repo / ".git"), picture(repo / "inner/.git")) == before


def test_a_kill_in_the_middle_of_a_scan_harms_neither_the_folder_nor_the_store(tmp_path, repo):
    write(repo, {f"{n}": f"{n}" for n in range(1200)})
    commit(repo)
    before = picture(repo), picture(repo / ".git")
    dying = (
        "import os, sys, pathlib; from folkmoot.storage.db import store\n"
        "from folkmoot.storage.files import scan\n"
        "opened, seen = store.Store(pathlib.Path(sys.argv[1])), []\n"
        "def late(path): seen.append(path); len(seen) > 900 and os.kill(os.getpid(), 9)\n"
        "scan.scan(opened, pathlib.Path(sys.argv[2]), ask_git=False, also_ignore=late)"
    )
    assert subprocess.run([sys.executable, "-c", dying, tmp_path / "s", repo]).returncode == -9
    store = Store(tmp_path / "s")
    checkout(store, scan(store, repo).tree, tmp_path / "out")
    assert (picture(tmp_path / "out"), picture(repo / ".git")) == before
    store.close()


def test_ignore_rules_nest_but_what_git_tracks_or_the_parent_holds_stays(store, repo):
    write(repo, {"tracked.log": "", "build/tracked": ""})
    commit(repo)
    rules = {
        ".gitignore": b"\xef\xbb\xbf*.log\r\nbuild/\r\n",
        "sub/.gitignore": "!keep.log\n/own\n",
    }
    write(repo, rules | dict.fromkeys(["x.log", "build/x", "sub/keep.log", "sub/own", "own"], ""))
    first = scan(store, repo, ask_git=True).tree
    kept = [".gitignore", "build/tracked", "own", "sub/.gitignore", "sub/keep.log", "tracked.log"]
    assert names(store, first) == kept
    write(repo, {".gitignore": "*\n"})
    assert names(store, scan(store, repo, first).tree) == kept


def test_what_a_tree_cannot_hold_is_skipped_named_and_never_a_deletion(store, repo):
    write(repo, {"huge": "small at first", "home/secret": ""})
    first = scan(store, repo, home=repo / "home").tree
    os.truncate(repo / "huge", 5 << 30)
    os.mkfifo(repo / "pipe")
    found = scan(store, repo, first, home=repo / "home")
    assert sorted(skip.path for skip in found.skipped) == ["home", "huge", "pipe"]
    assert found.tree == first


def test_a_file_rewritten_within_one_clock_tick_is_seen(store, repo):
    seen = UNSEEN
    for number in range(100):
        write(repo, {"f": f"{number:03}"})
        os.utime(repo / "f", (1, 1))
        found = scan(store, repo, seen=seen)
        assert trees.read(store, found.tree, b"f") == b"%03d" % number
        seen = found.seen


@pytest.mark.parametrize("seed", range(12))
def test_what_a_workspace_remembers_never_changes_what_it_saves_or_holds(
    store, tmp_path, seed, monkeypatch
):
    monkeypatch.setattr(statcache, "TICK_NS", 0)
    dice, workspaces, history = random.Random(seed), Workspaces(store, tmp_path / "pool"), [""]

    for _ in range(30):
        tree = dice.choice(history[-1:] * 5 + history)
        with workspaces.lease(tree, dice.choice(["a", "a", "a", ""])) as workspace:
            assert scan(store, workspace.path, tree).tree == tree
            tick(tmp_path)
            name = "/".join(dice.choices(["a", "b", "x.log"], k=dice.randint(1, 3)))
            path, move = workspace.path / name, dice.choice("wwwrid.")
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                if move == "w":
                    path.write_text(dice.choice("12"))
                    if quick := workspace.save_file(name.encode()):
                        assert quick == scan(store, workspace.path, tree).tree
                elif move == "r":
                    remove(bytes(path))
                elif move == "i":
                    path.with_name(".gitignore").write_text(dice.choice(["*.log", "b/", "!b", ""]))
                elif move == "d":
                    path.mkdir()
            afresh, saved = scan(store, workspace.path, workspace.tree), workspace.save()
            assert (saved.tree, saved.files) == (afresh.tree, afresh.files)
            assert sorted(saved.ignored) == sorted(afresh.ignored)
            history.append(saved.tree)
        workspaces.release("a")


def test_repointing_leaves_an_unchanged_file_alone(store, tmp_path):
    workspaces = Workspaces(store, tmp_path / "pool")
    seen = []
    for text in ("one", "two"):
        with workspaces.lease(tree_of(store, {"same": "x", "other": text})) as workspace:
            status = (workspace.path / "same").stat()
            seen.append((status.st_ino, status.st_mtime_ns))
            assert picture(workspace.path) == {
                "same": ("file", b"x"),
                "other": ("file", text.encode()),
            }
            (workspace.path / "litter").touch()
    assert seen[0] == seen[1]


def test_a_missing_object_stops_a_checkout_before_any_write(store, tmp_path):
    tree = trees.update(store, tree_of(store, {"a": "1"}), {b"z": trees.Entry("file", "0" * 32, 1)})
    for broken in (tree, "1" * 32):
        with pytest.raises(Error, match="missing"):
            checkout(store, broken, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_scan_refuses_too_many_files_before_it_has_read_them(store, repo, monkeypatch):
    monkeypatch.setattr("folkmoot.storage.files.lookahead.MAX_FILES", 50)
    write(repo, {f"{name}/{n}": f"{name}{n}" for name in "ab" for n in range(40)})
    with pytest.raises(Error, match="more than 50 files"):
        scan(store, repo)
    assert not list(store.uses.since(0))
    write(repo, {"b/.gitignore": "*"})
    assert scan(store, repo).files == 40


def test_a_compacted_store_holds_no_byte_of_what_was_deleted(store):
    rng = random.Random(0)
    kept = {}
    for round in range(30):
        with store.write() as txn:
            for n in range(20):
                txn.put(b"gone:%d:%d" % (n, round), b"deleted!" * rng.randrange(1, 100))
                kept[b"kept:%d:%d" % (n, round)] = rng.randbytes(rng.randrange(5000))
                txn.put(b"kept:%d:%d" % (n, round), kept[b"kept:%d:%d" % (n, round)])
        with store.write() as txn:
            for n in range(20):
                txn.delete(b"gone:%d:%d" % (n, round))
    store.compact()
    assert b"deleted!" not in (store.path / "data.mdb").read_bytes()
    with store.read() as txn:
        assert {key: data for key, data in txn.cursor() if key.startswith(b"kept:")} == kept
