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
    spec: Spec
    handed_in: SubmitTests
    tests: list[Change]
    code: list[Change]


class Maintainer(Agent):
    """Its card's prompt is the address of the play."""

    def on_assignment(self, assignment: Assignment) -> None:
        play = documents.load(self._turn.store, self._turn.me.card.prompt, Script)
        if assignment.step == "write-spec":
            self.hand_in(Spec.NAME, **msgspec.to_builtins(play.spec))
        elif assignment.step == "write-tests":
            self._make(play.tests)
            self.hand_in(SubmitTests.NAME, **msgspec.to_builtins(play.handed_in))
        elif assignment.step == "build":
            self._make(play.code)
            self.hand_in("submit", summary="The commit's code.")
        elif assignment.step == "review-criteria":  # It objects to nothing, so only tests can.
            opinion = {"criterion": 1, "status": "met", "reason": "The maintainers took it."}
            self.hand_in(ReviewCriteria.NAME, opinions=[opinion])
        else:
            self.give_up("The commit holds nothing more.")

    def _make(self, changes: list[Change]) -> None:
        activity = self._turn.state.shown
        activity.tree = layout.overlay(self._turn.store, activity.tree, changes)


def scripted_team(store: Store, play: Script, team: dict[str, Card]) -> dict[str, Card]:
    """`team` with the maintainers as its pm, tester and coder."""
    address = documents.publish(store, "", "evidence", play)
    source = f"{Maintainer.__module__}:{Maintainer.__name__}"
    played = {role: replace(team[role], plugin=source, prompt=address) for role in MAKERS}
    return team | played
