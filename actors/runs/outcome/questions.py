"""What the agents say to a meeting: explanations, their own questions, and answers.

Each comes from a copy that is thrown away, and is filed where no coder or tester can read it.
"""

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.database import numbered
from ....storage.db.store import Store
from ....storage.text import clip, path_text
from ...agents.control_tools.reports import Explain, RaiseQuestions, Reply
from ...agents.messages import Assign
from ...kernel import documents
from ...kernel.envelope import Envelope, Refusal, Refused
from ...kernel.instructions import Announce, Put, Send
from ...meetings.records import MEETINGS, QUESTIONS, Ask, Exchange
from ...parsing.languages import SUFFIXES
from ...settings import runner_profiles
from ...verdicts.feedback import LeakFilter
from ...verdicts.records import load_suite
from .. import consults
from ..branches.records import Branch, ExplanationState
from ..decision_log import add_to_decision_log
from ..records import Consult, Run, Steps
from ..spec.records import Specifier

MAX_QUESTIONS = 1000
MAX_EXPLAINED = 30
MAX_KEPT_ANSWER = 3000  # Of an answer to an agent, which the run's own record holds.


def prepare_meeting(run: Run, store: Store) -> Steps:
    """Have the furthest branch explained and asked about, once for its files and the tests."""
    branch = run.furthest_branch(run.version)
    if not branch or not branch.tested or run.holding:
        return
    yield from ask_for_explanation(run, store, branch)
    work = f"{branch.tree} {run.test_inputs.suite}"
    if work == run.questions.work:
        return
    run.questions.work = work
    run.questions.exchanges = []
    if not run.settings.meetings.questions:
        return
    yield from _put_testers_questions(run, store, branch)
    if run.settings.suspension.cognitive or run.settings.suspension.powers:
        yield from _ask_supervisor_for_questions(run, branch)


def is_preparing_meeting(run: Run) -> bool:
    """Whether the agents are still explaining, asking or answering each other."""
    return any(
        consult.purpose in ("explain", "inquiry", "question") and not consult.meeting
        for consult in run.consults.values()
    )


def ask_for_explanation(run: Run, store: Store, branch: Branch) -> Steps:
    """Have a copy of the coder explain each module that it changed, once for these files."""
    if not run.settings.meetings.explain or not branch.context:
        return
    if branch.explanation.tree == branch.tree:
        return
    branch.explanation = ExplanationState(tree=branch.tree)
    yield from consults.dismiss(run, "explain", subject=branch.id)
    modules = _changed_modules(run, store, branch)[:MAX_EXPLAINED]
    if not modules:
        return
    assignment = Assign(
        task="explain",
        values={"modules": "\n".join(modules)},
        tree=branch.tree,
        context=branch.context,
        ends=(Explain.NAME,),
        area="evidence",
        subjects=modules,
    )
    consult = Consult("explain", subject=branch.id)
    yield from consults.start(run, run.cards["coder"], f"{branch.id}-why", assignment, consult)


def _changed_modules(run: Run, store: Store, branch: Branch) -> list[str]:
    profile = runner_profiles.of(run.settings.tests)
    paths = [
        path_text(change.path)
        for change in trees.diff(store, run.test_inputs.start, branch.tree)
        if trees.leaf(change.new) and not profile.is_test(change.path)
    ]
    return [path for path in paths if path.endswith(SUFFIXES)]


def take_explanation(run: Run, consult: Consult, report: Explain | str) -> Steps:
    if isinstance(report, Explain):
        text = "\n".join(f"{m.path}: {m.duty} {m.evidence}" for m in report.modules)
        yield add_to_decision_log(
            run, "explanation", text, by=consult.address, branch=consult.subject
        )
        yield Announce("branch.explained", "", branch=consult.subject)


def _put_testers_questions(run: Run, store: Store, branch: Branch) -> Steps:
    """Ask the coder the tester's questions, with whatever they quote of the tests taken out."""
    suite = load_suite(store, run.test_inputs.suite)
    if not suite.questions:
        return
    leak_filter = LeakFilter.over(store, suite.files, documents.load(store, run.spec_text, str), ())
    for question in suite.questions:
        masked = leak_filter.masked(question)
        if masked is None:  # People see it, unanswered.
            continue
        consult = Consult("question", subject=branch.id, asker=run.address("tester"), text=question)
        yield from _put_question(run, branch, consult, masked)


def _ask_supervisor_for_questions(run: Run, branch: Branch) -> Steps:
    """The supervisor is told counts alone: a failure's message could carry code to the tester."""
    counts = [
        f"- {b.id}: {b.tested.passed} passed, {b.tested.failed} failed"
        for b in run.branches.values()
        if b.tested and not b.stale
    ]
    assignment = Assign(
        task="inquire",
        documents={"spec": run.spec_text},
        values={"branches": "\n".join(counts), "branch": branch.id},
        tree=trees.EMPTY,
        context="",
        ends=(RaiseQuestions.NAME,),
        area="evidence",
    )
    card = replace(run.cards["supervisor"], reads=("requirement", "spec"))
    consult = Consult("inquiry", subject=branch.id)
    yield from consults.start(run, card, "meeting", assignment, consult)


def take_supervisors_questions(run: Run, inquiry: Consult, report: RaiseQuestions | str) -> Steps:
    """The supervisor has seen neither code nor tests, so its words can go to anyone."""
    if isinstance(report, str):
        return
    for question in report.questions:
        if question.to == "coder":
            name = inquiry.subject
            agent = run.branches[name]
        else:
            name = question.to
            agent = run.specifier(name)
        if agent.context:
            asker = run.address("supervisor")
            consult = Consult("question", subject=name, asker=asker, text=question.text)
            yield from _put_question(run, agent, consult, question.text)


def on_ask(store: Store, run: Run, question: Ask, envelope: Envelope) -> Steps:
    """Put a person's question to an agent as it was when the meeting was called."""
    with store.read() as txn:
        meeting = MEETINGS.get(txn, question.meeting)
    if not meeting or meeting.run != run.id:
        raise Refusal(f"This run has no meeting {question.meeting[:40]}.")
    if run.questions.count >= MAX_QUESTIONS:
        raise Refusal(f"A run takes at most {MAX_QUESTIONS} questions.")

    frozen = documents.load(store, meeting.materials, Run)
    everyone = {"pm": frozen.pm, "tester": frozen.tester, **frozen.branches}
    present = {name: agent for name, agent in everyone.items() if agent.context}
    coders = [name for name in present if name in frozen.branches]
    name = question.agent.removeprefix("coder/")
    if name == "coder" and len(coders) == 1:
        name = coders[0]
    if name not in present:
        names = ", ".join(present) or "nobody, since no agent has reported yet"
        raise Refusal(f"Nobody called {name!r} is in this meeting.", f"You can ask: {names}.")
    consult = Consult(
        "question",
        subject=name,
        asker=envelope.sender,
        request_id=envelope.id,
        text=question.text,
        meeting=meeting.id,
    )
    yield from _put_question(run, present[name], consult, question.text)


def _put_question(run: Run, agent: Specifier | Branch, consult: Consult, text: str) -> Steps:
    """A copy answers, from its own frozen files and context, and hears no other exchange."""
    run.questions.count += 1
    assignment = Assign(
        task="question",
        values={"question": text},
        tree=agent.tree,
        context=agent.context,
        ends=(Reply.NAME,),
        area="evidence",
        at_once=bool(consult.meeting),
    )
    card = run.cards["coder" if isinstance(agent, Branch) else consult.subject]
    yield from consults.start(run, card, f"ask-{run.questions.count}", assignment, consult)


def take_reply(run: Run, consult: Consult, reply: Reply | str) -> Steps:
    """An agent that asked is not told the answer, which could carry the other side's work."""
    answer = reply.text if isinstance(reply, Reply) else ""
    exchange = Exchange(
        by=consult.asker,
        to=consult.subject,
        time=run.bookkeeping.now,
        question=consult.text,
        answer=answer,
    )
    if not consult.meeting:
        role = consult.asker.partition("/")[0]
        run.questions.exchanges.append(
            replace(exchange, by=role, answer=clip(answer, MAX_KEPT_ANSWER))
        )
    elif answer:
        run.bookkeeping.serial += 1
        yield Put(QUESTIONS, f"{consult.meeting}|{numbered(run.bookkeeping.serial)}", exchange)
        yield Send(consult.asker, exchange, answers=consult.request_id)
    else:
        refused = Refused(f"{consult.subject} did not answer. {reply}")
        yield Send(consult.asker, refused, answers=consult.request_id)
    if answer:
        text = f"{consult.asker} asked {consult.subject}."
        yield Announce("meeting.asked", text, {"meeting": consult.meeting})
        yield add_to_decision_log(
            run,
            "question",
            f"{consult.text}\n{answer}",
            by=consult.asker,
            branch=consult.subject if consult.subject in run.branches else "",
            meeting=consult.meeting,
        )
