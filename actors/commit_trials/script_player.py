"""The plugin that plays a commit's authors. It imports little, since it starts for each step."""

from ..plugins.agent import Agent, Assignment


class Maintainer(Agent):
    """Plays any of the three roles from a `Script`, to which its card's prompt refers."""

    def on_assignment(self, assignment: Assignment) -> None:
        script = self._turn.script()
        if assignment.step == "write-spec":
            self.hand_in("submit_spec", **script["spec"])
        elif assignment.step == "write-tests":
            self._turn.write_scripted("tests")
            self.hand_in("submit_tests", **script["handed_in"])
        elif assignment.step == "build":
            self._turn.write_scripted("code")
            self.hand_in("submit", summary="The commit's code.")
        elif assignment.step == "review-criteria":  # It objects to nothing, so only tests can.
            opinion = {"criterion": 1, "status": "met", "reason": "The maintainers took it."}
            self.hand_in("review_criteria", opinions=[opinion])
        else:
            self.give_up("The commit holds nothing more.")
