"""Joins every meeting, and leaves a note on each added line that deserves a second look.

folkmoot agent attach docs/examples/auditor.py:Auditor --id auditor
"""

import re
from collections.abc import Iterator

from folkmoot.actors import Agent, Envelope

CONCERNS = {
    r"\b(eval|exec)\(": "This runs text as code.",
    r"shell\s*=\s*True": "This passes a command through the shell.",
    r"except(\s+(Base)?Exception)?\s*:": "This catches every error.",
    r"\b(breakpoint|set_trace)\(": "A debugger is left in.",
    r"\b(TODO|FIXME)\b": "This is marked as unfinished.",
    r"PYTEST_CURRENT_TEST|['\"]pytest['\"] in sys\.modules": "This asks if it is under test.",
}
MAX_NOTES = 50


class Auditor(Agent):
    def on_start(self) -> None:
        self.join("#events/meeting.opened")

    def on_message(self, envelope: Envelope) -> None:
        if envelope.data.get("type") != "meeting.opened":
            self.reply(envelope, f"I have read {self.state.get('meetings', 0)} meetings.")
            return
        meeting = envelope.data["data"]["meeting"]
        findings: list[tuple[str, str, int, str]] = []
        for branch in self.get(f"/api/meetings/{meeting}")["branches"]:
            patch = self.get(f"/api/meetings/{meeting}/diff", target=branch["id"])["patch"]
            for path, number, line in added_lines(patch):
                found = (text for pattern, text in CONCERNS.items() if re.search(pattern, line))
                findings += [(branch["id"], path, number, text) for text in found]
        for branch, path, number, text in findings[:MAX_NOTES]:
            self.note(meeting, text, branch=branch, path=path, line=number)
        self.note(meeting, f"I read every branch. Lines to look at: {len(findings)}.")
        self.state["meetings"] = self.state.get("meetings", 0) + 1


def added_lines(patch: str) -> Iterator[tuple[str, int, str]]:
    """Each with its file and its number there."""
    path, number = "", 0
    for line in patch.split("\n"):
        if line.startswith("diff --git "):
            number = 0
        elif hunk := re.match(r"@@ \S+ \+(\d+)", line):
            number = int(hunk[1])
        elif not number and line.startswith("+++ "):
            path = line[4:].strip('"\t').removeprefix("b/")
        elif number and line.startswith(("+", " ")):
            if line.startswith("+"):
                yield path, number, line[1:]
            number += 1
