"""Criteria that a branch's passing tests leave unverified: a review, or cases never heard of."""

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.files import git
from ....storage.text import clip
from ...agents.control_tools.reports import ReviewCriteria
from ...agents.messages import Assign, notify_people
from ...agents.prompts import prompt
from .. import consults
from ..decision_log import add_to_decision_log
from ..records import Consult, Run, Steps
from ..spec import specifiers
from . import assignments
from .records import Branch, ReviewState

MAX_DIFF = 40_000
MAX_REPAIRS = 2  # That reviews may send one branch back for.


def start_review(run: Run, store: Store, branch: Branch) -> Steps:
    """Have a copy of the pm read the diff, with no word from the coder and no blind test."""
    tested = branch.tested
    if not tested or not tested.unchecked or branch.review.of == tested:
        return
    branch.review = ReviewState(of=tested, count=branch.review.count + 1)
    yield from consults.dismiss(run, "review", subject=branch.id)
    changes = list(trees.diff(store, run.test_inputs.start, branch.tree))
    assignment = Assign(
        task="review-criteria",
        documents={"spec": run.spec_text},
        values={
            "criteria": _comma_separated(tested.unchecked),
            "diff": clip(git.patch(store, changes).decode(errors="replace"), MAX_DIFF),
        },
        tree=branch.tree,
        context="",
        ends=(ReviewCriteria.NAME,),
        area="evidence",
        postscript=prompt("review-submitted") if branch.submission else "",
    )
    name = f"{branch.id}-review-{branch.review.count}"
    consult = Consult("review", subject=branch.id)
    yield from consults.start(run, run.cards["pm"], name, assignment, consult)


def take_review(run: Run, consult: Consult, review: ReviewCriteria | str) -> Steps:
    """Record the opinions, and send the branch back for repair if one finds a criterion not met."""
    branch = run.branches[consult.subject]
    tested = branch.tested
    if not tested or branch.review.of != tested:
        return
    if isinstance(review, str):
        criteria = _comma_separated(tested.unchecked)
        yield notify_people(
            f"{branch.id}: criterion {criteria} is unverified, for lack of a review. {review}"
        )
        return
    opinions = [o for o in review.opinions if o.criterion in tested.unchecked]
    branch.review.opinions = opinions
    text = "\n".join(f"Criterion {o.criterion}, {o.status}: {o.reason}" for o in opinions)
    yield notify_people(f"{branch.id}, in a model's opinion:\n{text}")
    yield add_to_decision_log(run, "explanation", text, by=consult.address, branch=branch.id)
    failed = [opinion for opinion in opinions if opinion.status == "failed"]
    if failed and branch.review.count <= MAX_REPAIRS and branch.stoppage.suspension == "review":
        lines = [f"A review finds criterion {o.criterion} not met: {o.reason}" for o in failed]
        branch.coder.news = "\n".join(lines)
        if not branch.submission:  # That keeps the news for a repair that forks from it.
            assignments.resume(run, branch, "repair", prompt="")


def ask_for_new_cases(run: Run) -> Steps:
    """Have the tester add cases, if all code that passes holds values from feedback.

    It is asked once for each such tree.
    """
    passing = [b for b in run.branches.values() if b.tests_pass and not b.abandoned]
    if run.tester.stage != "done" or any(branch.passes for branch in passing):
        return
    numbers: set[int] = set()
    tests: set[str] = set()
    for branch in passing:
        if branch.tested and branch.tested.copied and branch.challenged_tree != branch.tree:
            branch.challenged_tree = branch.tree
            numbers.update(branch.tested.copied)
            tests.update(branch.tested.copied_from)
    if not numbers:
        return
    criteria = _comma_separated(sorted(numbers))
    run.checks.wants_new_cases = True
    yield notify_people(
        f"The code holds values from feedback. The tester adds cases for criterion {criteria}."
    )
    values = {"criteria": criteria, "tests": "\n".join(sorted(tests))}
    yield from specifiers.assign(run, "tester", "more-tests", values=values, renew=True)


def _comma_separated(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers))
