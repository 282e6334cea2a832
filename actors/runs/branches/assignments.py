"""What a branch's coder is to do in its next round. The scheduler says when that starts."""

from msgspec.structs import replace

from ...agents import prompts
from ...agents.control_tools.reports import Dispute, Fork, Submit
from ...agents.messages import Assign
from .. import briefing
from ..records import Run
from . import alike, disputes
from .records import Branch


def repair_rounds(run: Run) -> int:
    """Return how many rounds a branch gets after a fork or a resume."""
    return run.settings.limits.rounds or run.cards["coder"].temperament.attempts


def fork_width(run: Run) -> int:
    return run.settings.limits.width or run.cards["coder"].temperament.fork_width


def may_fork(run: Run, branch: Branch) -> bool:
    card = run.cards["coder"]
    allowed = "fork" in card.workspace and Fork.NAME in card.tools
    return allowed and branch.depth < run.settings.limits.depth


def start_first_branch(run: Run, branch: Branch) -> None:
    """A version's first branch gets one repair before it forks, and more if it cannot fork."""
    repairs = 1 if may_fork(run, branch) else repair_rounds(run)
    branch.round_counts.limit = 1 + repairs
    queue_coding(run, branch, "build", renew=True)


def queue_coding(
    run: Run, branch: Branch, task: str, *, renew: bool = False, **values: str
) -> None:
    """Make `task` the branch's next round, with `values` for its prompt.

    A coder with no context, or one that knows only an older spec, starts from the spec instead.
    """
    if branch.stale:
        task = "revise"
        branch.tested = None
        branch.coder.last_result = None
    if not branch.context:
        task = "fix" if branch.repairs else "build"

    documents: dict[str, str] = {}
    if branch.stale or task in ("build", "fix"):
        documents["spec"] = run.spec_text
    if branch.coder.last_result and task != "build":
        documents["feedback"] = branch.coder.last_result.feedback

    branch.stale = False
    branch.version = run.version
    branch.stoppage.failure = None
    branch.round.kind = "code"
    branch.round.assignment = Assign(
        task=task,
        documents=documents,
        values={"feedback": "", "prompt": "", **values},
        ends=(Submit.NAME,),
        area="code",
        renew=renew,
        untouched=run.test_inputs.start if task == "build" else None,
    )


def queue_fork_proposal(run: Run, branch: Branch, feedback: str) -> None:
    """Have the coder say why it failed, and give a direction for each new branch."""
    width = fork_width(run)
    branch.round.kind = "fork"
    branch.round.assignment = Assign(
        task="propose",
        documents={"feedback": feedback},
        values={"width": str(width)},
        ends=(Fork.NAME,),
        area="code",
        read_only=True,
        width=width,
    )


def resume(run: Run, branch: Branch, task: str, prompt: str, *, allow: bool = False) -> None:
    """Send a suspended branch back to work. With `allow`, it carries on at the held step."""
    branch.move("active")
    branch.stoppage.suspension = None
    branch.stoppage.suspension_to_restore = None
    branch.abandoned = False
    if allow and branch.coder.last_assignment:
        was_proposing = branch.coder.last_assignment.ends[0] == Fork.NAME
        branch.round.kind = "fork" if was_proposing else "code"
        branch.round.assignment = replace(branch.coder.last_assignment, permit=True)
        branch.stoppage.failure = None
    else:
        branch.round_counts.since_resume = 0
        branch.round_counts.limit = repair_rounds(run)
        queue_coding(run, branch, task, renew=task == "resume", prompt=prompt)


def ready_to_send(run: Run, branch: Branch, assignment: Assign) -> Assign:
    """Return `assignment` as it goes out, with the news and with what may be disputed by now."""
    result = branch.coder.last_result
    failing = result.failing if result and result.suite == run.test_inputs.suite else []
    ends = assignment.ends[:1]
    also: tuple[str, ...] = ()
    if run.may_dispute(branch.id):
        if any(not disputes.why_refused(run, branch.id, test) for test in failing):
            ends += (Dispute.NAME,)
        else:
            also = (Dispute.NAME,)
    assignment = briefing.with_requirement(run, run.cards["coder"], assignment)
    if not branch.context:
        assignment = briefing.with_fork_point(run, "coder", assignment)
    values = assignment.values | {"news": branch.coder.news, "options": ""}
    width = assignment.width
    if assignment.task == "repair" and (group := alike.failing_like(run, branch)):
        values["options"] = prompts.prompt("alike", {"count": str(len(group))})
    elif assignment.task == "repair" and _may_fork_instead(run, branch):
        ends += (Fork.NAME,)
        width = fork_width(run)
        values["width"] = str(width)
        values["options"] = prompts.prompt("may-fork", values)
    branch.coder.news = ""
    return replace(
        assignment,
        ends=ends,
        also=also,
        subjects=failing,
        values=values,
        width=width,
        node=branch.snapshot,
        version=branch.version,
    )


def _may_fork_instead(run: Run, branch: Branch) -> bool:
    """Whether the coder may answer a repair with a fork."""
    has_failed = branch.tested is not None and not branch.tested.ok
    return has_failed and may_fork(run, branch) and not run.passing_branch
