"""The rules for the pm and the tester: assign, check, and send back."""

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.text import clip
from ...agents.control_tools.reports import HANDS_IN, Dispute
from ...agents.messages import Assign, Block, notify_people, spawn_agent
from ...kernel.envelope import Envelope
from ...kernel.instructions import Announce, Send, Start
from ...verdicts.effects import CheckSpec, CheckTests, Rejected
from .. import briefing, hand_ins
from ..branches.records import SUSPENSION_WORDS
from ..records import SPECIFIERS, Run, Steps
from ..snapshot_tree import AREAS, add_node
from ..verifying import names
from .records import SentBack

MAX_SENT_BACK = 20
HOW_TO_CHOOSE_A_KIND = (
    "The kind is change if behaviour is added or changed, refactor if it must stay the same, "
    "and docs if no code is touched."
)


def _required_kind(run: Run) -> str:
    """Return the kind that the spec must have, or "" if the pm chooses."""
    if run.verification:
        return ""
    if run.kind == "change" and run.has_unapplied_code:  # The spec covers that code too.
        return "change"
    has_grown = run.latest_version.requirement != run.versions[0].requirement
    return "" if run.version and has_grown else run.meta.requested_kind


def assign(
    run: Run,
    role: str,
    task: str,
    *,
    values: dict[str, str] | None = None,
    documents: dict[str, str] | None = None,
    renew: bool = False,
    ends: tuple[str, ...] = (),
) -> Steps:
    """Give a specifier a task. One that has no context starts from the beginning instead."""
    specifier = run.specifier(role)
    if role == "pm":
        specifier.tree = run.test_inputs.start
    kind = _required_kind(run)
    assignment = Assign(
        task=task,
        values=(values or {}) | {"kind": f"The kind is {kind}." if kind else HOW_TO_CHOOSE_A_KIND},
        documents=documents or {},
        ends=ends or (HANDS_IN[role],),
        area=AREAS[role],
        renew=renew,
    )
    is_answering = ends or run.checks.wants_new_cases
    if role == "tester" and not is_answering and run.may_dispute(""):
        assignment = replace(assignment, also=(Dispute.NAME,))
    if not specifier.context:
        assignment = _as_first_assignment(run, role, assignment)
    yield from _send(run, role, assignment)


def _as_first_assignment(run: Run, role: str, assignment: Assign) -> Assign:
    is_bare = run.test_inputs.start == trees.EMPTY
    assignment = replace(assignment, bare=is_bare, postscript=names.briefing_for(run, role))
    if role == "pm":
        documents = {"requirement": run.latest_version.requirement}
        return replace(assignment, task="write-spec", documents=documents)
    documents = {"spec": run.spec_text}
    first = replace(assignment, task="write-tests", documents=documents, untouched=run.tester.tree)
    return briefing.with_fork_point(run, role, first)


def _send(run: Run, role: str, assignment: Assign) -> Steps:
    specifier = run.specifier(role)
    specifier.stage = "working"
    specifier.request_id = run.new_id()
    specifier.last_assignment = assignment
    specifier.reason = ""
    specifier.guardrail_action = ""
    if assignment.renew:
        specifier.tries = 0
    assignment = replace(assignment, values=assignment.values | {"news": specifier.news})
    specifier.news = ""
    assignment = replace(
        briefing.with_requirement(run, run.cards[role], assignment),
        tree=specifier.tree,
        context=specifier.context,
        version=run.latest_version.number,
        node=specifier.snapshot or run.meta.root,
    )
    if role == "tester":
        assignment = hand_ins.ask_of_tester(run, assignment)
    yield spawn_agent(run.address(role), run.cards[role])
    yield Send(run.address(role), assignment, id=specifier.request_id)


def rewrite_spec(run: Run, task: str, values: dict[str, str]) -> Steps:
    """Send the same draft back to the pm."""
    run.latest_version.step = "writing"
    yield from assign(run, "pm", task, values=values, renew=True)


def revise_tests(run: Run) -> Steps:
    """Have the tester bring its tests into line with the active spec, or write the first ones."""
    yield from assign(run, "tester", "revise-tests", documents={"spec": run.spec_text}, renew=True)


def resume(run: Run, role: str, prompt: str, *, allow: bool) -> Steps:
    """Send a specifier back to work. With `allow`, it carries on at the step that was held."""
    specifier = run.specifier(role)
    last = specifier.last_assignment
    if allow and last:
        yield from _send(run, role, replace(last, permit=True))
    else:
        values = {"feedback": specifier.reason, "prompt": prompt}
        ends = last.ends if last and specifier.stage == "stuck" else ()
        yield from assign(run, role, "resume", values=values, renew=True, ends=ends)


def role_answering(run: Run, envelope: Envelope) -> str:
    """Return the specifier whose open assignment `envelope` answers, or "" if there is none."""
    for role in SPECIFIERS:
        specifier = run.specifier(role)
        if specifier.stage == "working" and specifier.request_id == envelope.answers:
            return role
    return ""


def check_handed_in_work(run: Run) -> Steps:
    """Start the checks that are due, each in a slot that is named after the specifier's role."""
    for role in SPECIFIERS:
        if run.specifier(role).stage == "handed_in":
            run.specifier(role).stage = "checking"
            yield Start(role, _check_for(run, role))


def _check_for(run: Run, role: str) -> CheckSpec | CheckTests:
    tester_sees_start = run.cards["tester"].may_read("start")
    if role == "pm":
        return CheckSpec(
            inputs=run.test_inputs,
            parallel=run.settings.tests.parallel,
            handed_in=run.pm.handed_in,
            kind=_required_kind(run),
            tester_sees_start=tester_sees_start,
            tests=run.checks.last_suite,
            is_applied=not run.has_unapplied_code,
        )
    return CheckTests(
        inputs=run.test_inputs,
        parallel=run.settings.tests.parallel,
        handed_in=run.tester.handed_in,
        tree=run.tester.tree,
        tester_sees_start=tester_sees_start,
        was_sent_back=run.tester.tries > 0,
    )


def on_rejected(run: Run, rejected: Rejected, envelope: Envelope) -> Steps:
    """Send the work back to its specifier, or suspend a specifier that has used its attempts."""
    role = envelope.slot
    specifier = run.specifier(role)
    work = AREAS[role]  # "spec" or "tests".
    problems = rejected.problems
    specifier.tries += 1
    if specifier.tries >= run.cards[role].temperament.attempts:
        _record_sent_back(run, role, problems)
        reason = f"It could not fix its {work} in {specifier.tries} tries:\n{problems}"
        yield from suspend(run, role, reason)
    else:
        yield from note_sent_back(run, role, problems)
        yield from assign(run, role, f"mend-{work}", values={"problems": problems})


def note_sent_back(run: Run, role: str, problems: str) -> Steps:
    """Tell people, and the meeting, why a specifier's work goes back to it."""
    _record_sent_back(run, role, problems)
    yield notify_people(f"The check sent the {AREAS[role]} back to the {role}:\n{problems}")


def _record_sent_back(run: Run, role: str, problems: str) -> None:
    run.checks.sent_back.append(SentBack(role, run.latest_version.number, clip(problems, 2000)))
    del run.checks.sent_back[:-MAX_SENT_BACK]


def suspend(run: Run, role: str, reason: str, kind: Block = "technical") -> Steps:
    specifier = run.specifier(role)
    if role == "tester" and run.checks.wants_new_cases:
        run.checks.wants_new_cases = False
        if kind == "technical" and not specifier.guardrail_action:  # Its earlier tests stand.
            specifier.stage = "done"
            specifier.tree = specifier.checked_tree
            yield notify_people(f"The tester added no cases. {reason}")
            return
    specifier.stage = "stuck"
    specifier.reason = reason
    specifier.suspension = kind
    yield from add_node(run, role, reason, kind)
    yield notify_people(f"The {role} is suspended ({SUSPENSION_WORDS[kind]}): {reason}")
    yield Announce("agent.suspended", reason, {"kind": kind, "role": role})
