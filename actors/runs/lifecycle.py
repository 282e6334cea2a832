"""Beginning a run, following it up, resuming it under new settings, and aborting it."""

from ...storage.content.snapshots import SNAPSHOTS, Snapshot, snapshot_id
from ...storage.db.store import Store
from ..agents.messages import Understood, notify_people
from ..kernel import documents
from ..kernel.envelope import Envelope, Refusal
from ..kernel.instructions import Put, answer
from ..meetings.strategy import Strategy
from ..verdicts.effects import VerdictInputRefs
from . import controls
from .branches.records import Branch
from .decision_log import add_to_decision_log
from .messages import Abort, Begin, FollowUp, ResumeWithSettings
from .outcome import call_meeting
from .records import ENDED, MAIN, Run, Steps
from .spec import folder, specifiers, versions
from .verifying import course


def on_begin(store: Store, run: Run, begin: Begin, envelope: Envelope) -> Steps:
    if run.id:
        raise Refusal(f"Run {run.id} has begun already.")
    run.id = envelope.run
    run.meta.by = envelope.sender
    run.meta.created = envelope.time
    run.meta.title = begin.title
    run.meta.requested_kind = begin.kind
    run.meta.head = begin.head
    run.meta.issue = begin.issue
    run.settings = begin.settings
    run.adjustments.configured_strategy = Strategy.of(begin.settings)
    run.cards = begin.cards
    run.test_inputs = VerdictInputRefs(start=begin.tree)
    run.verification = begin.verification
    yield from _add_root(run, begin.tree)
    if begin.submissions:
        course.add_branches(run, begin.submissions)
    else:
        run.branches[MAIN] = Branch(id=MAIN, snapshot=run.meta.root, tree=begin.tree)
    requirement = documents.load(store, envelope.ref, str)
    yield from versions.open_version(run, store, run.meta.by, requirement)
    yield answer(envelope, Understood())


def _add_root(run: Run, tree: str) -> Steps:
    """Make the root of the snapshot tree."""
    run.meta.root = snapshot_id(run.new_id())
    root = Snapshot(
        id=run.meta.root,
        kind="root",
        tree=tree,
        run=run.id,
        author=run.meta.by,
        time=run.bookkeeping.now,
        reason="The starting point",
    )
    yield Put(SNAPSHOTS, root.id, root)


def on_follow_up(store: Store, run: Run, follow_up: FollowUp, envelope: Envelope) -> Steps:
    if run.between_steps:
        raise Refusal(f"Run {run.id} is between two steps.", "Try again in a moment.")
    change = documents.load(store, envelope.ref, str)
    # The agents stop first, since one in mid-task cannot take every new card.
    yield from controls.halt(run, store, versions.REQUIREMENT_CHANGED)
    _take_settings(run, follow_up)
    yield from versions.open_version(run, store, envelope.sender, change)
    folder.require_reading(run)
    yield from call_meeting.adjourn(store, run, f"{envelope.sender} followed the run up.")
    yield answer(envelope, Understood())


def on_folder_read(store: Store, run: Run, read: folder.FolderRead, envelope: Envelope) -> Steps:
    if conflict := folder.conflict_to_settle(run, read):
        folder.require_reading(run)
        controls.pause(run, conflict)
    else:
        yield from folder.take(store, run, read)


def on_resume_with_settings(run: Run, resume: ResumeWithSettings, envelope: Envelope) -> Steps:
    _take_settings(run, resume)
    if (resume.objection or resume.confirmed) and not run.controls.awaits_confirmation:
        raise Refusal("No spec is waiting to be confirmed.")
    if not run.spec_is_suspended:  # That waits for its meeting.
        yield from controls.unpause(run)
    if resume.objection:
        yield from specifiers.rewrite_spec(
            run, "resume", {"feedback": "", "prompt": resume.objection}
        )
    elif resume.confirmed:
        run.latest_version.step = "confirmed"
    yield answer(envelope, Understood())


def _take_settings(run: Run, message: ResumeWithSettings | FollowUp) -> None:
    """Take new settings and cards. What a person overrode stays, until that setting changes."""
    configured = Strategy.of(message.settings)
    adjusted = run.adjustments
    adjusted.strategy = adjusted.strategy.where_same(adjusted.configured_strategy, configured)
    adjusted.configured_strategy = configured
    facts = folder.FolderFacts.of(run.settings)  # The folder may have been read again meanwhile.
    run.settings = facts.put_in(adjusted.strategy.apply_to(message.settings))
    for role, card in message.cards.items():
        if run.adjustments.replaced_cards.get(role) != card:
            run.adjustments.replaced_cards.pop(role, None)
            controls.take_card(run, card)


def on_abort(run: Run, message: Abort, envelope: Envelope) -> Steps:
    """Note the reason, for `advance` to abort the run once it is not between two steps."""
    run.controls.abort_reason = "" if run.state in ENDED else message.why
    yield from ()


def abort(run: Run, store: Store) -> Steps:
    """End the run for a guardrail or for the board, unless its work was accepted meanwhile."""
    reason = run.controls.abort_reason
    run.controls.abort_reason = ""
    if run.state == "suspended":
        return
    yield from controls.halt(run, store, reason)
    run.move("aborted")
    yield add_to_decision_log(run, "decision", f"Aborted. {reason}", by=run.address("manager"))
    yield notify_people(f"The run is aborted. {reason}")
    yield from call_meeting.adjourn(store, run, reason)
