"""Taking part in meetings."""

import json
import re
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ....actors.kernel import documents
from ....actors.kernel.instructions import Announce
from ....actors.meetings.records import (
    MEETINGS,
    AddNote,
    Ask,
    Decide,
    Decided,
    Exchange,
    Meeting,
    Opened,
    Remark,
    Verb,
    matters_allowed_by,
)
from ....actors.meetings.strategy import Strategy
from ....actors.runs.messages import CallMeeting
from ....actors.runs.outcome import decisions, scratch
from ....actors.runs.records import RUNS, Run
from ....actors.tools.base import Result
from ....actors.tools.toolbox import TOOLS
from ....actors.user_files.requests import TryOut
from ....storage.content.snapshots import SNAPSHOTS
from ....storage.db.database import Txn
from ....storage.errors import Error
from ....storage.files import git
from .. import scratch_edits
from ..base import Caller, Operation
from ..board.projects import let_board_catch_up
from ..edits import Seen, guarded_edit
from ..files.comparing import changes_of
from ..finding import find_any_meeting, find_run_meeting, open_snapshot
from ..paging import Page, Paged, page_by_rank
from ..scratch_edits import DropEdits
from .evidence import MeetingView, meeting_view

MAX_PROMPT = 20_000


class ListMeetings(Paged[Meeting], frozen=True, kw_only=True):
    """List meetings, newest first."""

    ROUTE = "GET /api/meetings"
    NEEDS = "view"
    open: bool = False  # Only the open ones.
    run: str = ""
    snapshot: str = ""  # Only those that had it before them.

    def perform(self, caller: Caller) -> Page[Meeting]:
        with caller.store.read() as txn:
            meetings = [m for _, m in MEETINGS.items(txn) if not self.open or m.closed is None]
        if self.snapshot:
            snapshot = open_snapshot(caller, self.snapshot)
            meetings = [
                meeting
                for meeting in meetings
                if snapshot.run and meeting.run == snapshot.run
                if snapshot.id in documents.load(caller.store, meeting.materials, Run).tips
            ]
        elif self.run:
            run = caller.run(self.run).id
            meetings = [meeting for meeting in meetings if meeting.run == run]
        return page_by_rank(self, meetings, lambda meeting: -meeting.opened)


class ShowMeeting(Operation[MeetingView], frozen=True):
    """Show a meeting's evidence, as it was frozen, and its decisions."""

    ROUTE = "GET /api/meetings/{meeting}"
    NEEDS = "view"
    meeting: str

    def perform(self, caller: Caller) -> MeetingView:
        meeting = find_any_meeting(caller, self.meeting)
        caller.authorise_read("evidence", meeting.run, meeting.materials)
        return meeting_view(caller.store, meeting)


class Patch(msgspec.Struct, frozen=True):
    target: str
    patch: str


class ShowDiff(Operation[Patch], frozen=True):
    """Show what a branch, or `tests`, changes in the starting snapshot, or what the meeting has
    changed in `scratch/BRANCH`."""

    ROUTE = "GET /api/meetings/{meeting}/diff"
    NEEDS = "view"
    meeting: str
    target: str

    def perform(self, caller: Caller) -> Patch:
        target = self.target.lower()
        meeting = find_run_meeting(caller, self.meeting)
        changes = changes_of(caller, f"meetings/{meeting.id}/{target}")
        return Patch(target, git.patch(caller.store, changes).decode(errors="replace"))


class OpenMeeting(Operation[MeetingView], frozen=True):
    """Open a meeting. Branches at work go on, unless `spec` suspends the spec too."""

    ROUTE = "POST /api/meetings"
    NEEDS = "decide"
    WAKES = True
    run: str
    spec: bool = False

    def perform(self, caller: Caller) -> MeetingView:
        run = caller.run(self.run).id
        id = caller.ask("@manager", CallMeeting(self.spec), run).open(Opened).meeting

        def has_opened(txn: Txn) -> bool:
            meeting = MEETINGS.get(txn, id)
            closed_already = meeting is not None and meeting.closed is not None
            return closed_already or RUNS.find(txn, run, "run").meetings.open == id

        caller.kernel.wait(lambda txn: has_opened(txn) or None)
        return ShowMeeting(id).perform(caller)


class AskInMeeting(Operation[Exchange], frozen=True):
    """Ask the pm, the tester or a branch's coder, and wait for its answer."""

    ROUTE = "POST /api/meetings/{meeting}/questions"
    NEEDS = "decide"
    WAKES = True
    meeting: str
    agent: str
    text: str

    def perform(self, caller: Caller) -> Exchange:
        if not self.text.strip() or len(self.text) > 10_000:
            raise Error("A question has from 1 to 10,000 characters.")
        meeting = find_run_meeting(caller, self.meeting)
        agent = self.agent.strip().lower().replace(f"/{meeting.run}", "")[:100]
        question = Ask(meeting.id, agent, self.text)
        return caller.ask("@manager", question, meeting.run, resumes=True).open(Exchange)


class UseScratch(Operation[Result], frozen=True):
    """Use a tool on the meeting's own copy of a branch with its tests. No branch changes."""

    ROUTE = "POST /api/meetings/{meeting}/tools/{name}"
    NEEDS = "decide"
    meeting: str
    name: str
    branch: Annotated[str, msgspec.Meta(description="By default, the run's first.")] = ""
    args: dict[str, Any] | str = {}  # Or their JSON.

    def perform(self, caller: Caller) -> Result:
        meeting = find_run_meeting(caller, self.meeting)
        if self.name not in TOOLS:
            raise Error(f"There is no tool {self.name!r}.", f"The tools: {', '.join(TOOLS)}.")
        args = self.args if isinstance(self.args, str) else json.dumps(self.args)
        branch = self.branch.lower() or next(iter(caller.run(meeting.run).branches))
        request = TryOut(meeting.id, branch, self.name, args)
        result = caller.ask_user_files(request, Result, meeting.run)
        if TOOLS[self.name].RIGHT != "read":
            announce_edit(caller, meeting, request.branch)
        return result


def announce_edit(caller: Caller, meeting: Meeting, branch: str) -> None:
    caller.kernel.submit(caller.me, [scratch.edit_event(meeting, branch)], f"{caller.key}:told")


class Presence(msgspec.Struct, frozen=True):
    present: list[str]


class ListPresent(Operation[Presence], frozen=True):
    """List the people who are in a meeting now."""

    ROUTE = "GET /api/meetings/{meeting}/presence"
    NEEDS = "view"
    meeting: str

    def perform(self, caller: Caller) -> Presence:
        meeting = find_any_meeting(caller, self.meeting)
        return Presence(caller.runtime.presence.people_in(meeting.id))


class Attend(Operation[Presence], frozen=True):
    """Be shown as present in a meeting for the next 90 seconds, or `leave` it."""

    ROUTE = "POST /api/meetings/{meeting}/presence"
    NEEDS = "view"
    meeting: str
    leave: bool = False

    def perform(self, caller: Caller) -> Presence:
        meeting = find_any_meeting(caller, self.meeting)
        presence = caller.runtime.presence
        if presence.mark(meeting.id, caller.me.address, here=not self.leave):
            topic = "meeting.left" if self.leave else "meeting.joined"
            event = Announce(topic, caller.me.address, {"meeting": meeting.id}, meeting.run)
            caller.kernel.submit(caller.me, [event])
        return Presence(presence.people_in(meeting.id))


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
        meeting = find_any_meeting(caller, self.meeting)
        branch = self.branch.lower()
        names = () if meeting.task else (*caller.run(meeting.run).branches, "tests")
        if branch and branch not in names:
            raise Error(f"There is no branch {branch!r}.", f"It has: {', '.join(names) or 'none'}.")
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
    task: str  # If the meeting is on one.


class _Target(NamedTuple):
    name: str
    fork_from: str = ""  # A snapshot.


def may_be_a_snapshot(target: str) -> bool:
    """A mistyped branch, such as b9, must not be taken for the start of a snapshot's id."""
    return bool(re.fullmatch(r"[0-9a-f]+", target)) and not re.fullmatch(r"b\d{1,2}", target)


def _in_a_new_meeting(caller: Caller, run: Run, decide: Decide, target: _Target) -> Decide:
    """Open a meeting for the decision, unless it would be refused and leave that waiting."""
    rights = matters_allowed_by(caller.me.card.capabilities)
    vouched = replace(decide, by=caller.me.address, may=rights)
    decisions.rehearse(caller.store, run, vouched, target.fork_from)
    opened = OpenMeeting(run.id).perform(caller.for_step("open"))
    return replace(decide, meeting=opened.meeting)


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
    strategy: Strategy = Strategy()
    allow: Annotated[bool, msgspec.Meta(description="With resume: let a held step run.")] = False
    overrule: Annotated[bool, msgspec.Meta(description="Reverse another's decision.")] = False
    edits: Annotated[bool, msgspec.Meta(description="Give the coder the scratch edits.")] = False
    test_changes: Annotated[
        list[str],
        msgspec.Meta(description="With accept: files whose change by the coder is delivered too."),
    ] = []
    drop_edits: DropEdits = False
    seen: Seen = {}  # Of the run's strategy.

    def perform(self, caller: Caller) -> Outcome:
        if len(self.prompt) > MAX_PROMPT:
            raise Error(f"A prompt has at most {MAX_PROMPT:,} characters.")
        meeting = find_any_meeting(caller, self.meeting)
        run = None if meeting.task else caller.run(meeting.run)
        target = self._resolve_target(caller, run)
        decide = Decide(
            meeting=meeting.id,
            verb=self.decision,
            target=target.name[:200],
            prompt=self.prompt,
            into=self.into.lower()[:200],
            replace=self.replace,
            strategy=self.strategy,
            allow=self.allow,
            overrule=self.overrule,
            edits=self.edits,
            test_changes=[name.strip().removeprefix("./") for name in self.test_changes],
        )
        if run and run.accepted and self.decision in ("abandon", "terminate"):
            let_board_catch_up(caller)  # The manager looks up what has become of the work.
        if run and meeting.closed is None and not (self.drop_edits or caller.already_committed):
            scratch_edits.require_none(
                scratch.dropped_by(caller.store, run, decide, target.fork_from)
            )
        resumes = self.decision not in ("abandon", "escalate", "terminate")
        with self._guard_strategy(caller, run):
            if run and run.state == "concluded":  # Its meeting was only put on record.
                decide = _in_a_new_meeting(caller, run, decide, target)
            answer = caller.ask("@chair", decide, meeting.run, target.fork_from, resumes=resumes)
        decided = answer.open(Decided)
        return Outcome(
            run=meeting.run,
            meeting=decide.meeting,
            decision=self.decision,
            target=decided.target,
            outcome=decided.outcome,
            closed=decided.closes,
            task=meeting.task,
        )

    def _resolve_target(self, caller: Caller, run: Run | None) -> _Target:
        """A snapshot's id names where a fork starts, or otherwise the branch that is at it."""
        name = self.target.strip().lower()
        if not run or name in run.branches or not may_be_a_snapshot(name):
            return _Target(name)
        with caller.store.read() as txn:
            ids = [each.id for each in SNAPSHOTS.values(txn, name) if each.run == run.id]
        if len(ids) != 1:
            return _Target(name)
        if self.decision == "fork":
            return _Target(name, fork_from=ids[0])
        at_snapshot = (branch.id for branch in run.branches.values() if branch.snapshot == ids[0])
        return _Target(next(at_snapshot, name))

    def _guard_strategy(self, caller: Caller, run: Run | None) -> AbstractContextManager[None]:
        if not run or not (self.strategy.changes or self.seen):
            return nullcontext()

        def read(caller: Caller) -> Strategy:
            return Strategy.of(caller.run(run.id).settings)

        return guarded_edit(caller, f"the strategy of run {run.id}", self.seen, read)
