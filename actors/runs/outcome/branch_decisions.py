"""Carrying out a meeting's decision on a branch: accept, resume, abandon or fork."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from ....storage.content import snapshots
from ....storage.content.snapshots import Snapshot
from ....storage.text import headline, path_text
from ...kernel.envelope import Refusal
from ...verdicts import layout
from ..branches import assignments, forks
from ..branches.records import Branch
from ..records import MAIN, Steps
from ..spec import carrying
from . import accept, scratch
from .decision_turn import DecisionTurn


def target_branch(
    turn: DecisionTurn,
    is_likely: Callable[[Branch], bool] = lambda _: True,
    *,
    may_have_moved_on: bool = False,
) -> Branch:
    """Return the branch that the decision names, or else the only likely one.

    The person must have the right to decide on its suspension, and as a rule the branch must
    still be as the meeting saw it.
    """
    run = turn.run
    target = turn.decision.target
    verb = turn.decision.verb
    if not run.version:
        raise Refusal("There is no active spec yet, and so no code.", turn.targets_hint)
    if not target:
        likely = [branch for branch in run.branches.values() if is_likely(branch)]
        if len(likely) != 1:
            raise Refusal(f"Say which branch to {verb}, with --target.", turn.targets_hint)
        target = likely[0].id
    if target not in run.branches:
        raise Refusal(f"There is no branch {target!r} to {verb}.", turn.targets_hint)

    branch = run.branches[target]
    has_moved_on = branch.live or run.meetings.snapshots.get(branch.id) != branch.snapshot
    if has_moved_on and not may_have_moved_on:
        raise Refusal(
            f"{branch.id} is at work, or has moved on from this meeting's materials.",
            f"Steer it or, once it has stopped: folkmoot meeting open {run.id}",
        )
    matter = branch.stoppage.suspension
    if matter is None or matter in ("fork", "unneeded", "failed"):
        matter = "technical"
    turn.require_right(matter, f"{branch.id}'s suspension is {matter}")
    return branch


def _accept(turn: DecisionTurn) -> Steps:
    best = "pass" if any(b.passes for b in turn.run.branches.values()) else "unverified"
    source = target_branch(turn, lambda branch: branch.verdict == best and not branch.abandoned)
    turn.require_active_spec()
    yield from accept.start_merge(turn.run, source, turn.decision, turn.envelope.id)


def _abandon(turn: DecisionTurn) -> Steps:
    branch = target_branch(turn, lambda branch: not branch.abandoned)
    if branch.abandoned:
        raise Refusal(f"{branch.id} was abandoned already.", "Resume revives it.")
    if branch.id == MAIN or branch.state == "merged":
        turn.require_work_can_be_given_up("abandon")
    branch.abandoned = True
    yield from turn.answer(f"{branch.id} is abandoned.", target=branch.id)


def _resume(turn: DecisionTurn) -> Steps:
    branch = target_branch(
        turn, lambda b: b.stoppage.suspension != "fork" and not (b.stale or b.submission)
    )
    turn.require_active_spec()
    if branch.submission:
        raise Refusal(f"{branch.id} was submitted, and has no coder.", "Fork a repair from it.")
    turn.require_held_step_if_allowing(
        branch.id, None if branch.stale else branch.stoppage.suspension
    )
    notes = _write_edits(turn, copied=branch, into=branch)
    hint = turn.hint + notes.for_coder
    branch.requested = True
    assignments.resume(turn.run, branch, "resume", hint, allow=turn.decision.allow)
    outcome = f"{branch.id} is back at work.{notes.for_meeting}"
    yield from turn.answer(outcome, target=branch.id, next_state="executing")


def _fork(turn: DecisionTurn) -> Steps:
    run = turn.run
    direction = turn.require_prompt("A fork needs a strategy")
    origin = _fork_origin(turn)
    turn.require_active_spec()
    branch = forks.add_branch(run, forks.free_name(run, "f"), origin, direction)
    branch.requested = True
    notes = _write_edits(turn, copied=run.branches[origin.id], into=branch)
    assignments.queue_coding(run, branch, "resume", prompt=direction + notes.for_coder)
    outcome = f"{branch.id} forks from {origin.id}.{notes.for_meeting}"
    yield from turn.answer(outcome, target=branch.id, next_state="executing")


def _fork_origin(turn: DecisionTurn) -> Branch:
    """Return the branch to fork from, as it was at the snapshot that the envelope refers to."""
    run = turn.run
    snapshot = _load_snapshot(turn, turn.envelope.ref) if turn.envelope.ref else None
    if snapshot is None or not run.version:
        branch = target_branch(turn, may_have_moved_on=True)
        if branch.live:  # Its files have moved on from its node, which is what is forked.
            return _as_it_was(turn, branch, _load_snapshot(turn, branch.snapshot))
        return branch
    is_start_of_code = snapshot.id == run.meta.root and not run.verification
    holds_code = snapshot.branch in run.branches or is_start_of_code
    if snapshot.run != run.id or not holds_code:
        raise Refusal(f"Snapshot {snapshot.id} is not of this run's code.", turn.targets_hint)
    turn.require_right("technical", "A fork from a snapshot is technical")
    return _as_it_was(turn, run.branches[snapshot.branch or MAIN], snapshot)


def _load_snapshot(turn: DecisionTurn, id: str) -> Snapshot:
    with turn.store.read() as txn:
        return snapshots.get(txn, id)


def _as_it_was(turn: DecisionTurn, branch: Branch, snapshot: Snapshot) -> Branch:
    """Return `branch` at that snapshot, whose work is carried over if the folder has changed."""
    run = turn.run
    start = run.test_inputs.start
    built_on = snapshot.tree if snapshot.id == run.meta.root else run.start_of(snapshot.version)
    tree = carrying.carry(turn.store, built_on, start, snapshot.tree).tree
    last_result = branch.coder.last_result if branch.tree == snapshot.tree else None
    return replace(
        branch,
        snapshot=snapshot.id,
        tree=tree,
        context=snapshot.context,
        version=snapshot.version,
        coder=replace(branch.coder, last_result=last_result),
    )


@dataclass(frozen=True)
class _EditNotes:
    """What is added to the coder's prompt and to the decision's outcome, if there were edits."""

    for_coder: str = ""
    for_meeting: str = ""


def _write_edits(turn: DecisionTurn, *, copied: Branch, into: Branch) -> _EditNotes:
    """Write the edits in the scratch copy of `copied` into a branch, if the decision says so.

    This is the one way for a person to write into a workspace.
    """
    if not turn.decision.edits:
        return _EditNotes()
    turn.require_right("edits", "That writes into a coder's workspace")
    if copied.live or turn.run.meetings.snapshots.get(copied.id) != into.snapshot:
        raise Refusal(f"The scratch copy is of {copied.id} as this meeting froze it.")
    changes = scratch.edits_for_coder(turn.store, turn.decision.meeting, turn.run, copied.id)
    if not changes:
        raise Refusal(f"The scratch copy of {copied.id} has no edits outside the blind tests.")
    into.tree = layout.overlay(turn.store, into.tree, changes)
    into.tested = None
    paths = headline(", ".join(path_text(change.path) for change in changes), 2000)
    return _EditNotes(
        for_coder=f"\nA person has edited these files in your workspace: {paths}",
        for_meeting=f" {turn.decision.by} edited {paths}.",
    )


RULES = {"accept": _accept, "resume": _resume, "abandon": _abandon, "fork": _fork}
