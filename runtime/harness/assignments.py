"""Making a role's assignment as a run would, and reading how it ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from ...actors.agents.control_tools.by_name import CONTROLS
from ...actors.agents.control_tools.reports import HANDS_IN, Dispute, Fork
from ...actors.agents.messages import Assign, AssignmentFailed, Reported
from ...actors.kernel import documents
from ...actors.kernel.envelope import Envelope
from ...actors.kernel.records import Registration
from ...actors.plugins.turn import workspace_path
from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.text import path_text

# Each role's own steps, with the tools that end them.
_SPEC = ("submit_spec",)
_TESTS = ("submit_tests",)
_CODE = ("submit",)
STEPS: dict[str, dict[str, tuple[str, ...]]] = {
    "pm": dict.fromkeys(
        ("write-spec", "mend-spec", "clarify", "revise-spec", "resume", "hint"), _SPEC
    ),
    "tester": {
        **dict.fromkeys(("write-tests", "mend-tests", "revise-tests", "more-tests"), _TESTS),
        **dict.fromkeys(("spec-stands", "resume", "hint"), _TESTS),
        **dict.fromkeys(("dispute", "invented"), (*_TESTS, "uphold")),
    },
    "coder": {
        **dict.fromkeys(("build", "revise", "follow", "repair", "fix", "resume", "hint"), _CODE),
        "propose": ("fork",),
    },
}
# And the steps that go to a copy of it, which changes nothing.
_QUESTION = {"question": ("answer",)}
COPY_STEPS: dict[str, dict[str, tuple[str, ...]]] = {
    "pm": {
        **dict.fromkeys(("amend", "amend-command", "amend-spec"), ("supersede", "uphold")),
        "review-criteria": ("review_criteria",),
        "check-failures": ("check_failures",),
        **_QUESTION,
    },
    "tester": _QUESTION,
    "coder": _QUESTION,
}
_EMPTY_UNLESS_GIVEN = ("requirement", "feedback", "prompt", "kind")


@dataclass(frozen=True)
class Work:
    """What has come of an assignment."""

    status: Literal["working", "handed_in", "gave_up"]
    files: dict[str, str]  # The workspace's texts, by path.
    tool: str = ""  # What it handed in with.
    fields: dict[str, Any] = field(default_factory=dict[str, Any])  # That tool's, with defaults.
    reason: str = ""  # Why it gave up.
    suggestion: str = ""


def make(
    store: Store,
    player: Registration,
    step: str,
    inputs: Mapping[str, str],
    files: Mapping[str, str] | None,
    ends: Sequence[str],
) -> Assign:
    role = player.card.role
    if role not in HANDS_IN:
        raise Error(
            f"A plugin with the role {role} gets no assignments.",
            f"Give the harness the card of a role: {', '.join(HANDS_IN)}.",
        )
    steps = STEPS[role] | COPY_STEPS[role]
    if step not in steps:
        raise Error(f"A {role} has no step {step!r}.", f"It has: {', '.join(steps)}.")
    if unknown := [tool for tool in ends if tool not in CONTROLS]:
        raise Error(f"No assignment ends with {unknown[0]!r}.", "`ends` is a list of tools.")
    ends = tuple(ends) or steps[step]
    is_for_copy = step in COPY_STEPS[role]
    may_dispute = role != "pm" and ends[0] == HANDS_IN[role] and "uphold" not in ends
    texts = dict.fromkeys(_EMPTY_UNLESS_GIVEN, "") | _checked_texts(inputs, "input")
    return Assign(
        task=step,
        documents={
            name: documents.publish(store, player.run, "requirement", text, player.address)
            for name, text in texts.items()
        },
        tree=None if files is None else _tree_of(store, files),
        ends=ends,
        also=(Dispute.NAME,) if may_dispute else (),
        area="evidence",
        read_only=is_for_copy or ends[0] == Fork.NAME,
        aside=is_for_copy,
    )


def _checked_texts(texts: Mapping[str, object], noun: str) -> dict[str, str]:
    checked: dict[str, str] = {}
    for name, text in texts.items():
        if not isinstance(text, str):
            raise Error(f"The {noun} {name} must be text, not {type(text).__name__}.")
        checked[name] = text
    return checked


def _tree_of(store: Store, files: Mapping[str, str]) -> str:
    entries: dict[bytes, trees.Entry | None] = {}
    for path, text in _checked_texts(files, "file").items():
        entries[workspace_path(path)] = trees.put_bytes(store, text.encode())
    return trees.update(store, trees.EMPTY, entries)


def work_of(store: Store, answer: Envelope | None, workspace: str) -> Work:
    """Return the work that `answer` ended or, with none, that is under way in `workspace`."""
    if answer is None:
        return Work("working", _files_of(store, workspace))
    if answer.holds(Reported):
        report = answer.open(Reported)
        fields = msgspec.to_builtins(documents.load(store, answer.ref, CONTROLS[report.tool]))
        return Work("handed_in", _files_of(store, report.tree), report.tool, fields)
    failure = answer.open(AssignmentFailed)
    files = _files_of(store, failure.tree)
    return Work("gave_up", files, reason=failure.reason, suggestion=failure.suggestion)


def _files_of(store: Store, tree: str) -> dict[str, str]:
    return {
        path_text(path): trees.content(store, entry).decode(errors="replace")
        for path, entry in trees.files(store, tree).items()
    }
