"""The rules for the pm and the tester: assign, check, and send back."""

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.text import clip
from ...agents.control_tools.reports import HANDS_IN
from ...agents.messages import Assign, Block, notify_people, spawn_agent
from ...kernel.envelope import Envelope
from ...kernel.instructions import Announce, Send, Start
from ...verdicts.effects import CheckSpec, CheckTests, Rejected
from ..records import AUTHORS, SUSPENSION_WORDS, Run, SentBack
from ..snapshot_tree import AREAS, Steps, node

MAX_SENT_BACK = 20
KINDS = (
    "The kind is change if behaviour is added or changed, refactor if it must stay the same, "
    "and docs if no code is touched."
)


def _kind(run: Run) -> str:
    """A spec is always whole, so a run that has changed behaviour stays a change."""
    return "change" if run.kind == "change" else "" if run.version else run.requested_kind


def assign(
    run: Run,
    role: str,
    task: str,
    values: dict[str, str],
    documents: dict[str, str] | None = None,
    *,
    renew: bool = False,
    ends: tuple[str, ...] = (),
) -> Steps:
    """An author with no context starts from the requirement or the spec, whatever the task."""
    author, is_pm = run.author(role), role == "pm"
    kind = f"The kind is {_kind(run)}." if _kind(run) else KINDS
    author.tree = run.test_inputs.start if is_pm else author.tree
    work = Assign(
        task=task,
        values=values | {"kind": kind},
        documents=documents or {},
        ends=ends or (HANDS_IN[role],),
        area=AREAS[role],
        renew=renew,
    )
    if not author.context:
        given = (
            {"requirement": run.latest_version.requirement} if is_pm else {"spec": run.spec_text}
        )
        task = "write-spec" if is_pm else "write-tests"
        work = replace(work, task=task, documents=given, untouched=None if is_pm else author.tree)
    work = replace(work, bare=run.test_inputs.start == trees.EMPTY and not author.context)
    yield from _send(run, role, work)


def _send(run: Run, role: str, work: Assign) -> Steps:
    author = run.author(role)
    author.stage, author.request_id, author.reason, author.last_assignment = (
        "working",
        run.new_id(),
        "",
        work,
    )
    author.guardrail_action = ""
    author.tries = 0 if work.renew else author.tries
    place = {"tree": author.tree, "context": author.context, "version": run.latest_version.number}
    yield spawn_agent(run.address(role), run.cards[role])
    work = replace(work, **place, node=author.snapshot or run.root)
    yield Send(run.address(role), work, id=author.request_id)


def resume(run: Run, role: str, prompt: str, *, allow: bool) -> Steps:
    author = run.author(role)
    if allow and author.last_assignment:
        yield from _send(run, role, replace(author.last_assignment, permit=True))
    else:
        values = {"feedback": author.reason, "prompt": prompt}
        ends = (
            author.last_assignment.ends
            if author.last_assignment and author.stage == "stuck"
            else ()
        )
        yield from assign(run, role, "resume", values, renew=True, ends=ends)


def role_of(run: Run, envelope: Envelope) -> str:
    """The author whose assignment `envelope` answers, if it is still out."""
    out = (r for r in AUTHORS if run.author(r).stage == "working")
    return next((role for role in out if run.author(role).request_id == envelope.answers), "")


def check(run: Run, role: str) -> Steps:
    author, given = run.author(role), (run.test_inputs, run.settings.tests.parallel)
    sees_start = run.cards["tester"].may_read("start")
    author.stage = "checking"
    if role == "pm":
        yield Start(
            role, CheckSpec(*given, author.handed_in, _kind(run), sees_start, run.last_suite)
        )
    else:
        yield Start(role, CheckTests(*given, author.handed_in, author.tree, sees_start))


def rejected(run: Run, rejection: Rejected, envelope: Envelope) -> Steps:
    role = envelope.slot
    author, work = run.author(role), AREAS[role]
    author.tries += 1
    run.sent_back.append(SentBack(role, run.latest_version.number, clip(rejection.problems, 2000)))
    del run.sent_back[:-MAX_SENT_BACK]
    if author.tries >= run.cards[role].temperament.attempts:
        reason = f"It could not fix its {work} in {author.tries} tries:\n{rejection.problems}"
        yield from suspend(run, role, reason)
    else:
        yield notify_people(f"The check sent the {work} back to the {role}:\n{rejection.problems}")
        yield from assign(run, role, f"mend-{work}", {"problems": rejection.problems})


def suspend(run: Run, role: str, reason: str, kind: Block = "technical") -> Steps:
    author = run.author(role)
    if role == "tester" and run.wants_new_cases:
        run.wants_new_cases = False
        if kind == "technical" and not author.guardrail_action:  # Its earlier tests stand.
            author.stage = "done"
            author.tree = author.checked_tree
            yield notify_people(f"The tester added no cases. {reason}")
            return
    author.stage, author.reason, author.suspension = "stuck", reason, kind
    yield from node(run, author, role, reason, kind)
    yield notify_people(f"The {role} is suspended ({SUSPENSION_WORDS[kind]}): {reason}")
    yield Announce("agent.suspended", reason, {"kind": kind, "role": role})
