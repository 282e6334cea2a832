"""Taking part in meetings."""

from typing import Annotated

import msgspec

from ...actors.kernel import documents
from ...actors.meetings.records import MEETINGS, AddNote, Decide, Decided, Meeting, Remark, Verb
from ...actors.runs.messages import CallMeeting
from ...actors.runs.records import RUNS, Run
from ...actors.testing.records import Suite
from ...storage import git, trees
from ...storage.database import Txn
from ...storage.errors import Conflict, Error
from ...storage.snapshots import SNAPSHOTS
from .base import Caller, Operation
from .evidence import MeetingView, meeting_view
from .paging import Page, Paged, page

MAX_PROMPT = 20_000


def find_meeting(caller: Caller, prefix: str) -> Meeting:
    """A run's id stands for its latest meeting."""
    with caller.store.read() as txn:
        try:
            return MEETINGS.find(txn, prefix, "meeting")
        except Error:
            runs = RUNS.values(txn, prefix.lower()) if prefix else []
            if len(runs) != 1 or not runs[0].last_meeting:
                raise
            return MEETINGS.find(txn, runs[0].last_meeting, "meeting")


class ListMeetings(Paged[Meeting], frozen=True, kw_only=True):
    """List meetings, newest first."""

    ROUTE = "GET /api/meetings"
    NEEDS = "view"
    open: bool = False  # Only the open ones.

    def perform(self, caller: Caller) -> Page[Meeting]:
        with caller.store.read() as txn:
            meetings = [m for m in MEETINGS.values(txn) if not self.open or m.closed is None]
        return Page(*page(self, meetings, lambda meeting: -meeting.opened))


class ShowMeeting(Operation[MeetingView], frozen=True):
    """Show a meeting's evidence, as it was frozen, and its decisions."""

    ROUTE = "GET /api/meetings/{meeting}"
    NEEDS = "view"
    meeting: str

    def perform(self, caller: Caller) -> MeetingView:
        meeting = find_meeting(caller, self.meeting)
        caller.reads("evidence", meeting.run, meeting.materials)
        return meeting_view(caller.store, meeting)


class Patch(msgspec.Struct, frozen=True):
    target: str
    patch: str


class ShowDiff(Operation[Patch], frozen=True):
    """Show what a branch, or `tests`, changes in the starting snapshot."""

    ROUTE = "GET /api/meetings/{meeting}/diff"
    NEEDS = "view"
    meeting: str
    target: str

    def perform(self, caller: Caller) -> Patch:
        store, meeting = caller.store, find_meeting(caller, self.meeting)
        run, target = documents.load(store, meeting.materials, Run), self.target.lower()
        if target == "tests":
            caller.reads("tests", run.id, run.grounds.suite)
            changes = (
                documents.load(store, run.grounds.suite, Suite).files if run.grounds.suite else []
            )
        elif branch := run.branches.get(target):
            caller.reads("code", run.id, branch.snapshot)
            changes = list(trees.diff(store, run.grounds.start, branch.tree))
        else:
            raise Error(
                f"There is no branch {target!r}.", f"Name tests, {', '.join(run.branches)}."
            )
        return Patch(target, git.patch(store, changes).decode(errors="replace"))


class OpenMeeting(Operation[MeetingView], frozen=True):
    """Open a meeting on a run that is suspended or aborted."""

    ROUTE = "POST /api/meetings"
    NEEDS = "decide"
    run: str

    def perform(self, caller: Caller) -> MeetingView:
        run = caller.run(self.run)
        if run.state not in ("suspended", "aborted", "meeting"):
            raise Conflict(f"Run {run.id} is still at work.", "It opens a meeting when it stops.")
        caller.ask("@manager", CallMeeting(), run.id)

        def opened(txn: Txn) -> str | None:
            now = RUNS.find(txn, run.id, "run")
            return None if now.convening else now.meeting

        return ShowMeeting(caller.kernel.wait(opened) or "").perform(caller)


class NoteInMeeting(Operation[Remark], frozen=True):
    """Leave a note in a meeting, on a line of a branch's file if one is named."""

    ROUTE = "POST /api/meetings/{meeting}/notes"
    NEEDS = "note"
    meeting: str
    text: str
    branch: str = ""
    path: str = ""
    line: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0

    def perform(self, caller: Caller) -> Remark:
        meeting, branch = find_meeting(caller, self.meeting), self.branch.lower()
        names = (*caller.run(meeting.run).branches, "tests")
        if branch and branch not in names:
            raise Error(f"There is no branch {branch!r}.", f"Name one of: {', '.join(names)}.")
        if not self.text.strip():
            raise Error("The note is empty.")
        note = AddNote(meeting.id, self.text, branch, self.path, self.line)
        return caller.ask("@chair", note, meeting.run).open(Remark)


class Outcome(msgspec.Struct, frozen=True):
    run: str
    meeting: str
    decision: Verb
    target: str
    outcome: str
    closed: bool


class DecideMeeting(Operation[Outcome], frozen=True):
    """Take a decision in a meeting."""

    ROUTE = "POST /api/meetings/{meeting}/decisions"
    NEEDS = "decide"
    WAKES = True
    meeting: str
    decision: Verb
    target: str = ""
    prompt: str = ""
    into: str = "main"
    replace: bool = False
    budget: Annotated[int, msgspec.Meta(ge=0, le=10**12)] = 0

    def perform(self, caller: Caller) -> Outcome:
        if len(self.prompt) > MAX_PROMPT:
            raise Error(f"A prompt has at most {MAX_PROMPT:,} characters.")
        meeting, target, ref = find_meeting(caller, self.meeting), self.target.strip().lower(), ""
        run = caller.run(meeting.run)
        if target and target not in (*run.branches, "pm", "tester"):
            with caller.store.read() as txn:
                own = [s for s in SNAPSHOTS.values(txn, target) if s.run == run.id]
            if len(own) == 1 and self.decision == "fork":
                ref = own[0].id
            elif len(own) == 1:
                target = next(
                    (b.id for b in run.branches.values() if b.snapshot == own[0].id), target
                )
        decide = Decide(
            meeting=meeting.id,
            verb=self.decision,
            target=target[:200],
            prompt=self.prompt,
            into=self.into.lower()[:200],
            replace=self.replace,
            budget=self.budget,
        )
        done = caller.ask("@chair", decide, run.id, ref).open(Decided)
        return Outcome(run.id, meeting.id, self.decision, done.target, done.outcome, done.closes)
