"""`apply PROJECT`: delivering a main line's changes, all of them or chosen ones."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.delivering import delivery, exporting
from ...storage.delivering.reconciling import MARKER, lines_of
from ...storage.errors import Conflict, Error, StoreError
from ...storage.files import git
from ...storage.files.partial import NotCheckedOut
from ...storage.test_repository import surroundings
from ..board.main_line import commit_messages, syncing
from ..board.main_line.choosing import Choice, Chooser, Step
from ..board.main_line.records import AcceptedChange, Handout, hand_out, open_changes
from ..board.main_line.testing import Trial
from ..board.records import MainLine, Project
from ..runs.records import RUNS
from ..settings.run import RunSettings
from ..verdicts.runners.runner import Runner
from . import apply
from .apply import APPLIED, Applied, Target
from .requests import Deliver, Delivered, DeliveredChange
from .retesting import test_command

IN_GIT = ("git-branch", "commits")


class _WouldFail(Exception):
    def __init__(self, tests: list[str]) -> None:
        self.tests = tests


@dataclass
class ProjectDelivery:
    """One request. `make_runner` gives what tests the result."""

    store: Store
    home: Path
    project: Project
    request: Deliver
    make_runner: Callable[[], Runner]
    _why_untested: str = ""

    def carry_out(self) -> Delivered:
        if self.request.form == "undo":
            if not self._history:
                raise Error(f"Nothing of project {self.project.id} is applied.")
            undone = apply.undo(self.store, self._target, self.request, self._history)
            undone.undone = self._history[-1].changes
            return undone
        if not (self.project.line and (self._line.tasks or self._line.closed)):
            id = self.project.id
            raise Conflict(
                f"Project {id} has no accepted work.", f"Try: folkmoot task list --project {id}"
            )
        try:
            return self._in_its_form()
        except _WouldFail as failure:
            return Delivered(run=self.project.id, folder=self.project.path, failing=failure.tests)

    def _in_its_form(self) -> Delivered:
        match self.request.form:
            case "git-branch":
                return self._to_branch()
            case "commits":
                return self._to_commits()
            case "patch":
                return self._to_patch()
            case _:
                return self._to_folder()

    # What there is to deliver.

    @cached_property
    def _target(self) -> Target:
        return Target(id=self.project.id, key=self.project.applied_as, folder=self.project.path)

    @property
    def _folder(self) -> Path:
        return Path(self.project.path)

    @cached_property
    def _history(self) -> list[Applied]:
        with self.store.read() as txn:
            return APPLIED.get(txn, self.project.applied_as) or []

    @cached_property
    def _line(self) -> MainLine:
        return syncing.sync(self.store, self.home, self.project)

    @cached_property
    def _candidates(self) -> list[AcceptedChange]:
        """The changes that the folder lacks or, for a commit, that HEAD does."""
        changes = open_changes(self.store, self._line)
        if self.request.form not in IN_GIT:
            return [change for change in changes if change.state in ("waiting", "conflict")]
        withdrawn = syncing.withdrawn_among(changes)
        return [change for change in changes if change.number not in withdrawn]

    @cached_property
    def _start(self) -> str:
        """The files that the changes are delivered onto."""
        line = self._line
        if self.request.form not in IN_GIT:
            return line.origin
        if not line.head:
            raise Error(
                f"{self._folder} has no git commit.", "Apply it to the folder, or take a patch."
            )
        known = [file for change in self._candidates for file in change.files(self.store)]
        return exporting.committed_tree(self.store, self._folder, line.head, line.origin, known)

    @cached_property
    def _asked(self) -> list[int]:
        """The numbers of the changes that the request names. With no name, it means all."""
        names = {name.strip().lower() for name in self.request.tasks}
        known = {name for change in self._candidates for name in (change.task, change.name)}
        if unknown := names - known:
            waiting = ", ".join(change.name for change in self._candidates[:20]) or "none"
            raise Conflict(
                f"{min(unknown)[:100]!r} has no change to deliver.", f"These have: {waiting}."
            )
        return [c.number for c in self._candidates if not names or names & {c.task, c.name}]

    def _choose(self, numbers: Collection[int]) -> Choice:
        """Add what the changes need, and test them. Refuse them if they fail."""
        try:
            choice = Chooser(self.store, self._start, self._candidates, self._trial).with_needs(
                numbers
            )
        except StoreError:
            raise
        except Error as error:
            self._why_untested = error.message
            choice = Chooser(self.store, self._start, self._candidates, None).with_needs(numbers)
        if choice.failing:
            raise _WouldFail(choice.failing)
        return choice

    @cached_property
    def _trial(self) -> Trial | None:
        if self.request.dry_run or self.request.untested:
            return None
        return Trial(self.make_runner(), self._start)

    def _choose_without_conflict(self, numbers: Collection[int]) -> Choice:
        choice = self._choose(numbers)
        for step in choice.steps:
            if not step.conflicts:
                continue
            paths = ", ".join(apply.as_text(step.conflicts[:20]))
            if step.change.state in ("conflict", "marked"):
                raise Conflict(
                    f"{step.change.name} conflicts with your files in {paths}.",
                    f"For the ways on: folkmoot project show {self.project.id}",
                )
            raise Conflict(
                f"{step.change.name} builds on changes to {paths} that are not committed.",
                "Commit them first, or apply it to the folder.",
            )
        return choice

    # The forms.

    def _to_folder(self) -> Delivered:
        choice = self._choose(self._asked)
        tree = self._end_of(choice)
        changes = list(trees.diff(self.store, self._start, tree))
        NotCheckedOut(self._folder).refuse([*apply.files_in(changes), *choice.conflicts])
        plan = delivery.plan(self.store, self._folder, changes)
        unmarkable = {
            *plan.conflicts,
            *(p for p in choice.conflicts if not self._is_marked(tree, p)),
        }
        result = self._report(choice, apply.report(self._target, plan.steps))
        result.conflicts = apply.as_text(sorted({*choice.conflicts, *unmarkable}))
        result.unmarkable = apply.as_text(sorted(unmarkable))
        if (
            self.request.dry_run
            or unmarkable
            or (choice.conflicts and self.request.form == "files")
        ):
            return result
        if plan.steps:
            self._hand_out(choice.steps, Handout(only_to_folder=True))
            numbers = [step.change.number for step in choice.steps]
            applied = Applied(tree, plan.steps, self._start, changes=numbers)
            apply.write(self.store, self._target, plan.steps, [*self._history, applied])
        result.written = True
        return result

    def _is_marked(self, tree: str, path: bytes) -> bool:
        return MARKER in lines_of(self.store, trees.lookup(self.store, tree, path))

    def _to_patch(self) -> Delivered:
        choice = self._choose_without_conflict(self._asked)
        work = exporting.Work(self._folder, self._line.head, self._start, self._end_of(choice))
        result = self._report(choice, apply.patch(self.store, self._target, work))
        self._hand_out(choice.steps, Handout())
        return result

    def _to_branch(self) -> Delivered:
        name = self.request.branch
        work = exporting.Work(self._folder, self._line.head, self._start, self._start)
        exporting.require_free_name(self._folder, name)
        choice = self._choose_without_conflict(self._asked)
        result = self._report(choice, self._files_of(choice))
        tip = work.head
        for step, delivered in zip(choice.steps, result.changes, strict=True):
            commit = self._commit(step, tip)
            delivered.commit = "" if commit == tip else commit
            tip = commit
        if tip != work.head:
            exporting.create_branch(self.store, work, name, tip)
            self._hand_out(choice.steps, Handout(branch=name))
            result.commit = tip
        result.written = not self.request.dry_run
        return result

    def _to_commits(self) -> Delivered:
        """Commit each change on HEAD with only what it needs, for a pull request of its own."""
        result = Delivered(run=self.project.id, folder=self.project.path, tested=True)
        result.written = not self.request.dry_run
        choices: dict[int, Choice] = {}
        wanted = list(self._asked)
        while wanted:
            number = wanted.pop()
            if number not in choices:
                choices[number] = self._choose_without_conflict([number])
                wanted += [step.change.number for step in choices[number].steps]
        commits: dict[tuple[int, ...], str] = {(): self._line.head}  # By the changes in each.
        for number in sorted(choices):
            choice = choices[number]
            made: tuple[int, ...] = ()
            for step in choice.steps:
                parent = commits[made]
                made = (*made, step.change.number)
                commits[made] = commits.get(made) or self._commit(step, parent)
            alone = self._report(choice, self._files_of(choice))
            own = alone.changes[-1]
            own.parent = commits[made[:-1]]
            own.commit = "" if commits[made] == own.parent else commits[made]
            own.needs = [each.name for each in alone.changes[:-1]]
            own.branch = f"folkmoot/{self.project.id}-{own.name}-{number}"
            own.body = commit_messages.body_of(self.store, choice.steps[-1].change)
            own.tested = alone.tested
            result.changes.append(own)
            result.tested &= alone.tested
            result.flagged = sorted({*result.flagged, *alone.flagged})
            result.untested = sorted({*result.untested, *alone.untested})
            result.unchecked = alone.unchecked or result.unchecked
            if own.commit:
                self._hand_out(choice.steps[-1:], Handout(branch=own.branch))
        result.head = self._line.head
        return result

    def _commit(self, step: Step, parent: str) -> str:
        work = exporting.Work(self._folder, parent, step.before, step.after)
        message = commit_messages.commit_message(self.store, step.change)
        is_dry = self.request.dry_run and self.request.form != "commits"  # No ref names those.
        return exporting.commit_on_head(self.store, work, message, dry_run=is_dry)

    def _hand_out(self, steps: Sequence[Step], handout: Handout) -> None:
        if self.request.dry_run:
            return
        with self.store.write() as txn:
            for step in steps:
                hand_out(txn, step.change.id, handout)

    # The report.

    def _end_of(self, choice: Choice) -> str:
        return choice.steps[-1].after if choice.steps else self._start

    def _files_of(self, choice: Choice) -> Delivered:
        changes = list(trees.diff(self.store, self._start, self._end_of(choice)))
        return apply.report(self._target, changes)

    def _report(self, choice: Choice, result: Delivered) -> Delivered:
        """Add the changes to `result`, and whether it was tested as it is delivered."""
        handouts = syncing.handouts_of(self.store, [step.change for step in choice.steps])
        for step in choice.steps:
            change = step.change
            earlier = handouts.get(change.number, Handout()).branch
            delivered = DeliveredChange(
                name=change.name,
                task=change.task,
                title=commit_messages.subject_of(change),
                run=change.run,
                needed=change.number not in self._asked,
                earlier_branch=earlier if earlier and git.tips(self._folder, earlier) else "",
            )
            result.changes.append(delivered)
        if not choice.steps or choice.conflicts:
            return result
        if choice.tested:
            result.tested = True
            return result
        settings = self._settings_of(choice.steps[-1].change)
        differing = trees.diff(self.store, choice.steps[-1].change.after, self._end_of(choice))
        result.untested = apply.as_text([*apply.files_in(differing), *self._outside(settings)])
        result.tested = not result.untested
        if result.untested:
            result.unchecked = self._why_untested
            if settings:
                result.test_command = test_command(settings, self.request.branch)
        return result

    def _settings_of(self, change: AcceptedChange) -> RunSettings | None:
        with self.store.read() as txn:
            run = RUNS.get(txn, change.run or self._line.run)
        return replace(run.settings, repo=self.project.path) if run else None

    def _outside(self, settings: RunSettings | None) -> list[bytes]:
        """Return what has changed in the rest of the repository since the tests saw it."""
        if not (settings and settings.surroundings):
            return []
        return surroundings.changed_since(
            self.store, self.home, self._folder, settings.surroundings
        )
