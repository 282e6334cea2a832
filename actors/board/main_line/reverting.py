"""Taking merged work out of a main line again. No model is called."""

from collections.abc import Collection
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ....storage.db.store import Store
from ....storage.errors import Conflict
from ....storage.text import headline, path_text
from ...verdicts.runners.cases import file_of
from ..records import MainLine
from . import moving, syncing
from .choosing import dependencies_of
from .records import AcceptedChange, all_changes, open_changes
from .testing import Trial


class RevertPlan(msgspec.Struct, frozen=True, kw_only=True):
    """What reverting some tasks would do."""

    line: MainLine  # As it would be.
    tasks: list[str]  # All that would be taken out, newest first.
    builds_on: dict[str, str]  # Those of them that were not named, each with the reason.
    edited: list[str]  # Files in which later edits to the work's own lines would go too.
    failing: list[str]  # The tests that would then fail, and that are no task's.
    unchecked: str = ""  # Why the tests could not be run.
    to_deliver: bool  # The folder has some of the work, so a revert waits to be delivered.


def standing(changes: list[AcceptedChange]) -> list[AcceptedChange]:
    """Return the changes that are tasks' work, and have not been taken out."""
    reverted = {change.reverts for change in changes}
    return [
        change
        for change in changes
        if not change.reverts and change.number not in reverted and change.state != "withdrawn"
    ]


@dataclass
class Reverter:
    """Plans a revert on `line`. With no `trial`, nothing is tested."""

    store: Store
    line: MainLine
    trial: Trial | None

    def plan(self, tasks: Collection[str]) -> RevertPlan:
        changes = standing(all_changes(self.store, self.line))
        targets = [change for change in changes if change.task in tasks]
        if not targets:
            raise Conflict(f"No work of {', '.join(sorted(tasks)[:10])} is on the main line.")
        later = [c for c in changes if c.number > targets[0].number and c not in targets]
        reasons: dict[int, str] = {}
        while True:
            going = list(targets)
            for change in later:
                if reason := reasons.get(change.number) or self._builds_on(change, going):
                    reasons[change.number] = reason
                    going.append(change)
            plan = self._without(going, reasons)
            failing_files = {file_of(test).encode() for test in plan.failing}
            broken = [c for c in later if c not in going and failing_files & c.paths(self.store)]
            if not broken:
                return plan
            reasons[broken[-1].number] = "its tests fail without it"

    def _builds_on(self, change: AcceptedChange, going: list[AcceptedChange]) -> str:
        """Return why `change` cannot stay without the changes that are `going`, if it cannot."""
        earlier = [other for other in going if other.number < change.number]
        dependencies = dependencies_of(self.store, change.task)
        paths = change.paths(self.store)
        for other in reversed(earlier):
            if other.task in dependencies:
                return f"it depends on {other.task}"
            if paths.isdisjoint(other.paths(self.store)):
                continue
            without = moving.out_of(self.store, other, change.before).tree
            if conflicts := moving.onto(self.store, change, without).conflicts:
                return f"it changes what {other.task} wrote in {path_text(conflicts[0])}"
        return ""

    def _without(self, going: list[AcceptedChange], reasons: dict[int, str]) -> RevertPlan:
        newest_first = sorted(going, key=lambda change: -change.number)
        tree = self.line.tree
        edited: set[bytes] = set()
        reverts: list[AcceptedChange] = []
        for number, change in enumerate(newest_first, self.line.epoch + 1):
            if change.state == "conflict":  # The main line is without it already.
                reverts.append(self._revert(change, number, change.after, change.before))
                continue
            moved = moving.out_of(self.store, change, tree)
            reverts.append(self._revert(change, number, tree, moved.tree))
            edited.update(moved.conflicts)
            tree = moved.tree
        line = replace(self.line, epoch=reverts[-1].number)
        line = syncing.derive(self.store, line, [*open_changes(self.store, line), *reverts])
        return RevertPlan(
            line=line,
            tasks=list(dict.fromkeys(change.task for change in newest_first if change.task)),
            builds_on={c.name: reasons[c.number] for c in going if c.number in reasons},
            edited=sorted(map(path_text, edited)),
            failing=self.trial.failures(line.tree) if self.trial else [],
            to_deliver=any(
                change.number > self.line.epoch and change.state == "waiting"
                for change in open_changes(self.store, line)
                if change.before != change.after
            ),
        )

    def _revert(
        self, change: AcceptedChange, number: int, before: str, after: str
    ) -> AcceptedChange:
        body = f"This takes out the work of the task {change.name}."
        if change.commit:
            body += f"\nIt came with commit {change.commit[:10]}."
        return AcceptedChange(
            number=number,
            task=change.task,
            title=f'Revert "{headline(change.title, 63)}"',
            before=before,
            after=after,
            message=self.store.put(body.encode()),
            tests=change.tests,
            reverts=change.number,
        )
