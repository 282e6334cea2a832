"""A run with a large tree, and one with a large diff."""

import random

from folkmoot.actors.runs.records import RUNS
from folkmoot.storage.content.snapshots import SNAPSHOTS, snapshot_id
from folkmoot.storage.db.store import Store
from msgspec.structs import replace

from .script import RIGHT, SUBMIT, forking, opening, put

KINDS = ("technical", "technical", "review", "cognitive", "risk")


def with_trees(service, *sizes):
    """Real runs, to which made-up branches are added until their trees have these sizes."""
    runs = [service.begin(forking()) for _ in sizes]
    for run in runs:
        service.settled(run)
    service.stop()
    store = Store(service.fm.home / "store")
    with store.write() as txn:
        for id, size in zip(runs, sizes, strict=True):
            _grow(txn, RUNS.get(txn, id), size - 6)
    store.close()
    service.start(service.url.rpartition(":")[2])
    return runs


def _grow(txn, run, count):
    dice, leaves = random.Random(count), ["b1", "b2"]
    while count:
        parent = run.branches[leaves.pop(dice.randrange(len(leaves)))]
        parent.stoppage.suspension = "fork"
        origin = SNAPSHOTS.get(txn, parent.snapshot)
        for number in range(1, min(dice.choice((2, 3, 3, 9)), count) + 1):
            name, kind = f"{parent.id}.{number}", dice.choice(KINDS)
            made = replace(
                origin,
                id=snapshot_id(run.id, name),
                parent=origin.id,
                branch=name,
                author=run.address("coder", name),
                time=origin.time + number,
                tags=(kind,),
            )
            SNAPSHOTS.put(txn, made.id, made)
            run.branches[name] = replace(
                parent,
                id=name,
                parent=parent.id,
                snapshot=made.id,
                stoppage=replace(parent.stoppage, suspension=kind),
                direction=f"Try idea{count}x.",
            )
            leaves.append(name)
            count -= 1
    RUNS.put(txn, run.id, run)


def with_diff(service, lines):
    """Its branch changes every line of `table.py`."""

    def table(factor):
        return "".join(
            f'ROW_{n} = {{"n": {n}, "times": {n * factor}}}\n' for n in range(1, lines + 1)
        )

    (service.fm.repo / "table.py").write_text(table(2))
    run = service.begin(
        opening().say("main", put("calc.py", RIGHT), put("table.py", table(3)), SUBMIT)
    )
    (service.fm.repo / "table.py").unlink()
    return service.settled(run)["meeting"]
