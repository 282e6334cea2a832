"""Before any code, copies of the coder and the tester say what they expect of some examples.

If they differ, the pm clarifies the spec once. If they still differ, the spec is suspended.
"""

import ast
from contextlib import suppress

from ....storage.text import counted
from ...agents.control_tools.reports import Examples, Expect
from ...agents.messages import Assign, notify_people
from ...kernel.instructions import Announce
from ...parsing import source
from .. import consults
from ..records import Consult, Run, Steps
from . import specifiers
from .records import Expectation

READERS = ("coder", "tester")


def is_needed(run: Run) -> bool:
    spec = run.latest_version.spec
    return run.settings.spec.align and spec is not None and spec.kind != "docs"


def start(run: Run) -> Steps:
    run.latest_version.step = "aligning"
    if run.latest_version.examples:
        yield from _ask_the_readers(run)
    else:
        yield from _ask_for_examples(run)


def _ask_for_examples(run: Run) -> Steps:
    assignment = Assign(
        task="examples",
        tree=run.pm.tree,
        context=run.pm.context,
        ends=(Examples.NAME,),
        area="spec",
    )
    consult = Consult("examples", subject="pm")
    yield from consults.start(run, run.cards["pm"], "examples", assignment, consult)


def take_examples(run: Run, _: Consult, report: Examples | str) -> Steps:
    if isinstance(report, str):
        yield from _skip(run, "the pm gave no examples.")
    else:
        run.latest_version.examples = [Expectation(question) for question in report.examples]
        yield from _ask_the_readers(run)


def _ask_the_readers(run: Run) -> Steps:
    draft = run.latest_version
    assert draft.spec is not None
    examples = "\n".join(f"{n}. {example.question}" for n, example in enumerate(draft.examples, 1))
    for role in READERS:
        assignment = Assign(
            task="align",
            documents={"spec": draft.spec.text},
            values={"examples": examples},
            tree=run.test_inputs.start if role == "coder" else draft.spec.tester_tree,
            context="",
            ends=(Expect.NAME,),
            area="evidence",
            width=len(draft.examples),
        )
        consult = Consult("align", subject=role)
        yield from consults.start(run, run.cards[role], "align", assignment, consult)


def take_expectations(run: Run, consult: Consult, report: Expect | str) -> Steps:
    """Record one reader's answers, and compare them once both have answered."""
    examples = run.latest_version.examples
    if isinstance(report, str) or len(report.answers) != len(examples):
        yield from _skip(run, f"the {consult.subject} did not answer. {report}")
        return
    for example, answer in zip(examples, report.answers, strict=True):
        example.answers[consult.subject] = answer
    if not consults.under_way(run, "align"):
        yield from _compare_readings(run)


def _compare_readings(run: Run) -> Steps:
    draft = run.latest_version
    for example in draft.examples:
        example.agreed = _meaning(example.answers["coder"]) == _meaning(example.answers["tester"])
    differences = "\n".join(f"- {example}" for example in draft.examples if not example.agreed)
    yield Announce("spec.aligned", "", {"outcome": "differed" if differences else "agreed"})
    if not differences:
        draft.step = "aligned"
        examples = counted(len(draft.examples), "example")
        yield notify_people(f"The coder and the tester agree on {examples}.")
    elif not draft.clarified:
        draft.clarified = True
        yield notify_people(
            "The coder and the tester read the spec differently. The pm clarifies it."
        )
        yield from specifiers.rewrite_spec(run, "clarify", {"differences": differences})
    else:
        reason = f"The coder and the tester still read it differently:\n{differences}"
        yield from suspend_spec(run, reason)


def _meaning(answer: str) -> object:
    """Return `answer` in a form where quotes, spacing and the order of a dict's keys are lost."""
    text = answer.strip().strip("`").strip()
    with suppress(SyntaxError, ValueError, TypeError, IndexError, MemoryError, RecursionError):
        statement = source.parse(text).body[0]
        if isinstance(statement, ast.Expr):
            return ["value", ast.literal_eval(statement.value)]
    words = text.casefold().rstrip(".").split()
    if len(words) > 1 and words[0] in ("raise", "raises"):
        exception = words[1].partition("(")[0].rstrip(":,")
        return [exception]
    return words


def _skip(run: Run, why: str) -> Steps:
    run.latest_version.step = "aligned"
    yield from consults.dismiss(run, "align")
    yield notify_people(f"The spec is not aligned, since {why}")
    yield Announce("spec.aligned", "", {"outcome": "skipped"})


def suspend_spec(run: Run, reason: str) -> Steps:
    """End any alignment, and leave the newest version for a meeting to decide on."""
    yield from consults.dismiss(run, "examples", "align")
    version = run.latest_version
    version.state = "suspended"
    version.reason = reason
    yield notify_people(f"Version {version.number} of the spec is suspended. {reason}")
    yield Announce("spec.suspended", reason, {"kind": "spec", "version": version.number})
