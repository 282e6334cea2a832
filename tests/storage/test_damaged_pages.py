"""The check of the database's pages: it finds damage, and finds none in a sound store."""

import os
import random
import struct
import subprocess
import sys
import threading
from contextlib import closing

import lmdb
import pytest
from folkmoot.storage.db.store import Store
from folkmoot.storage.errors import DamagedStore
from folkmoot.storage.upkeep import page_format, pages
from folkmoot.storage.upkeep.page_format import LEAF
from folkmoot.storage.upkeep.salvage import salvage
from support.damaging import HARMS, KINDS, Specimen, contents


@pytest.fixture(scope="module")
def specimen(tmp_path_factory):
    return Specimen(tmp_path_factory.mktemp("specimen") / "store")


def churn(store, dice, most=40):
    """One commit of puts and deletions. A value may shrink within it, and keep its pages."""
    with store.write() as txn:
        for _ in range(dice.randrange(most)):
            key = b"k%d" % dice.randrange(1500) * dice.choice((1, 40))
            for _ in range(dice.choice((1, 1, 2))):
                txn.put(key, bytes(dice.choice((0, 9, 300, 1900, 5000, 20_000))))
            if dice.random() < 0.4:
                txn.delete(key)


def test_damage_names_its_page_or_leaves_a_store_that_lmdb_reads_whole(specimen, tmp_path):
    for seed in range(6 * len(HARMS) * len(KINDS)):
        damaged = specimen.damaged(seed)
        (tmp_path / "data.mdb").write_bytes(damaged.data)
        if found := pages.damage_at_rest(tmp_path):
            named = {number for page in found for number in (page.number, page.parent)}
            assert named & damaged.hit, (seed, found)
            assert all(page.offset == page.number * specimen.size for page in found)
            continue
        # Only the bytes of keys and values can be wrong now, which are not this check's to judge.
        entries = contents(tmp_path)
        assert len(entries) == len(specimen.contents), seed
        assert all(value == looked_up for _, value, looked_up in entries), seed
        assert damaged.kind in ("leaf", "overflow") or entries == specimen.contents, seed


@pytest.mark.parametrize("seed", range(3))
def test_a_sound_store_has_no_damaged_page_beside_a_writer(store, seed):
    dice = random.Random(seed)
    churn(store, dice, most=1000)
    writer = threading.Thread(target=lambda: [churn(store, dice) for _ in range(60)])
    writer.start()
    while writer.is_alive():
        assert pages.damage_at_rest(store.path) == []
        assert pages.walk(store).damage == []
    for clear in (False, True):
        with store.write() as txn:
            while clear and (cursor := txn.cursor()).first():
                cursor.delete()
        assert pages.walk(store).damage == []
    store.compact()
    assert pages.walk(store).damage == []


def test_pages_that_commits_reuse_during_a_check_are_not_taken_for_damage(store, monkeypatch):
    dice = random.Random(0)
    churn(store, dice, most=1000)
    run = pages.PageWalk.run
    seen = []

    def run_late(walk):
        for _ in range(20):
            churn(store, dice)
        run(walk)
        seen.append(bool(walk.damage))

    monkeypatch.setattr(pages.PageWalk, "run", run_late)
    assert pages.damage_at_rest(store.path) == []
    assert pages.walk(store).damage == []
    assert seen == [True, False]  # Only a reader keeps the pages as they were.


def test_each_page_in_use_is_read_at_most_once(store, monkeypatch):
    churn(store, random.Random(0), most=2000)
    read = pages.PageWalk._read_page
    numbers = []
    monkeypatch.setattr(
        pages.PageWalk, "_read_page", lambda w, n, kind: numbers.append(n) or read(w, n, kind)
    )
    assert pages.walk(store).uses.count(LEAF) < len(numbers) == len(set(numbers))


def test_a_store_is_not_opened_at_an_older_commit(specimen, tmp_path):
    folder = tmp_path / "store"
    folder.mkdir()
    data = bytearray(specimen.data)
    data[144 + 7] ^= 1  # The first meta page's commit number.
    (folder / "data.mdb").write_bytes(data)
    with pytest.raises(DamagedStore, match="folkmoot check"):
        pages.require_sound_meta(folder)


def test_a_file_of_lmdb_1_is_not_taken_for_a_damaged_one(tmp_path):
    lmdb.open(str(tmp_path), lib_version=1).close()
    with closing(Store(tmp_path)) as store:
        assert pages.walk(store).damage == []


def test_a_new_store_and_a_copy_have_the_layout_that_is_checked_whatever_lmdb_prefers(tmp_path):
    program = """import pathlib
from folkmoot.storage.db.database import Database
pathlib.Path("copy").mkdir()
Database(pathlib.Path("new")).copy(pathlib.Path("copy"))"""
    env = os.environ | {"LMDB_DEFAULT_LIB_VERSION": "1"}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=env, check=True)
    for name in ("new", "copy"):
        assert not page_format.is_lmdb_1((tmp_path / name / "data.mdb").read_bytes())


def test_room_that_lmdb_reserved_for_free_pages_and_did_not_need_is_no_damage():
    assert page_format.free_pages(struct.pack("=3Q", 0, 7, 99)) == []
    with pytest.raises(page_format.Malformed):
        page_format.free_pages(struct.pack("=3Q", 1, 99, 7))


def test_salvage_keeps_every_record_outside_the_damage_or_says_what_it_lost(specimen, tmp_path):
    keys = {key for key, _, _ in specimen.contents}
    for seed in range(len(HARMS) * len(KINDS)):
        damaged = specimen.damaged(seed)
        (tmp_path / "data.mdb").write_bytes(damaged.data)
        if not pages.damage_at_rest(tmp_path):
            continue
        (copy := tmp_path / str(seed)).mkdir()
        try:
            losses = salvage(tmp_path, copy)
        except DamagedStore:
            assert damaged.harm == "cut" or damaged.hit == {0, 1}, seed
            continue
        assert pages.damage_at_rest(copy) == [], seed
        saved = contents(copy)
        assert losses or saved == specimen.contents, seed
        if damaged.harm in ("zeros", "noise") and damaged.kind != "branch":
            assert len(keys - {key for key, _, _ in saved}) < 100 < len(saved), seed
        if damaged.kind == "free list" and len(damaged.hit) == 1:
            assert not losses, seed


def test_salvage_takes_the_commit_before_when_the_last_ones_root_is_lost(store, tmp_path):
    churn(store, random.Random(0), most=1000)
    with store.read() as txn:
        before = list(txn.cursor())
    with store.write() as txn:
        txn.put(b"last", b"")
    with (store.path / "data.mdb").open("r+b") as file:
        walk = pages.PageWalk(file)
        file.seek(walk.newest_meta().records.root * walk.page_size)
        file.write(bytes(walk.page_size))
    assert "last commit" in salvage(store.path, tmp_path)[0]
    assert [(key, value) for key, value, _ in contents(tmp_path)] == before
