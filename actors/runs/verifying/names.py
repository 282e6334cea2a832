"""The names that the pm and the tester may use: the requirement's, the base's and the changes'."""

import posixpath
import re

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.text import clip
from ...agents.control_tools.reports import Module, Spec
from ...agents.prompts import prompt
from ...kernel import documents
from ...parsing.signatures import signatures
from ..records import Run
from .records import Submission

MAX_SIGNATURES = 6000  # Characters, of one change.


def written_out(modules: list[Module]) -> str:
    """Return a change's new signatures as agents read them."""
    text = "\n\n".join(f"# {module.path}\n{module.signatures}" for module in modules)
    return clip(text, MAX_SIGNATURES)


def shown(submission: Submission) -> str:
    return submission.signatures or "It adds or alters no public signature."


def briefing_for(run: Run, role: str) -> str:
    """Return all that the pm or the tester is told of the submitted changes, if there are any."""
    texts = list(dict.fromkeys(shown(b.submission) for b in run.submitted if b.submission))
    if len(texts) > 1:
        texts = [f"Attempt {number}:\n{text}" for number, text in enumerate(texts, 1)]
    return prompt(f"verify-{role}", {"signatures": "\n\n".join(texts)}) if texts else ""


def made_up(run: Run, store: Store, spec: str, submission: Submission) -> list[str]:
    """Return the names in a spec's contract that a change lacks, and was never asked to have."""
    requirement = documents.load(store, run.latest_version.requirement, str)
    names: list[str] = []
    for module in documents.load(store, spec, Spec).contract:
        path = module.path.encode()
        files = (trees.read(store, tree, path) for tree in (run.test_inputs.start, submission.tree))
        source = b"\n".join(filter(None, files)).decode(errors="replace")
        if module.path.endswith(".go"):  # Any file of a package will do.
            source += submission.signatures
        place = posixpath.basename(module.path.removesuffix("/__init__.py")).partition(".")[0]
        for signature in signatures(module.path, module.signatures.encode()):
            name = signature.name.rpartition(".")[2]
            is_elsewhere = mentions(submission.signatures, name)
            is_asked_for = mentions(requirement, name)
            if is_elsewhere and not mentions(requirement, place):
                is_asked_for = False
            if not (mentions(source, name) or is_asked_for):
                names.append(name)
    return names


def problems_of(run: Run, store: Store, spec: str) -> str:
    """Return why a spec goes back to the pm for names that no change has, or "" if it does not."""
    lacking = [made_up(run, store, spec, b.submission) for b in run.submitted if b.submission]
    names = (
        [name for name in lacking[0] if all(name in each for each in lacking)] if lacking else []
    )
    return prompt("made-up-names", {"names": ", ".join(names)}) if names else ""


def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None
