"""The rules for claiming a task, changing its status, and how an attempt ends."""

from collections.abc import Sequence

from msgspec.structs import replace

from ....storage.db.database import numbered
from ....storage.errors import Conflict, Denied, Error
from ...agents.control_tools.board_tools import Finish, Proof, Verdict
from ...kernel.records import HUMAN
from ..messages import AddReview, Claim, SetStatus
from ..records import ADDRESS, CODE, REVIEW, RUNNER, TRACK_RECORDS, Task, TrackRecord
from ..reviews import risks
from ..reviews.records import SURE, VERDICTS, Result
from ..transaction import BoardTransaction, illegal
from . import pipelines
from .entries import ENTRIES, Attempt, Review
from .states import CLOSED, HELD, WORKERS_MOVES, Status


def load(board: BoardTransaction, agent: str) -> int:
    return sum(1 for _ in board.index(f"held|{agent}|"))


def at_work(board: BoardTransaction) -> list[Task]:
    """A person's own tasks take no seat."""
    return [
        board.task(id) for key, id in board.index("held|") if not key.startswith(f"held|{HUMAN}")
    ]


def excluded(board: BoardTransaction, task: Task) -> set[str]:
    """Nobody reviews their own work, argues over it, or judges a debate that they were in."""
    if not (task.gives_verdict or task.internal_kind in risks.DEBATE):
        return set()
    subject = board.task(task.definition.about) if task.definition.about else task
    sides = subject.gate.debaters if task.internal_kind == "judgment" else ()
    return {*task.authors * (not task.internal_kind), *subject.authors, *sides}


def give(board: BoardTransaction, task: Task, agent: str, grounds: str) -> None:
    board.move(task, "claimed", grounds, agent if agent == board.actor else ADDRESS)
    open_attempt(board, task, agent, grounds)
    board.project(task.project).served = board.now
    board.reindex(task)


def open_attempt(board: BoardTransaction, task: Task, agent: str, grounds: str) -> None:
    close_attempt(board, task, "handed on")
    task.holder, task.preferred_agent, task.attempts, task.continuations = (
        agent,
        "",
        task.attempts + 1,
        0,
    )
    task.attempt_began, task.flagged_as_long, task.offer_deadlines, task.offer_round = (
        board.now,
        False,
        None,
        0,
    )
    attempt = Attempt(text=grounds, agent=agent, stage=task.stage, run=task.run)
    task.attempt_entry = board.note(task, attempt, ADDRESS).number
    if not task.gives_verdict and agent not in task.authors:
        task.authors.append(agent)


def attempt_of(board: BoardTransaction, task: Task) -> Attempt | None:
    """The open one, to be changed in place."""
    key = f"{task.id}|{numbered(task.attempt_entry)}"
    if isinstance(attempt := board.get(ENTRIES, key), Attempt):
        board.put(ENTRIES, key, attempt)
        return attempt
    return None


def close_attempt(
    board: BoardTransaction, task: Task, outcome: str, *, well: bool | None = None
) -> None:
    if attempt := attempt_of(board, task):
        attempt.ended, attempt.outcome, task.attempt_entry = board.now, outcome, 0
    if well is not None and task.holder:
        record = board.get(TRACK_RECORDS, task.holder) or TrackRecord()
        board.put(
            TRACK_RECORDS, task.holder, TrackRecord(record.done + well, record.failed + (not well))
        )


def claimed(board: BoardTransaction, task: Task, _: Claim) -> None:
    board.require("claim", "Claiming a task")
    me, card = board.actor, board.card
    if task.goal_state:
        raise Conflict(f"{task.id} is a goal, which only the commander takes.")
    if task.status != "pending" or task.open_children:
        held = f", by {task.holder}" * (task.status in HELD)
        raise Conflict(
            f"Task {task.id} is {task.display_status}{held}.", "Only a pending one can be claimed."
        )
    if board.project(task.project).state != "active":
        raise Conflict(f"Project {task.project} is not active.")
    if not me.startswith(HUMAN):
        reserved = task.meant_for not in ("", me, *task.barred) and task.offer_deadlines is None
        if task.needed_type == CODE or task.pipeline or task.internal_kind or reserved:
            raise Conflict(f"Task {task.id} is not open to claims: the board assigns it.")
        if me in excluded(board, task) or (
            me in task.barred and board.attached.keys() - {*task.barred}
        ):
            raise Conflict(f"Task {task.id} is for someone other than {me}.")
        if card and load(board, me) >= card.temperament.tasks:
            raise Conflict(
                f"{me} holds {card.temperament.tasks} tasks already.", "Finish one first."
            )
    give(board, task, me, f"{me} claimed it.")


def require_holder(board: BoardTransaction, task: Task) -> None:
    if task.holder != board.actor or task.status not in HELD:
        now = f"held by {task.holder}" if task.status in HELD else task.status
        raise Conflict(
            f"{board.actor} does not hold task {task.id}, which is {now}.", "Stop working on it."
        )


def set_status(board: BoardTransaction, task: Task, wanted: SetStatus) -> None:
    status, reason, me = wanted.status, wanted.reason.strip(), board.actor
    by_person = board.may("decide")
    if status not in task.moves:
        raise illegal(task, status, task.moves)
    if not by_person:
        if not board.may("claim"):
            raise Denied(f"{me} may not change a task's status.")
        require_holder(board, task)
        if status not in WORKERS_MOVES:
            why = f"A task's own worker cannot make it {status}."
            raise illegal(task, status, tuple(m for m in task.moves if m in WORKERS_MOVES), why)
    if task.run and status != "paused" and not board.may("manage"):
        # No more than a meeting, or `resume`, would let them do.
        stopped = status == "working" and task.run_state == "checkpoint"
        ends = task.status != "paused" or status == "cancelled"
        if stopped or (ends and not board.may("decide:run")):
            raise Denied(
                f"That would {'resume' if stopped else 'stop'} run {task.run}.", "An owner can."
            )
    if task.gate.needs_owner and status != "paused" and not board.may("manage"):
        raise Denied(f"The meeting on task {task.id} waits for an owner.")
    if why := hindrance(board, task, status):
        raise illegal(task, status, valid_moves(board, task), why)
    if status == "done" and not task.has_work:
        _require_knowing(board, task, wanted)
        reason = f"It is done without work. {reason}".strip()
    if task.status == "paused" and status != "cancelled":
        board.move(task, status, reason, me)
    elif status == "claimed":
        claimed(board, task, Claim(task=task.id))
    elif status == "review" and task.status == "working":
        hand_in(board, task, reason, wanted.confidence, wanted.evidence)
    elif status == "failed" and not by_person:
        fail(board, task, reason or "It failed.")
    elif status == "done" and risks.due(task) == "checks" and task.has_work:
        task.gate.accepted_by = me
        task.reason = f"{me} has accepted it, on condition that it passes its checks."
    elif status == "done":
        finish(board, task, reason, me)
    elif status == "working" and task.status != "claimed":
        task.failures, task.gate.adverse_verdicts, task.gate.objection = 0, 0, ""
        send_back(board, task, reason, me)
    else:
        if status == "pending":
            task.failures, task.barred = (
                (0, []) if by_person else (task.failures, [*task.barred, me])
            )
            task.news = reason or task.news
            task.gate.adverse_verdicts *= not by_person
            task.work_requested = task.status == "waiting_human" and not task.open_children
        if status == "cancelled" and task.merged:
            reason = f"{reason} Its work stays in the accepted changes.".strip()
        board.move(task, status, reason, me)


def _require_knowing(board: BoardTransaction, task: Task, wanted: SetStatus) -> None:
    said = f"No work has been done on task {task.id}."
    if not board.actor.startswith(HUMAN):
        raise Conflict(said, "Only a person can make it done all the same.")
    if not wanted.without_work:
        raise Conflict(said, "To make it done and start what waits for it, add --without-work.")


def hindrance(board: BoardTransaction, task: Task, status: Status) -> str:
    """Why a move that the table allows cannot be made now."""
    if task.status == "paused" and status != "cancelled":
        return f"{task.reason} See {task.parent}." if task.paused_with_parent else ""
    if task.status == "cancelled" and task.parent and board.task(task.parent).status in CLOSED:
        return f"Reopen its parent, {task.parent}, first."
    if status in ("done", "review") and task.open_children:
        return f"Task {task.id} has subtasks that are still open."
    if status == "pending" and task.status == "blocked" and task.blocked_by_board:
        return f"Task {task.id} is blocked. {task.reason}"
    if task.run and (
        status in ("done", "review") or (status == "working" and task.run_state == "meeting")
    ):
        return f"That is decided in its run's meeting: folkmoot meeting open {task.run}"
    if status == "review" and (task.current_stage or task.internal_kind) and task.gives_verdict:
        return "It ends with a verdict: post one to its reviews."
    if status not in ("paused", "cancelled") and task.gate.step == "approval":
        return f"It waits for approval: folkmoot approvals allow {task.checkpoint}"
    if status not in ("paused", "cancelled") and task.gate.step == "meeting":
        return f"That is decided in its meeting: folkmoot meeting show {task.gate.waits_on}"
    if status == "working" and task.checkpoint:
        return f"Answer what it asks: folkmoot approvals allow {task.checkpoint}"
    if status == "working" and not task.holder:
        return f"Nobody has held task {task.id}. Make it pending."
    seated = task.status == "claimed" and not task.holder.startswith(HUMAN) and status == "working"
    if seated and sum(t.status == "working" for t in at_work(board)) >= board.limits.at_work:
        return f"{board.limits.at_work} tasks are at work already. Try again when one has ended."
    return ""


def valid_moves(board: BoardTransaction, task: Task) -> tuple[Status, ...]:
    return tuple(status for status in task.moves if not hindrance(board, task, status))


def _to_author(task: Task) -> None:
    if task.pipeline and task.gate.handed_in:
        task.stage = pipelines.last_making(task)
        task.holder = task.stage_holders.get(task.stage, task.holder)


def send_back(board: BoardTransaction, task: Task, why: str, by: str) -> None:
    """To the agent that had it, which goes on in the same context."""
    task.news, task.merging = why or task.news, False
    if task.run:
        board.move(task, "working", why, by)
        return
    _to_author(task)
    task.preferred_agent = task.stage_holders.get(task.stage, "") if task.pipeline else task.holder
    if task.pipeline or task.holder == RUNNER or task.holder != board.address_of(task.holder):
        board.move(task, "pending", why, by)
    else:
        board.move(task, "working", why, by)
        open_attempt(board, task, task.holder, f"{by} sent it back.")


def reject(board: BoardTransaction, task: Task, why: str) -> None:
    """What was handed in will not do, which costs a retry."""
    _to_author(task)
    fail(board, task, why)


def hand_in(
    board: BoardTransaction,
    task: Task,
    said: str,
    confidence: float = 1,
    evidence: Sequence[Proof] = (),
) -> None:
    """The work of this stage is finished, as far as its worker can tell."""
    if task.internal_kind:
        serve(board, task, Result(said))
        return
    close_attempt(board, task, "handed in", well=True)
    if task.pipeline and task.stage != task.definition.stages[0]:
        confidence = min(confidence, task.gate.confidence)
    task.gate.confidence, task.gate.evidence = confidence, [*evidence] or task.gate.evidence
    if pipelines.go_on(board, task, said):
        return
    if not (task.outputs or task.needs_merge or task.gives_verdict):
        board.announce("health.found", task, "It has no output.", finding="missing_output")
    _submit(board, task, said)


def _submit(board: BoardTransaction, task: Task, said: str, *, rebutting: bool = False) -> None:
    gate, task.progress = task.gate, 100
    risks.submit(gate, rebutting=rebutting)
    if gate.confidence < SURE:
        gate.doubts.append(f"Its author's confidence is only {gate.confidence:g}.")
    board.bring(task, "review", said, task.holder)


def rebut(board: BoardTransaction, task: Task, text: str) -> None:
    """The reviewer who objected thinks again. The checks are run again first."""
    require_holder(board, task)
    if not task.gate.rebuttable or task.pipeline:
        raise Conflict(f"Task {task.id} has no verdict to rebut.")
    close_attempt(board, task, "rebutted")
    _submit(board, task, text, rebutting=True)


def serve(board: BoardTransaction, duty: Task, result: Result) -> None:
    if not result.text.strip() and not duty.gives_verdict:
        raise Error("Give what you have to say as `reason`.")
    close_attempt(board, duty, "done", well=True)
    duty.internal_result = result
    board.bring(duty, "working", by=duty.holder)
    board.move(duty, "done")


def finish(board: BoardTransaction, task: Task, reason: str, by: str) -> None:
    """Work on files is done only once it has gone onto the main line."""
    close_attempt(board, task, "done")
    task.merging, task.progress = task.needs_merge, 100
    task.gate.handed_in, task.gate.objection, task.gate.adverse_verdicts = False, "", 0
    if task.merging:
        board.bring(task, "review", "It is accepted, and is being merged.", by)
        board.stir(task)
    else:
        board.bring(task, "done", reason, by)


def fail(board: BoardTransaction, task: Task, why: str, *, lapsed: bool = False) -> None:
    """A retry goes to the same agent, unless that has gone silent."""
    close_attempt(board, task, "lapsed" if lapsed else "failed", well=False)
    task.failures, task.news = task.failures + 1, f"The last attempt failed: {why}"
    task.preferred_agent = "" if lapsed or task.holder == RUNNER else task.holder
    task.barred += [task.holder] * (lapsed and task.holder not in task.barred)
    if not lapsed:
        board.bring(task, "failed", why)
    if task.failures > task.definition.retries:
        board.bring(task, "escalated", f"{why} It has no retry left.")
        task.stranded = True
    else:
        board.bring(task, "pending", why)


def reviewed(board: BoardTransaction, task: Task, review: AddReview) -> int:
    """A verdict moves the task if it is a person's, or was asked for. Any other is only kept."""
    me, text = board.actor, review.text.strip()
    asked = board.task(task.gate.waits_on) if task.gate.step in VERDICTS else task
    on_duty = asked.holder == me and asked.status in HELD and asked.gives_verdict
    if not on_duty and not (board.may("decide") or board.may("claim")):
        raise Denied(f"{me} may not review a task.")
    if not on_duty and task.status != "review":
        raise Conflict(f"Task {task.id} is {task.status}, so there is nothing for {me} to review.")
    if not on_duty and me in task.authors and not board.may("decide"):
        raise Denied(f"{me} worked on task {task.id}, and so cannot review it.")
    if review.verdict != "approved" and not text:
        raise Error("Say what is wrong with it, as `text`.")
    entry = Review(text=text, verdict=review.verdict, confidence=review.confidence, round=1)
    if on_duty and asked.internal_kind:  # The gate gives it to the subject.
        serve(board, asked, Result(text, review.verdict, review.confidence))
        return board.note(task, entry).number if task.internal_kind else task.entry_count + 1
    subject = board.task(task.definition.about) if on_duty and task.definition.about else task
    entry.round = subject.review_count = subject.review_count + 1
    number = board.note(subject, entry).number
    if subject is not task:
        number = board.note(task, replace(entry)).number
    board.announce("task.reviewed", subject, verdict=review.verdict)
    if on_duty:
        board.bring(task, "working", by=me)
        if review.verdict == "approved" or not task.current_stage:
            hand_in(board, task, f"{review.verdict}. {text}", review.confidence)
            if review.verdict != "approved" and subject is task:
                task.gate.doubts.append(f"{me} did not approve it.")
        else:
            close_attempt(board, task, review.verdict, well=True)
            pipelines.roll_back(board, task, text)
    elif board.may("decide"):
        goals: dict[str, Status] = {
            "approved": "done",
            "needs_revision": "working",
            "rejected": "failed",
        }
        move = SetStatus(
            task=task.id,
            status=goals[review.verdict],
            reason=text,
            without_work=review.without_work,
        )
        set_status(board, task, move)
    return number


def fit_for(board: BoardTransaction, type: str) -> list[str]:
    """The agents that could be assigned such a task. An officer has no tool to hand work in."""
    tool = Verdict.NAME if type == REVIEW else Finish.NAME
    return [
        *(name for name, card in board.builtin_workers.items() if tool in card.tools),
        *board.on_call,
    ]
