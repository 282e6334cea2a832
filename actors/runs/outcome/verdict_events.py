"""Announcing the verdicts with which a run stops, each once, and how long they took."""

from ...kernel.envelope import Facts
from ...kernel.instructions import Announce
from ..branches.records import Branch
from ..records import ENDED, WORKING, Run, Steps


def start_clock(run: Run) -> None:
    """Note the time if the run has just been set going. A pause does not start the clock again."""
    had_stopped = run.bookkeeping.announced_state in ("meeting", *ENDED)
    if had_stopped and run.state in (*WORKING, "checkpoint"):
        run.bookkeeping.work_resumed = run.bookkeeping.now


def announce(run: Run, meeting: str) -> Steps:
    """Announce what is new in the meeting at which the run has come to rest."""
    announced = run.bookkeeping.announced_verdicts
    new = [b for b in run.branches.values() if _is_judged(b) and announced.get(b.id) != _mark(b)]
    for branch in new:
        announced[branch.id] = _mark(branch)
        if not branch.submission:  # The verdict on a change is the verification's.
            facts: Facts = {"verdict": branch.verdict}
            yield Announce("branch.judged", branch.verdict, facts, branch=branch.id)
    if new:
        began = run.bookkeeping.work_resumed or run.meta.created
        facts = {
            "meeting": meeting,
            "of": "verification" if any(branch.submission for branch in new) else "run",
            "seconds": round(run.bookkeeping.now - began, 3),
        }
        yield Announce("verdict.reached", run.meta.title, facts)


def _is_judged(branch: Branch) -> bool:
    """A branch that forked leaves the verdict to its forks, and an unneeded one never finished."""
    if branch.live or branch.stale or branch.abandoned:
        return False
    return branch.stoppage.suspension not in ("fork", "unneeded")


def _mark(branch: Branch) -> str:
    """Return a text that changes whenever the branch has been judged anew."""
    return f"{branch.snapshot} {branch.verdict}"
