"""Matching guardrail rules against a task, a call, its result and an agent's counts."""

import fnmatch
import functools
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import msgspec

from ...storage.content.trees import Change, leaf
from ...storage.text import headline, path_text
from ..kernel.envelope import Refusal
from ..kernel.instructions import Announce
from ..settings.run import Action, Guardrail
from ..tools.patterns import compile_pattern
from . import shell

Rules = Iterable[Guardrail]


class Trip(msgspec.Struct, frozen=True):
    """A guardrail that has caught something."""

    rule: str
    action: Action
    cause: str

    def __str__(self) -> str:
        return f"The guardrail {self.rule} caught {self.cause}."

    def announced(self) -> Announce:
        return Announce("guardrail.tripped", str(self), {"rule": self.rule, "action": self.action})


@functools.cache
def compiled(pattern: str) -> Any:
    return compile_pattern(pattern, f"The pattern {pattern!r}", any_case=True)


def _matches_any(patterns: Iterable[str], text: str) -> bool:
    return any(compiled(pattern).search(text) for pattern in patterns)


def _strictest(matches: Iterable[tuple[Guardrail, str]]) -> Trip | None:
    trips = [Trip(rule.name, rule.action, cause) for rule, cause in matches if rule.action != "off"]
    return max(trips, key=lambda trip: get_args(Action).index(trip.action), default=None)


def admit_task(rules: Rules, requirement: str) -> Trip | None:
    """Return a trip that only pauses the run, if there is one. A stricter one is raised."""
    trip = _strictest(
        (rule, "the requirement") for rule in rules if _matches_any(rule.task, requirement)
    )
    if trip and trip.action in ("block", "terminate"):
        raise Refusal(str(trip), "Reword it, or change that guardrail.")
    return trip


def on_command(rules: Rules, line: str) -> Trip | None:
    """Return the strictest trip by any part of `line`. `unless` excuses only the part it fits."""
    parts = shell.parts(line) or [line]
    return _strictest(
        (rule, f"the command `{headline(part, 200)}`")
        for rule in rules
        for part in parts
        if _matches_any(rule.commands, part) and not _matches_any(rule.unless, part)
    )


def on_output(rules: Rules, text: str, changes: Iterable[Change] = ()) -> Trip | None:
    """Return the strictest trip by a step's output and changes. Its cause does not repeat the text,
    which may be a secret."""
    files = [change for change in changes if leaf(change.old) or leaf(change.new)]
    removed = sum(not leaf(change.new) for change in files)
    matches: list[tuple[Guardrail, str]] = []
    for rule in rules:
        if _matches_any(rule.output, text):
            matches.append((rule, "text in the step's output"))
        if rule.removed and removed >= rule.removed:
            matches.append((rule, f"the removal of {removed} files"))
        matches += [
            (rule, f"a change to {path}")
            for path in (path_text(change.path) for change in files)
            if any(fnmatch.fnmatchcase(f"/{path}", f"*/{glob}") for glob in rule.paths)
        ]
    return _strictest(matches)


_COUNTED = {
    "tokens": "tokens on one assignment",
    "steps": "steps on one assignment",
    "repeats": "repeats of one call",
    "failures": "failed calls in a row",
}


def on_counts(rules: Rules, counts: Mapping[str, int]) -> Trip | None:
    """Return the strictest trip by an agent's counts, which are named as in `_COUNTED`."""
    return _strictest(
        (rule, f"{count:,} {_COUNTED[name]}")
        for rule in rules
        for name, count in counts.items()
        if 0 < getattr(rule, name) <= count
    )
