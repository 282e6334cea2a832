"""The rules for a branch: its rounds, repairs, forks and suspension."""

from msgspec.structs import replace

from ....storage.text import counted
from ...agents.control_tools import reports
from ...agents.control_tools.reports import Fork, Submit
from ...agents.messages import Assign, AssignmentFailed, Stop, notify_people, put_on_side_chain
from ...kernel.envelope import Envelope, Facts, Priority
from ...kernel.instructions import Announce, Cancel, Remind, Send
from ...verdicts.commands import PROMPT
from ..messages import RoundOver, Waited
from ..records import MAIN, SUSPENSION_WORDS, Branch, Disputed, Run, Suspension
from ..snapshot_tree import Steps, frozen, node

NEXT_STEP = "Resume it with a hint, or fork."
MAX_DISPUTES = 10  # Tests, for each version of the spec.
MAX_REFUSALS = 3  # Of one branch's disputes, until it loses the tool.


def width(run: Run) -> int:
    return run.settings.limits.width or run.cards["coder"].temperament.fork_width


def rounds(run: Run) -> int:
    return run.settings.limits.rounds or run.cards["coder"].temperament.attempts


def may_fork(run: Run, branch: Branch) -> bool:
    card = run.cards["coder"]
    allowed = "fork" in card.workspace and Fork.NAME in card.tools
    return allowed and branch.depth < run.settings.limits.depth


def send_to_work(
    run: Run, branch: Branch, task: str, *, renew: bool = False, **values: str
) -> None:
    """A coder with no context, or one that knows only an older spec, starts from the spec."""
    if branch.stale:
        task, branch.tested, branch.last_result = "revise", None, None
    documents = {"feedback": branch.last_result.feedback} if branch.last_result else {}
    if branch.stale or not branch.context or task == "build":
        task, documents = task if branch.context else "build", {"spec": run.spec_text}
    branch.next_round, branch.failure, branch.stale, branch.version = (
        "code",
        None,
        False,
        run.version,
    )
    branch.next_assignment = Assign(
        task=task,
        documents=documents,
        values={"feedback": "", "prompt": "", **values},
        ends=(Submit.NAME,),
        area="code",
        renew=renew,
        untouched=run.test_inputs.start if task == "build" else None,
    )


def dressed(run: Run, branch: Branch, assign: Assign) -> Assign:
    """The assignment as it goes out, with what may be disputed by then."""
    told = branch.last_result
    failing = told.failing if told and told.suite == run.test_inputs.suite else []
    undecided = [test for test in failing if not _why_not_heard(run, branch, test)]
    dispute: tuple[str, ...] = ()
    if reports.Dispute.NAME in run.cards["coder"].tools and _refusals(run, branch) < MAX_REFUSALS:
        dispute = (reports.Dispute.NAME,)
    news, branch.news = branch.news, ""
    return replace(
        assign,
        ends=(assign.ends[0], *dispute) if undecided else assign.ends[:1],
        also=() if undecided else dispute,
        subjects=failing,
        values=assign.values | {"news": news},
        node=branch.snapshot,
        version=branch.version,
    )


def _refusals(run: Run, branch: Branch) -> int:
    return sum(d.outcome == "refused" and d.branch == branch.id for d in run.disputes)


def _why_not_heard(run: Run, branch: Branch, test: str) -> str:
    """Why a dispute of `test` would be refused, if it would."""
    heard = [d for d in run.disputes if d.version == run.version and d.outcome != "refused"]
    if run.kind == "docs" and not test.startswith(PROMPT):
        return "A docs run changes no test."
    for dispute in (dispute for dispute in heard if dispute.test == test):
        if dispute.outcome in ("upheld", "corrected"):
            return f"The {dispute.ruled_by} has {dispute.outcome} it already."
        if dispute.outcome == "open" and dispute.branch == branch.id:
            return "It is waiting to be heard already."
    if len({dispute.test for dispute in heard}) >= MAX_DISPUTES:
        return f"A run hears disputes of at most {MAX_DISPUTES} tests."
    return ""


def _disputed(run: Run, branch: Branch, dispute: Disputed) -> Steps:
    dispute = replace(dispute, branch=branch.id, version=run.version)
    reason = dispute.reply or _why_not_heard(run, branch, dispute.test)
    if reason and _refusals(run, branch) + 1 == MAX_REFUSALS:
        reason += f" After {MAX_REFUSALS} refusals, this branch can dispute nothing more."
    if reason:
        run.disputes.append(replace(dispute, outcome="refused", reply=reason, ruled_by="runtime"))
        branch.news = f"Your dispute is refused. {reason}"
        yield notify_people(f"{branch.id}'s dispute of {dispute.test} is refused. {reason}")
    else:
        run.disputes.append(dispute)
        yield notify_people(said := f"{branch.id} disputes {dispute.test}.")
        yield Announce("test.disputed", said, branch=branch.id)


def start_line(run: Run, branch: Branch) -> None:
    """The first line of a version forks at its first failure. It repairs only if it cannot."""
    branch.round_limit = 1 if may_fork(run, branch) else 1 + rounds(run)
    send_to_work(run, branch, "build", renew=True)


def revive(run: Run, branch: Branch, task: str, prompt: str, *, allow: bool = False) -> None:
    """With `allow`, it carries on at the step that a guardrail held."""
    branch.move("active")
    branch.suspension, branch.abandoned, branch.suspension_to_restore = None, False, None
    if allow and branch.last_assignment:
        branch.next_round = "fork" if Fork.NAME in branch.last_assignment.ends else "code"
        branch.next_assignment, branch.failure = replace(branch.last_assignment, permit=True), None
    else:
        branch.rounds_since_resume, branch.round_limit = 0, rounds(run)
        send_to_work(run, branch, task, renew=task == "resume", prompt=prompt)


def test_again(branch: Branch, *, only: bool) -> None:
    """With `only`, it then goes back to the suspension that it had, unless its verdict turns."""
    branch.move("active")
    branch.suspension_to_restore, branch.suspension, branch.next_round = (
        branch.suspension if only else None,
        None,
        "test",
    )


def answered(run: Run, envelope: Envelope) -> Branch | None:
    """The branch whose round `envelope` answers, if it is still out."""
    out = (branch for branch in run.branches.values() if branch.round_id)
    return next((branch for branch in out if branch.round_id == envelope.answers), None)


def round_over(run: Run, done: RoundOver, envelope: Envelope) -> Steps:
    if not (branch := answered(run, envelope)):
        return
    did, changed = branch.next_round, done.tree != branch.tree
    branch.round_id, branch.next_round, branch.next_assignment = "", "", None
    branch.tree, branch.context = done.tree, done.context
    if changed:
        branch.tested = None
    if stuck := done.stuck:
        branch.failure, branch.reason, branch.suggestion = stuck, stuck.reason, stuck.suggestion
        if stuck.gave_up:
            branch.failure_note = stuck.reason
        run.note_guardrail_action(stuck)
    if done.directions and branch.tested:
        yield from _fork(run, branch, done)
        return
    if done.dispute:
        yield from _disputed(run, branch, done.dispute)
        if not branch.last_result:  # It has handed nothing in yet, so there is nothing to test.
            send_to_work(run, branch, "build")
            return
    if not done.directions:
        branch.summary = done.said or branch.summary
    tested = done.tested if done.tested and done.tested.is_under(run.test_inputs) else None
    if tested:
        # Testing the same files again, after a dispute, costs no round.
        counts = did == "code" or not branch.last_result or branch.last_result.tree != branch.tree
        branch.tested = branch.last_result = tested
        facts: Facts = {"passed": tested.passed, "failed": tested.failed}
        facts["verdict"] = "pass" if tested.ok else "fail"
        yield Announce("branch.tested", tested.summary(), facts, branch=branch.id)
        branch.rounds, branch.rounds_since_resume = (
            branch.rounds + counts,
            branch.rounds_since_resume + counts,
        )
    elif done.tested or not stuck or (changed and did == "code"):
        if branch.blocking_failure and (run.tester.busy or not run.testable):
            yield from hold(
                run, branch, branch.blocking_failure
            )  # People hear of it now, before any test.
        branch.next_round = "test"
        return
    yield from _weigh(run, branch, tested_now=bool(tested))


def _weigh(run: Run, branch: Branch, tested_now: bool) -> Steps:
    rest, branch.suspension_to_restore, stuck = branch.suspension_to_restore, None, branch.failure
    if rest and (branch.blocking_failure or (rest == "review") == branch.tests_pass):
        branch.move("suspended")
        branch.suspension = rest
    elif branch.blocking_failure:
        yield from hold(run, branch, branch.blocking_failure)
    elif tested_now and branch.tested and branch.tests_pass:
        count = branch.tested.passed
        reason = f"{counted(count, 'test')} passed, and none failed."
        if unverified := sorted({*branch.tested.unchecked, *branch.tested.copied}):
            reason += f" They do not verify criterion {', '.join(map(str, unverified))}."
        yield from suspend(run, branch, "review", reason, "Review it in the meeting.")
    elif stuck:
        yield from hold(run, branch, stuck)
    elif not branch.tested:
        yield from suspend(run, branch, "technical", branch.reason, NEXT_STEP)
    else:
        yield notify_people(f"{branch.id}: {branch.tested.summary()}.")
        yield from _go_on(run, branch, branch.tested.feedback)


def _go_on(run: Run, branch: Branch, feedback: str) -> Steps:
    if branch.rounds_since_resume < branch.round_limit:
        yield from put_on_side_chain(
            frozen(run, branch, branch.id, "side", "Before another repair.", "retry")
        )
        send_to_work(run, branch, "repair")
    elif may_fork(run, branch):
        branch.next_round = "fork"
        branch.next_assignment = Assign(
            task="propose",
            documents={"feedback": feedback},
            values={"width": str(width(run))},
            ends=(Fork.NAME,),
            area="code",
            read_only=True,
            width=width(run),
        )
    else:
        yield from give_up(run, branch)


def hold(run: Run, branch: Branch, stuck: AssignmentFailed) -> Steps:
    yield from suspend(run, branch, stuck.kind, stuck.reason, stuck.suggestion or NEXT_STEP)


def give_up(run: Run, branch: Branch) -> Steps:
    reason = f"Its tests still fail after {counted(branch.rounds_since_resume, 'round')}."
    yield from suspend(run, branch, "technical", reason, NEXT_STEP)


def _fork(run: Run, parent: Branch, done: RoundOver) -> Steps:
    parent.move("suspended")
    parent.suspension, parent.reason, parent.suggestion = "fork", done.said, ""
    parent.failure_note = done.said
    yield from node(run, parent, parent.id, done.said, kind="fork")
    names: list[str] = []
    for direction in done.directions:
        name = free_name(run, "b" if parent.id == MAIN else f"{parent.id}.")
        send_to_work(run, sprout(run, name, parent, direction), "follow", direction=direction)
        names.append(name)
    yield notify_people(said := f"{parent.id} forks into {', '.join(names)}.")
    yield Announce("branch.suspended", said, {"kind": "fork"}, branch=parent.id)


def free_name(run: Run, prefix: str) -> str:
    names = (f"{prefix}{number}" for number in range(1, len(run.branches) + 2))
    return next(name for name in names if name not in run.branches)


def sprout(run: Run, name: str, origin: Branch, direction: str) -> Branch:
    """A new branch with the files and the context of `origin`."""
    run.branches[name] = Branch(
        id=name,
        parent=origin.id,
        depth=origin.depth + 1,
        direction=direction,
        snapshot=origin.snapshot,
        tree=origin.tree,
        context=origin.context,
        last_result=origin.last_result,
        round_limit=rounds(run),
        version=origin.version,
        stale=origin.version != run.version,
    )
    return run.branches[name]


def suspend(run: Run, branch: Branch, kind: Suspension, reason: str, suggestion: str) -> Steps:
    branch.move("suspended")
    branch.round_id, branch.next_round, branch.next_assignment, branch.suspension_to_restore = (
        "",
        "",
        None,
        None,
    )
    branch.suspension, branch.reason, branch.suggestion = kind, reason, suggestion
    branch.needs_ruling = kind in ("technical", "risk")
    yield from node(run, branch, branch.id, reason, kind)
    why = SUSPENSION_WORDS[kind]
    yield notify_people(f"{branch.id} is suspended ({why}): {reason} {suggestion}".strip())
    yield Announce("branch.suspended", reason, {"kind": kind}, branch=branch.id)
    if suggestion:
        yield Remind(
            f"overdue/{branch.id}", run.settings.limits.remind_after, Waited(branch.snapshot)
        )
    else:  # A person stopped it.
        yield Cancel(f"overdue/{branch.id}")


def overdue(run: Run, waited: Waited, envelope: Envelope) -> Steps:
    """While its siblings go on. A meeting has its own reminder."""
    branch = run.branches[envelope.slot.partition("/")[2]]
    waits = branch.snapshot == waited.snapshot and not (branch.live or branch.abandoned)
    if waits and run.state in ("executing", "checkpoint"):
        said = f"{branch.id} is still suspended. To decide now: folkmoot meeting open {run.id}"
        yield notify_people(said, Priority.HIGH)
        yield Announce("branch.overdue", said, branch=branch.id)


def crashed(run: Run, branch: Branch, reason: str) -> Steps:
    """Its actor cannot report. Its siblings go on."""
    yield Send(run.address("coder", branch.id), Stop())
    yield Send(run.address("branch", branch.id), Stop())
    yield from suspend(run, branch, "technical", reason, "See the log, then resume it.")
