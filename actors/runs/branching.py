"""The rules for branches: who works next, and what follows a round."""

from ..agents.messages import Assign, Stop
from ..agents.reports import Fork, Submit
from ..kernel.envelope import Envelope, Facts
from ..kernel.instructions import Announce, Send, Spawn
from ..testing.effects import Examine
from . import branch as actor
from .common import Steps, node, tell
from .messages import Round, RoundOver
from .records import MAIN, Branch, Run, Suspension

NEXT_STEP = "Resume it with a hint, or fork."


def rounds(run: Run) -> int:
    return run.setup.limits.rounds or run.cards["coder"].temperament.attempts


def width(run: Run) -> int:
    return run.setup.limits.width or run.cards["coder"].temperament.fork_width


def may_fork(run: Run, branch: Branch) -> bool:
    card = run.cards["coder"]
    allowed = "fork" in card.workspace and Fork.NAME in card.tools
    return allowed and branch.depth < run.setup.limits.depth


def send_to_work(
    run: Run, branch: Branch, task: str, *, renew: bool = False, **values: str
) -> None:
    """A coder with no context yet starts from the spec."""
    documents = {"feedback": branch.inherited.feedback} if branch.inherited else {}
    values = {"feedback": "", "prompt": "", **values}
    if not branch.context:
        task, documents = "build", {"spec": run.spec_text}
    branch.wants, branch.stuck = "code", False
    branch.assign = Assign(
        task=task,
        documents=documents,
        values=values,
        ends=(Submit.NAME,),
        area="code",
        renew=renew,
        untouched=run.grounds.start if task == "build" else None,
    )


def start_main(run: Run) -> None:
    main = run.branches[MAIN]
    # The main line forks at its first failure. It repairs only if it cannot fork.
    main.allowance = 1 if may_fork(run, main) else 1 + rounds(run)
    send_to_work(run, main, "build")


def schedule(run: Run) -> Steps:
    """Breadth first: no branch starts a round while another is a round or a level behind."""
    while live := [branch for branch in run.branches.values() if branch.live]:
        front = min((branch.depth, branch.lap) for branch in live)
        waiting = (b for b in live if b.wants and not b.ticket and (b.depth, b.lap) == front)
        branch = next((b for b in waiting if b.wants != "test" or not run.tester.busy), None)
        if not branch or sum(bool(b.ticket) for b in live) >= run.setup.limits.concurrency:
            return
        if branch.wants == "test" and not run.testable:
            reason = "There are no blind tests to run it against."
            yield from suspend(run, branch, "technical", reason, "Resume the tester.")
            branch.wants = "test"
        elif branch.wants == "fork" and any(
            b.passes and not b.abandoned for b in run.branches.values()
        ):
            yield from _give_up(run, branch)
        else:
            yield from _start_round(run, branch)


def _start_round(run: Run, branch: Branch) -> Steps:
    exam = None
    if branch.wants != "fork" and run.testable:
        last = branch.inherited.verdict if branch.inherited else ""
        exam = Examine(run.grounds, run.setup.tests.parallel, branch.tree, last)
    work = Round(
        coder=run.cards["coder"],
        tree=branch.tree,
        context=branch.context,
        assign=None if branch.wants == "test" else branch.assign,
        exam=exam,
    )
    branch.move("active")
    branch.ticket = run.ticket()
    address = run.address("branch", branch.id)
    yield Spawn(address, actor.BEHAVIOUR, run.cards["branch"], branch=branch.id)
    yield Send(address, work, id=branch.ticket)


def answered(run: Run, envelope: Envelope) -> Branch | None:
    """The branch whose round `envelope` answers, if it is still out."""
    out = (branch for branch in run.branches.values() if branch.ticket)
    return next((branch for branch in out if branch.ticket == envelope.answers), None)


def round_over(run: Run, done: RoundOver, envelope: Envelope) -> Steps:
    if not (branch := answered(run, envelope)):
        return
    did, changed = branch.wants, done.tree != branch.tree
    branch.ticket, branch.wants, branch.assign = "", "", None
    branch.tree, branch.context = done.tree, done.context
    if done.stuck:
        branch.stuck, branch.reason, branch.suggestion = True, done.stuck, done.suggestion
    if done.directions:
        yield from _fork(run, branch, done)
        return
    branch.summary = done.said or branch.summary
    if done.tested:
        branch.tested = branch.inherited = done.tested
        counts: Facts = {"passed": done.tested.passed, "failed": done.tested.failed}
        counts["verdict"] = "pass" if done.tested.ok else "fail"
        yield Announce("branch.tested", done.tested.summary(), counts, branch=branch.id)
        branch.rounds, branch.lap = branch.rounds + 1, branch.lap + 1
    elif did == "code" and (changed or not done.stuck):
        branch.tested, branch.wants = None, "test"
        return
    yield from _weigh(run, branch, tested_now=bool(done.tested))


def _weigh(run: Run, branch: Branch, tested_now: bool) -> Steps:
    if tested_now and branch.tested and branch.passes:
        count = branch.tested.passed
        reason = f"All {count} tests pass." if count else "Nothing failed, but there are no tests."
        yield from suspend(run, branch, "review", reason, "Review it in the meeting.")
        return
    if branch.stuck or not branch.tested:
        yield from suspend(run, branch, "technical", branch.reason, branch.suggestion or NEXT_STEP)
        return
    yield tell(f"{branch.id}: {branch.tested.summary()}.")
    if branch.lap < branch.allowance:
        send_to_work(run, branch, "repair")
    elif may_fork(run, branch):
        branch.wants = "fork"
        branch.assign = Assign(
            task="propose",
            documents={"feedback": branch.tested.feedback},
            values={"width": str(width(run))},
            ends=(Fork.NAME,),
            area="code",
            read_only=True,
            width=width(run),
        )
    else:
        yield from _give_up(run, branch)


def _give_up(run: Run, branch: Branch) -> Steps:
    reason = f"Its tests still fail after {branch.lap} round{'s' * (branch.lap != 1)}."
    yield from suspend(run, branch, "technical", reason, NEXT_STEP)


def _fork(run: Run, parent: Branch, done: RoundOver) -> Steps:
    parent.move("suspended")
    parent.suspension, parent.reason, parent.suggestion = "fork", done.said, ""
    yield node(run, parent, parent.id, done.said, kind="fork")
    names: list[str] = []
    for direction in done.directions:
        child = sprout(run, "b" if parent.id == MAIN else f"{parent.id}.", parent, direction)
        send_to_work(run, child, "follow", direction=direction)
        names.append(child.id)
    yield tell(said := f"{parent.id} forks into {', '.join(names)}.")
    yield Announce("branch.suspended", said, {"kind": "fork"}, branch=parent.id)


def sprout(run: Run, prefix: str, origin: Branch, direction: str) -> Branch:
    """A new branch with the files and the context of `origin`."""
    name = next(
        n for i in range(1, len(run.branches) + 2) if (n := f"{prefix}{i}") not in run.branches
    )
    run.branches[name] = Branch(
        id=name,
        parent=origin.id,
        depth=origin.depth + 1,
        direction=direction,
        snapshot=origin.snapshot,
        tree=origin.tree,
        context=origin.context,
        inherited=origin.inherited,
        allowance=rounds(run),
    )
    return run.branches[name]


def suspend(run: Run, branch: Branch, kind: Suspension, reason: str, suggestion: str) -> Steps:
    branch.move("suspended")
    branch.ticket, branch.wants, branch.assign = "", "", None
    branch.suspension, branch.reason, branch.suggestion = kind, reason, suggestion
    yield node(run, branch, branch.id, reason, kind)
    yield tell(f"{branch.id} is suspended ({kind}): {reason} {suggestion}")
    yield Announce("branch.suspended", reason, {"kind": kind}, branch=branch.id)


def crashed(run: Run, branch: Branch, reason: str) -> Steps:
    """Its actor cannot report. Its siblings go on."""
    yield Send(run.address("coder", branch.id), Stop())
    yield Send(run.address("branch", branch.id), Stop())
    yield from suspend(run, branch, "technical", reason, "See the log, then resume it.")
