"""The requirement chain: a draft is written, aligned and confirmed, and then made active."""

import ast
from contextlib import suppress

from msgspec.structs import replace

from ....storage.db.store import Store
from ....storage.text import counted, headline
from ...agents.control_tools.reports import Examples, Expect
from ...agents.messages import Assign, notify_people
from ...kernel import documents
from ...kernel.envelope import Envelope, Refusal
from ...kernel.instructions import Announce
from ...safety import guardrails
from ...verdicts import source
from ...verdicts.effects import SpecReady
from .. import consults, controls
from ..branches import rounds
from ..records import MAIN, Consult, Expectation, Run, Version
from ..snapshot_tree import Steps, archive, node
from . import authors

MAX_VERSIONS = 200
CHANGED = "The requirement changed."
READERS = ("coder", "tester")


def open_version(run: Run, store: Store, by: str, change: str, source: str = "") -> Steps:
    """A new draft. `change` is what a person adds to the requirement, or at first all of it."""
    if len(run.versions) >= MAX_VERSIONS:
        raise Refusal(f"A run has at most {MAX_VERSIONS} versions.", "Start a new run.")
    whole = unread = change
    if run.versions and run.latest_version.step == "new":  # The pm never heard that, held or not.
        unread = f"{documents.load(store, run.latest_version.change, str)}\n\n{change}".strip()
    trip = guardrails.admit_task(run.settings.guardrails, unread)
    if run.versions:
        yield from controls.halt(run, store, CHANGED)
        whole = documents.load(store, run.latest_version.requirement, str)
        whole += f"\n\nLater: {change}" if change else ""
        if run.latest_version.number != run.version:
            run.latest_version.state = "superseded"
        run.pm.stage = "idle"
        run.move("planning")
    whole, added = (documents.publish(store, run.id, "requirement", t) for t in (whole, unread))
    number = len(run.versions) + 1
    run.versions.append(
        Version(
            number=number,
            by=by,
            time=run.now,
            requirement=whole,
            change=added,
            source_branch=source,
        )
    )
    run.error, run.awaits_confirmation = "", False
    yield Announce("spec.drafted", headline(change), {"version": number})
    if trip:
        yield trip.announced()
        controls.pause(run, f"{trip} Resuming the run allows it.")


def advance(run: Run) -> Steps:
    draft = run.latest_version
    if draft.state != "draft":
        return
    if draft.step == "new":
        draft.step = "writing"
        said = {"change": draft.change}
        yield from authors.assign(run, "pm", "revise-spec", {}, said, renew=True)
    if draft.step == "written" and run.settings.spec.align and _has_code(draft):
        draft.step = "aligning"
        yield from (_align if draft.examples else _ask_for_examples)(run, draft)
    elif (
        draft.step in ("written", "aligned") and run.settings.confirm and run.settings.spec.confirm
    ):
        controls.pause(run, "")
        run.awaits_confirmation = True
    elif draft.step in ("written", "aligned", "confirmed"):
        yield from activate(run)


def settled(run: Run, spec: SpecReady, envelope: Envelope) -> Steps:
    draft, run.pm.stage = run.latest_version, "done"
    draft.step, draft.spec = "written", spec
    asked = spec.examples or [example.question for example in draft.examples]
    draft.examples = [Expectation(question) for question in asked]
    yield from node(run, run.pm, "pm", f"The spec, version {draft.number}", "spec")
    draft.snapshot = run.pm.snapshot
    criteria = counted(spec.criteria, "criterion", "criteria")
    yield notify_people(f"The spec is written: a {spec.kind}, with {criteria}.")


def rewrite(run: Run, task: str, values: dict[str, str]) -> Steps:
    """The same draft goes back to the pm."""
    run.latest_version.step = "writing"
    yield from authors.assign(run, "pm", task, values, renew=True)


def _has_code(draft: Version) -> bool:
    return bool(draft.spec and draft.spec.kind != "docs")


def _ask_for_examples(run: Run, draft: Version) -> Steps:
    assign = Assign(
        task="examples",
        tree=run.pm.tree,
        context=run.pm.context,
        ends=(Examples.NAME,),
        area="spec",
    )
    about = Consult("examples", "pm")
    yield from consults.consult(run, run.cards["pm"], "examples", assign, about)


def exemplified(run: Run, about: Consult, said: Examples | str) -> Steps:
    if isinstance(said, str):
        yield from _unaligned(run, "the pm gave no examples.")
    else:
        run.latest_version.examples = [Expectation(question) for question in said.examples]
        yield from _align(run, run.latest_version)


def _unaligned(run: Run, why: str) -> Steps:
    run.latest_version.step = "aligned"
    yield from consults.dismiss(run, "align")
    yield notify_people(f"The spec is not aligned, since {why}")
    yield Announce("spec.aligned", "", {"outcome": "skipped"})


def _align(run: Run, draft: Version) -> Steps:
    assert draft.spec is not None
    listed = "\n".join(f"{n}. {example.question}" for n, example in enumerate(draft.examples, 1))
    for role in READERS:
        assign = Assign(
            task="align",
            documents={"spec": draft.spec.text},
            values={"examples": listed},
            tree=run.test_inputs.start if role == "coder" else draft.spec.tester_tree,
            context="",
            ends=(Expect.NAME,),
            area="evidence",
            width=len(draft.examples),
        )
        yield from consults.consult(run, run.cards[role], "align", assign, Consult("align", role))


def expected(run: Run, about: Consult, said: Expect | str) -> Steps:
    """`said` is text if the reader could not answer, and says why."""
    draft = run.latest_version
    if isinstance(said, str) or len(said.answers) != len(draft.examples):
        yield from _unaligned(run, f"the {about.subject} did not answer. {said}")
        return
    for example, answer in zip(draft.examples, said.answers, strict=True):
        example.answers[about.subject] = answer
    if consults.out(run, "align"):
        return
    for example in draft.examples:
        example.agreed = _meaning(example.answers["coder"]) == _meaning(example.answers["tester"])
    differences = "\n".join(f"- {example}" for example in draft.examples if not example.agreed)
    yield Announce("spec.aligned", "", {"outcome": "differed" if differences else "agreed"})
    if not differences:
        draft.step = "aligned"
        yield notify_people(
            f"The coder and the tester agree on {counted(len(draft.examples), 'example')}."
        )
    elif not draft.clarified:
        draft.clarified = True
        yield notify_people(
            "The coder and the tester read the spec differently. The pm clarifies it."
        )
        yield from rewrite(run, "clarify", {"differences": differences})
    else:
        yield from suspend(
            run, f"The coder and the tester still read it differently:\n{differences}"
        )


def _meaning(answer: str) -> object:
    """So that quotes, spacing and the order of a dict's keys make no difference."""
    text = answer.strip().strip("`").strip()
    with suppress(SyntaxError, ValueError, TypeError, IndexError, MemoryError, RecursionError):
        if isinstance(first := source.parse(text).body[0], ast.Expr):
            return ["value", ast.literal_eval(first.value)]
    words = text.casefold().rstrip(".").split()
    if words[1:] and words[0] in ("raise", "raises"):
        return [words[1].partition("(")[0].rstrip(":,")]
    return words


def suspend(run: Run, reason: str) -> Steps:
    version = run.latest_version
    version.state, version.reason = "suspended", reason
    yield notify_people(f"Version {version.number} of the spec is suspended. {reason}")
    yield Announce("spec.suspended", reason, {"kind": "spec", "version": version.number})


def activate(run: Run) -> Steps:
    """Older branches go stale, the tests are revised, and a new branch takes the work on."""
    version, before = run.latest_version, run.version
    assert version.spec is not None
    for earlier in run.versions:
        earlier.state = "superseded"
    version.state, version.reason, run.version = "active", "", version.number
    run.test_inputs = replace(run.test_inputs, spec=version.spec.spec, suite="")
    run.disputes = [dispute for dispute in run.disputes if dispute.outcome != "open"]
    run.move("executing")
    run.test_in_dispute = ""
    yield Announce("spec.activated", "", {"version": version.number})
    yield archive(run, "spec", "spec", version.by, version.spec.gist, "", version.snapshot)
    if not before:
        main = run.branches[MAIN]
    else:
        origin = version.source_branch or _best(run, before)
        for branch in run.branches.values():
            branch.stale, branch.next_round = True, ""
        main = rounds.sprout(run, f"v{version.number}", run.branches[origin], "")
        main.depth, main.direction = 0, f"Version {version.number} of the spec."
        yield notify_people(f"Version {version.number} is active. {main.id} goes on from {origin}.")
    rounds.start_line(run, main)
    if run.kind == "docs":
        run.tester.stage = "idle"
    else:
        spec = {"spec": version.spec.text}
        run.tester.tree = version.spec.tester_tree
        yield from authors.assign(run, "tester", "revise-tests", {}, spec, renew=True)


def _best(run: Run, version: int) -> str:
    """What a new version goes on from: accepted work, or else the last version's furthest."""
    if run.accepted_version == version:
        return MAIN
    return best.id if (best := run.furthest_branch(version)) else MAIN
