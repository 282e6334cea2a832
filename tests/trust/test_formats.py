"""The stores that earlier versions wrote. The model's replies are scripted."""

import lzma
from contextlib import closing
from pathlib import Path

import pytest
from folkmoot.storage import database
from folkmoot.storage.database import DATA, FORMAT, Database
from support.command import branches


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_store_of_each_format_opens_whole_and_its_meeting_can_be_decided(fm, number):
    packed = (Path(__file__).with_name("formats") / f"{number}.mdb.xz").read_bytes()
    (fm.home / "store").mkdir(parents=True)
    (fm.home / "store" / DATA).write_bytes(lzma.decompress(packed))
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
