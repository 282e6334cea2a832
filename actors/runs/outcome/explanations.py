"""The coder's own word on each module that it changed, which comes with its hand-in."""

import posixpath

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.text import clip
from ...agents.control_tools.reports import ModuleAccount
from ...evidence.graph import Explanation
from ...kernel import documents
from ...kernel.instructions import Announce
from ..branches.records import Branch, ExplanationState
from ..decision_log import add_to_decision_log
from ..records import Run, Steps

MAX_EXPLAINED = 30
MAX_ACCOUNT = 2000  # Characters, of a duty and of its evidence.


def take(run: Run, store: Store, branch: Branch, tree: str, modules: list[ModuleAccount]) -> Steps:
    """Record what the coder says of `tree`. What it said before holds while a file is unchanged."""
    if not run.settings.meetings.explain:
        return
    handed_in = [_tidy(module) for module in modules[:MAX_EXPLAINED]]
    earlier = _still_true(run, store, branch, tree)
    accounts = {account.path: account for account in earlier + handed_in}
    if not accounts:
        return
    explanation = Explanation(list(accounts.values())[-MAX_EXPLAINED:])
    ref = documents.publish(store, run.id, "evidence", explanation)
    branch.explanation = ExplanationState(tree=tree, ref=ref)
    if handed_in:
        text = "\n".join(f"{m.path}: {m.duty} {m.evidence}" for m in handed_in)
        coder = run.address("coder", branch.id)
        yield add_to_decision_log(run, "explanation", text, by=coder, branch=branch.id)
        yield Announce("branch.explained", "", branch=branch.id)


def _tidy(module: ModuleAccount) -> ModuleAccount:
    return ModuleAccount(
        path=posixpath.normpath(module.path.strip()[:MAX_ACCOUNT]),
        duty=clip(module.duty, MAX_ACCOUNT),
        evidence=clip(module.evidence, MAX_ACCOUNT),
    )


def _still_true(run: Run, store: Store, branch: Branch, tree: str) -> list[ModuleAccount]:
    """Return the latest accounts of the branch or its ancestors, for files that `tree` keeps."""
    while not branch.explanation.ref and branch.parent:
        branch = run.branches[branch.parent]
    earlier = branch.explanation
    if not earlier.ref or earlier.tree is None:
        return []
    changed = {change.path for change in trees.diff(store, earlier.tree, tree)}
    accounts = documents.load(store, earlier.ref, Explanation).modules
    return [account for account in accounts if account.path.encode() not in changed]
