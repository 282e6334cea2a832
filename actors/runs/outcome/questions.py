"""The questions of a meeting: the agents' own, and those that people put to them.

An agent's question comes with its hand-in. The coder answers the tester's with its next hand-in,
if it makes one. Any other stays open until a person puts it. No agent is told an answer.
"""

import re

from ....storage.db.database import numbered
from ....storage.db.store import Store
from ....storage.text import clip
from ...agents.control_tools.reports import Question, Reply
from ...agents.messages import Assign
from ...kernel import documents
from ...kernel.envelope import Envelope, Refusal, Refused
from ...kernel.instructions import Announce, Put, Send
from ...meetings.records import MEETINGS, QUESTIONS, Ask, Exchange
from ...verdicts.feedback import LeakFilter
from ...verdicts.records import load_suite
from .. import consults
from ..branches.records import Branch
from ..decision_log import add_to_decision_log
from ..records import Consult, Run, Steps
from ..spec.records import Specifier

MAX_QUESTIONS = 1000
# Of the agents' own, which the run's record holds.
MAX_KEPT_EXCHANGES = 50
MAX_KEPT_ANSWER = 3000
# A number, or what is in quotes or in a call's brackets.
_VALUE = re.compile(r"""\d+(?:\.\d+)?|"[^"]+"|(?<!\w)'[^']+'|`[^`]+`|(?<=\w)\([^)]+\)""")


def take_testers_questions(run: Run, store: Store) -> None:
    """Pick the questions that the coder may hear: those with no line, name or value of a test."""
    if run.questions.suite == run.test_inputs.suite:
        return
    run.questions.suite = run.test_inputs.suite
    run.questions.for_coder = []
    suite = load_suite(store, run.test_inputs.suite)
    if not suite.questions or not run.settings.meetings.questions:
        return
    spec = documents.load(store, run.spec_text, str)
    leak_filter = LeakFilter.over(store, suite.files, spec, ())
    public_values = {value.strip("`") for value in _VALUE.findall(spec)}
    public_values.update(re.findall(r"\w+", spec))
    for question in suite.questions:
        values = {value.strip("`") for value in _VALUE.findall(question)}
        if values <= public_values and leak_filter.masked(question) == question:
            run.questions.for_coder.append(question)


def take_coders_answers(run: Run, branch: Branch, answers: list[str]) -> Steps:
    """Too few or too many answers cannot be matched, so they leave the questions open."""
    if len(answers) != len(branch.coder.questions):
        return
    for question, answer in zip(branch.coder.questions, answers, strict=True):
        if answer.strip():
            now = run.bookkeeping.now
            exchange = Exchange("tester", branch.id, now, question, clip(answer, MAX_KEPT_ANSWER))
            _keep(run, exchange)
            yield from _log(run, exchange, run.address("tester"), meeting="")


def take_supervisors_questions(run: Run, subject: str, questions: list[Question]) -> None:
    """Keep them for people. The supervisor has read one side's work, so no agent is told them."""
    if not run.settings.meetings.questions:
        return
    for question in questions:
        to = subject if question.to == "coder" and subject in run.branches else question.to
        _keep(run, Exchange("supervisor", to, run.bookkeeping.now, question.text, ""))


def _keep(run: Run, exchange: Exchange) -> None:
    run.questions.exchanges.append(exchange)
    del run.questions.exchanges[:-MAX_KEPT_EXCHANGES]


def on_ask(store: Store, run: Run, question: Ask, envelope: Envelope) -> Steps:
    """Put a person's question to an agent as it was when the meeting was called."""
    with store.read() as txn:
        meeting = MEETINGS.get(txn, question.meeting)
    if not meeting or meeting.run != run.id:
        raise Refusal(f"This run has no meeting {question.meeting[:40]}.")
    if run.questions.count >= MAX_QUESTIONS:
        raise Refusal(f"A run takes at most {MAX_QUESTIONS} questions.")

    frozen = documents.load(store, meeting.materials, Run)
    present = frozen.who_can_answer()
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
    yield from _put_question(run, present[name], consult)


def _put_question(run: Run, agent: Specifier | Branch, consult: Consult) -> Steps:
    """A copy answers, from its own frozen files and context, and hears no other exchange."""
    run.questions.count += 1
    assignment = Assign(
        task="question",
        values={"question": consult.text},
        tree=agent.tree,
        context=agent.context,
        ends=(Reply.NAME,),
        area="evidence",
        at_once=True,
    )
    card = run.cards["coder" if isinstance(agent, Branch) else consult.subject]
    yield from consults.start(run, card, f"ask-{run.questions.count}", assignment, consult)


def take_reply(run: Run, consult: Consult, reply: Reply | str) -> Steps:
    """Pass a copy's answer to the person who asked, and add it to the meeting's record."""
    if isinstance(reply, str):
        refused = Refused(f"{consult.subject} did not answer. {reply}")
        yield Send(consult.asker, refused, answers=consult.request_id)
        return
    exchange = Exchange(
        by=consult.asker,
        to=consult.subject,
        time=run.bookkeeping.now,
        question=consult.text,
        answer=reply.text,
    )
    run.bookkeeping.serial += 1
    yield Put(QUESTIONS, f"{consult.meeting}|{numbered(run.bookkeeping.serial)}", exchange)
    yield Send(consult.asker, exchange, answers=consult.request_id)
    yield from _log(run, exchange, consult.asker, consult.meeting)


def _log(run: Run, exchange: Exchange, asker: str, meeting: str) -> Steps:
    """File an exchange where no coder or tester can read it."""
    yield Announce("meeting.asked", f"{asker} asked {exchange.to}.", {"meeting": meeting})
    yield add_to_decision_log(
        run,
        "question",
        f"{exchange.question}\n{exchange.answer}",
        by=asker,
        branch=exchange.to if exchange.to in run.branches else "",
        meeting=meeting,
    )
