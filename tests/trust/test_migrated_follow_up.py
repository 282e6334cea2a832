"""Following up work that a store of format 1 accepted. The model's replies are scripted."""

from contextlib import closing
from pathlib import Path

from folkmoot.actors.kernel.records import STATES
from folkmoot.actors.runs.records import RUNS, Run
from folkmoot.actors.settings.run import RUN_SETTINGS
from folkmoot.storage.db.store import Store
from msgspec import msgpack
from msgspec.structs import replace
from support.command import branches
from support.files import write
from support.script import RIGHT, TESTS, Script, call, hand_in, put, spec
from test_formats import unpack

CLAMPED = "def double(n):\n    return max(n, 0) * 2\n"
NEGATIVE = "from calc import double\n\n\ndef test_negative():\n    assert double(-1) == 0\n"


def move_applied_run(home, repo):
    """Give the store's applied run `repo` as its folder, since its own is gone. Return its id."""
    with closing(Store(home / "store")) as store, store.write() as txn:
        (id,) = (id for id, run in RUNS.items(txn) if Path(run.settings.repo).name == "applied")
        run = msgpack.decode(STATES.get(txn, f"manager/{id}"), type=Run)
        run.settings = replace(run.settings, repo=str(repo))
        STATES.put(txn, f"manager/{id}", msgpack.encode(run))
        RUNS.put(txn, id, run)
        RUN_SETTINGS.put(txn, id, run.settings)
    return id


def test_a_follow_up_starts_from_the_applied_work_with_later_edits(fm, repo):
    unpack("1-full", fm.home)
    run = move_applied_run(fm.home, repo)
    write(repo, {"calc.py": f"# Mine.\n{RIGHT}", "tests/test_calc.py": TESTS})
    script = Script()
    for who in ("pm", "tester"):  # Each has given one reply in its context already.
        script.say(who)
    script.say("pm", call("read_file", path="calc.py"))
    script.say("pm", spec(criteria=["Below zero it gives 0."]))
    script.say("tester", put("tests/test_clamp.py", NEGATIVE), hand_in("test_negative"))
    model = script.code("v2", f"# Mine.\n{CLAMPED}").save(fm.folder / "replies.jsonl")

    v2 = branches(fm("run", "--continue", run, "Clamp at zero.", "--model", model))["v2"]
    assert v2["passes"] and v2["tests"] == {"passed": 3, "failed": 0}
    assert "# Mine." in fm.heard(fm("spec", run)["versions"][-1]["snapshot"])
    fm("meeting", "decide", run, "accept")
    assert fm("apply", run)["conflicts"] == []
    assert (repo / "calc.py").read_text() == f"# Mine.\n{CLAMPED}"
    assert (repo / "tests/test_clamp.py").read_text() == NEGATIVE
