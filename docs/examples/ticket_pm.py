"""Takes the pm's place, for a team that writes its own specs: no model rewords the ticket.

folkmoot run --file docs/examples/ticket.md --agent docs/examples/ticket_pm.toml

Each bullet of the ticket is a criterion. Each fenced block is part of the contract, and names its
file in a comment on its first line.
"""

import re

from folkmoot.actors import Agent, Assignment

BLOCK = re.compile(r"^```.*\n#\s*(\S+)\s*\n((?s:.*?))^```", re.MULTILINE)
BULLET = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s+(?:\[[ xX]\]\s+)?(.+)$", re.MULTILINE)


class TicketPM(Agent):
    def on_assignment(self, assignment: Assignment) -> None:
        if assignment.step != "write-spec":
            problems = assignment.inputs.get("problems", "I only copy tickets.")
            self.give_up(problems, "Correct the ticket, and start a new run.")
            return
        ticket = "\n".join(assignment.inputs["requirement"].splitlines())
        prose = BLOCK.sub("", ticket)
        if not (criteria := BULLET.findall(prose)):
            self.give_up("The ticket lists no criteria.", "Give each a bullet.")
            return
        self.hand_in(
            "submit_spec",
            kind="change",
            description=BULLET.sub("", prose).strip() or criteria[0],
            criteria=criteria,
            contract=[{"path": path, "signatures": code} for path, code in BLOCK.findall(ticket)],
        )
