"""A commit's authors as a scripted team. Each hands in its part once, and repairs nothing."""

import msgspec
from msgspec.structs import replace

from ...storage.content.trees import Change
from ...storage.db.store import Store
from ..agents.control_tools.reports import ReviewCriteria, Spec, SubmitTests
from ..cards import Card
from ..kernel import documents
from ..plugins.agent import Agent, Assignment
from ..runs.records import MAKERS
from ..verdicts import layout


class Script(msgspec.Struct, frozen=True):
    """What the pm, the tester and the coder each hand in."""

    spec: Spec
    handed_in: SubmitTests
    tests: list[Change]
    code: list[Change]


class Maintainer(Agent):
    """Plays any of the three roles from a `Script`, to which its card's prompt refers."""

    def on_assignment(self, assignment: Assignment) -> None:
        script = documents.load(self._turn.store, self._turn.me.card.prompt, Script)
        if assignment.step == "write-spec":
            self.hand_in(Spec.NAME, **msgspec.to_builtins(script.spec))
        elif assignment.step == "write-tests":
            self._apply(script.tests)
            self.hand_in(SubmitTests.NAME, **msgspec.to_builtins(script.handed_in))
        elif assignment.step == "build":
            self._apply(script.code)
            self.hand_in("submit", summary="The commit's code.")
        elif assignment.step == "review-criteria":  # It objects to nothing, so only tests can.
            opinion = {"criterion": 1, "status": "met", "reason": "The maintainers took it."}
            self.hand_in(ReviewCriteria.NAME, opinions=[opinion])
        else:
            self.give_up("The commit holds nothing more.")

    def _apply(self, changes: list[Change]) -> None:
        activity = self._turn.state.activity
        activity.tree = layout.overlay(self._turn.store, activity.tree, changes)


def scripted_team(store: Store, script: Script, team: dict[str, Card]) -> dict[str, Card]:
    """Return `team` with the maintainers as its pm, tester and coder."""
    ref = documents.publish(store, "", "evidence", script)
    plugin = f"{Maintainer.__module__}:{Maintainer.__name__}"
    scripted = {role: replace(team[role], plugin=plugin, prompt=ref) for role in MAKERS}
    return team | scripted
