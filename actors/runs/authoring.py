"""The rules for the pm and the tester: assign, check, and send back or settle."""

from msgspec.structs import replace

from ..agents.messages import Assign, Reported, hire
from ..agents.reports import Spec, SubmitTests
from ..kernel.envelope import Envelope
from ..kernel.instructions import Announce, Send, Start
from ..testing.effects import CheckSpec, CheckTests, Rejected, SpecSettled, SuiteSettled
from .common import Steps, node, tell
from .records import Run

ROLES = ("pm", "tester")
HANDS_IN = {"pm": (Spec.NAME, "spec"), "tester": (SubmitTests.NAME, "tests")}
KINDS = (
    "The kind is change if behaviour is added or changed, refactor if it must stay the same, "
    "and docs if no code is touched."
)


def assign(run: Run, role: str, task: str, values: dict[str, str], *, renew: bool = False) -> Steps:
    """An author with no context yet is given its workspace and its documents too."""
    author, (tool, area) = run.author(role), HANDS_IN[role]
    work = Assign(task=task, values=values, ends=(tool,), area=area, renew=renew)
    if not author.context:
        is_pm = role == "pm"
        kind = f"The kind is {run.asked_kind}." if run.asked_kind else KINDS
        author.tree = run.grounds.start if is_pm else run.tester_tree
        work = replace(
            work,
            task="write-spec" if is_pm else "write-tests",
            documents={"requirement": run.requirement} if is_pm else {"spec": run.spec_text},
            values={"kind": kind},
            tree=author.tree,
            context="",
            untouched=None if is_pm else author.tree,
        )
    author.stage, author.ticket, author.reason = "working", run.ticket(), ""
    author.tries = 0 if renew else author.tries
    yield hire(run.address(role), run.cards[role])
    yield Send(run.address(role), work, id=author.ticket)


def role_of(run: Run, envelope: Envelope) -> str:
    """The author whose assignment `envelope` answers, if it is still out."""
    out = (r for r in ROLES if run.author(r).stage == "working")
    return next((role for role in out if run.author(role).ticket == envelope.answers), "")


def reported(run: Run, report: Reported, envelope: Envelope) -> Steps:
    if role := role_of(run, envelope):
        author = run.author(role)
        author.stage, author.handed_in = "handed_in", envelope.ref
        author.tree, author.context = report.tree, report.context
    yield from ()


def check(run: Run, role: str) -> Steps:
    author, parallel = run.author(role), run.setup.tests.parallel
    sees_start = run.cards["tester"].may_read("start")
    author.stage = "checking"
    if role == "pm":
        yield Start(
            role, CheckSpec(run.grounds, parallel, author.handed_in, run.asked_kind, sees_start)
        )
    else:
        yield Start(
            role, CheckTests(run.grounds, parallel, author.handed_in, author.tree, sees_start)
        )


def rejected(run: Run, rejection: Rejected, envelope: Envelope) -> Steps:
    role = envelope.slot
    author, work = run.author(role), HANDS_IN[role][1]
    author.tries += 1
    if author.tries >= run.cards[role].temperament.attempts:
        reason = f"It could not mend its {work} in {author.tries} tries:\n{rejection.problems}"
        yield from suspend(run, role, reason)
    else:
        yield tell(f"The check sent the {work} back to the {role}.")
        yield from assign(run, role, f"mend-{work}", {"problems": rejection.problems})


def suspend(run: Run, role: str, reason: str) -> Steps:
    author = run.author(role)
    author.stage, author.reason = "stuck", reason
    yield node(run, author, role, reason, "technical")
    yield tell(f"The {role} is suspended: {reason}")
    yield Announce("agent.suspended", reason, {"kind": "technical", "role": role})


def spec_settled(run: Run, settled: SpecSettled, envelope: Envelope) -> Steps:
    run.grounds = replace(run.grounds, spec=settled.spec)
    run.spec_text, run.kind, run.tester_tree = settled.text, settled.kind, settled.tester_tree
    run.pm.stage = "done"
    yield node(run, run.pm, "pm", "The spec", "spec")
    yield tell(f"The spec is written: a {settled.kind}, with {settled.criteria} criteria.")


def suite_settled(run: Run, settled: SuiteSettled, envelope: Envelope) -> Steps:
    run.grounds = replace(run.grounds, suite=settled.suite)
    run.tester.stage = "done"
    yield node(run, run.tester, "tester", "The blind tests", "tests")
    yield tell(f"{settled.tests} blind tests are ready.")
    for branch in run.branches.values():
        if branch.state == "suspended" and branch.wants == "test" and not branch.abandoned:
            branch.move("active")
            branch.suspension = None
