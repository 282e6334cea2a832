"""Criteria that a branch's passing tests leave unverified: a review, or cases never heard of."""

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.files import git
from ....storage.text import clip
from ...agents.control_tools.reports import ReviewCriteria
from ...agents.messages import Assign, notify_people
from .. import consults
from ..records import Branch, Consult, Run
from ..snapshot_tree import Steps, archive
from ..spec import authors
from . import rounds

MAX_DIFF = 40_000
MAX_REPAIRS = 2  # That reviews may send one branch back for.


def review(run: Run, store: Store, branch: Branch) -> Steps:
    """A copy of the pm reads the diff. It hears nothing of the coder, and sees no blind test."""
    tested = branch.tested
    if not tested or not tested.unchecked or branch.review_of == tested:
        return
    branch.review_of = tested
    branch.opinions = []
    yield from consults.dismiss(run, "review", about=branch.id)
    changes = list(trees.diff(store, run.test_inputs.start, branch.tree))
    assign = Assign(
        task="review-criteria",
        documents={"spec": run.spec_text},
        values={
            "criteria": _numbers(tested.unchecked),
            "diff": clip(git.patch(store, changes).decode(errors="replace"), MAX_DIFF),
        },
        tree=branch.tree,
        context="",
        ends=(ReviewCriteria.NAME,),
        area="evidence",
    )
    branch.review_count += 1
    name = f"{branch.id}-review-{branch.review_count}"
    yield from consults.consult(run, run.cards["pm"], name, assign, Consult("review", branch.id))


def reviewed(run: Run, about: Consult, answer: ReviewCriteria | str) -> Steps:
    """`answer` is text if there is no review, and says why."""
    branch = run.branches[about.subject]
    tested = branch.tested
    if not tested or branch.review_of != tested:
        return
    if isinstance(answer, str):
        numbers = _numbers(tested.unchecked)
        yield notify_people(
            f"{branch.id}: criterion {numbers} is unverified, for lack of a review. {answer}"
        )
        return
    branch.opinions = [o for o in answer.opinions if o.criterion in tested.unchecked]
    text = "\n".join(f"Criterion {o.criterion}, {o.status}: {o.reason}" for o in branch.opinions)
    yield notify_people(f"{branch.id}, in a model's opinion:\n{text}")
    yield archive(run, "explanation", "evidence", about.address, text, branch.id)
    failed = [opinion for opinion in branch.opinions if opinion.status == "failed"]
    if failed and branch.review_count <= MAX_REPAIRS and branch.suspension == "review":
        lines = [f"A review finds criterion {o.criterion} not met: {o.reason}" for o in failed]
        branch.news = "\n".join(lines)
        rounds.revive(run, branch, "repair", "")


def ask_for_new_cases(run: Run) -> Steps:
    """If the only passes are of code that holds values from feedback. Once for such code."""
    current = [b for b in run.branches.values() if b.tests_pass and not b.abandoned]
    if run.tester.stage != "done" or any(branch.passes for branch in current):
        return
    numbers: set[int] = set()
    tests: set[str] = set()
    for branch in current:
        if branch.tested and branch.tested.copied and branch.challenged_tree != branch.tree:
            branch.challenged_tree = branch.tree
            numbers.update(branch.tested.copied)
            tests.update(branch.tested.copied_from)
    if not numbers:
        return
    criteria = _numbers(sorted(numbers))
    run.wants_new_cases = True
    yield notify_people(
        f"The code holds values from feedback. The tester adds cases for criterion {criteria}."
    )
    values = {"criteria": criteria, "tests": "\n".join(sorted(tests))}
    yield from authors.assign(run, "tester", "more-tests", values, renew=True)


def _numbers(criteria: list[int]) -> str:
    return ", ".join(map(str, criteria))
