"""What the agents say to a meeting: explanations, their own questions, and answers.

Each comes from a copy that is thrown away, and is filed where no coder or tester can read it.
"""

from ....storage.content import trees
from ....storage.db.database import numbered
from ....storage.db.store import Store
from ....storage.text import clip, path_text
from ...agents.control_tools.reports import Explain, RaiseQuestions, Reply
from ...agents.messages import Assign
from ...evidence.languages import SUFFIXES
from ...kernel import documents
from ...kernel.envelope import Envelope, Refusal, Refused
from ...kernel.instructions import Announce, Put, Send
from ...meetings.records import MEETINGS, QUESTIONS, Ask, Exchange
from ...settings import runner_profiles
from ...verdicts.feedback import LeakFilter
from ...verdicts.records import load_suite
from .. import consults
from ..branches import supervisor
from ..records import Author, Branch, Consult, Run
from ..snapshot_tree import Steps, archive

MAX_QUESTIONS = 1000
MAX_EXPLAINED = 30
MAX_KEPT = 3000  # Of an answer to an agent, which the run's own record holds.


def explain(run: Run, store: Store, branch: Branch) -> Steps:
    if (
        not run.settings.meetings.explain
        or branch.explained_tree == branch.tree
        or not branch.context
    ):
        return
    branch.explained_tree, branch.explanation = branch.tree, ""
    yield from consults.dismiss(run, "explain", about=branch.id)
    changes = trees.diff(store, run.test_inputs.start, branch.tree)
    profile = runner_profiles.of(run.settings.tests)
    paths = (
        path_text(c.path) for c in changes if trees.leaf(c.new) and not profile.is_test(c.path)
    )
    if modules := [path for path in paths if path.endswith(SUFFIXES)][:MAX_EXPLAINED]:
        assign = Assign(
            task="explain",
            values={"modules": "\n".join(modules)},
            tree=branch.tree,
            context=branch.context,
            ends=(Explain.NAME,),
            area="evidence",
            subjects=modules,
        )
        about = Consult("explain", branch.id)
        yield from consults.consult(run, run.cards["coder"], f"{branch.id}-why", assign, about)


def explained(run: Run, about: Consult, said: Explain | str) -> Steps:
    if isinstance(said, Explain):
        text = "\n".join(f"{m.path}: {m.duty} {m.evidence}" for m in said.modules)
        yield archive(run, "explanation", "evidence", about.address, text, about.subject)
        yield Announce("branch.explained_tree", "", branch=about.subject)


def prepare(run: Run, store: Store) -> Steps:
    """Before a meeting, the furthest branch is explained and asked about, once for its work."""
    branch = run.furthest_branch(run.version)
    if not branch or not branch.tested or run.holding:
        return
    yield from explain(run, store, branch)
    if (work := f"{branch.tree} {run.test_inputs.suite}") == run.questioned_work:
        return
    run.questioned_work, run.exchanges = work, []
    if not run.settings.meetings.questions:
        return
    suite = load_suite(store, run.test_inputs.suite)
    if suite.questions:
        screen = LeakFilter.over(store, suite.files, documents.load(store, run.spec_text, str), ())
        for text in suite.questions:
            if (heard := screen.masked(text)) is not None:  # People see it, unanswered.
                about = Consult("question", branch.id, run.address("tester"), text=text)
                yield from _put(run, branch, about, heard)
    if run.settings.suspension.cognitive or run.settings.suspension.powers:
        yield from supervisor.inquire(run, branch)


def raised(run: Run, about: Consult, said: RaiseQuestions | str) -> Steps:
    """The supervisor has seen neither code nor tests, so its words can go to anyone."""
    for query in said.questions if isinstance(said, RaiseQuestions) else ():
        name = about.subject if query.to == "coder" else query.to
        holder = run.branches[name] if query.to == "coder" else run.author(name)
        if holder.context:
            asked = Consult("question", name, run.address("supervisor"), text=query.text)
            yield from _put(run, holder, asked, query.text)


def ask(store: Store, run: Run, question: Ask, envelope: Envelope) -> Steps:
    with store.read() as txn:
        meeting = MEETINGS.get(txn, question.meeting)
    if not meeting or meeting.run != run.id:
        raise Refusal(f"This run has no meeting {question.meeting[:40]}.")
    if run.question_count >= MAX_QUESTIONS:
        raise Refusal(f"A run takes at most {MAX_QUESTIONS} questions.")
    then = documents.load(store, meeting.materials, Run)
    holders = {"pm": then.pm, "tester": then.tester, **then.branches}
    holders = {name: holder for name, holder in holders.items() if holder.context}
    name = question.agent.removeprefix("coder/")
    coders = [id for id in holders if id in then.branches]
    name = coders[0] if name == "coder" and len(coders) == 1 else name
    if name not in holders:
        known = ", ".join(holders) or "nobody, since no agent has reported yet"
        raise Refusal(f"Nobody called {name!r} is in this meeting.", f"You can ask: {known}.")
    about = Consult("question", name, envelope.sender, envelope.id, question.text, meeting.id)
    yield from _put(run, holders[name], about, question.text)


def _put(run: Run, holder: Author | Branch, about: Consult, text: str) -> Steps:
    """A copy answers, from its own frozen files and context, and hears no other exchange."""
    run.question_count += 1
    assign = Assign(
        task="question",
        values={"question": text},
        tree=holder.tree,
        context=holder.context,
        ends=(Reply.NAME,),
        area="evidence",
        at_once=bool(about.meeting),
    )
    card = run.cards["coder" if isinstance(holder, Branch) else about.subject]
    yield from consults.consult(run, card, f"ask-{run.question_count}", assign, about)


def replied(run: Run, about: Consult, said: Reply | str) -> Steps:
    """An agent that asked is not told the answer, which could carry the other side's work."""
    answer = said.text if isinstance(said, Reply) else ""
    if not about.meeting:
        asker = about.asker.partition("/")[0]
        run.exchanges.append(
            Exchange(asker, about.subject, run.now, about.text, clip(answer, MAX_KEPT))
        )
    elif answer:
        exchange = Exchange(about.asker, about.subject, run.now, about.text, answer)
        run.serial += 1
        yield Put(QUESTIONS, f"{about.meeting}|{numbered(run.serial)}", exchange)
        yield Send(about.asker, exchange, answers=about.request_id)
    else:
        refusal = Refused(f"{about.subject} did not answer. {said}")
        yield Send(about.asker, refusal, answers=about.request_id)
    if answer:
        facts = {"meeting": about.meeting}
        yield Announce("meeting.asked", f"{about.asker} asked {about.subject}.", {**facts})
        branch = about.subject if about.subject in run.branches else ""
        text = f"{about.text}\n{answer}"
        yield archive(run, "question", "evidence", about.asker, text, branch, meeting=about.meeting)


def preparing(run: Run) -> bool:
    own = (about for about in run.consults.values() if not about.meeting)
    return any(about.purpose in ("explain", "inquiry", "question") for about in own)
