"""`folkmoot eval --history` with no model: the verdict on real commits, whole and broken."""

from typing import NamedTuple

from msgspec.structs import asdict

from ....storage.errors import Error
from ....storage.text import counted
from ...config.settings import Overrides
from ...operations.evaluation.history import Eligibility, FindCommit, Replay, ReplayCommit
from .. import drawing
from ..terminal import Terminal, plain
from .eval_scores import Share

MAX_RED = 25  # Commits in a row. Past that, the history is too old for the environment.
SCRIPTED = "The maintainers' own work was handed in, so this says nothing of a model's skill."


class Found(NamedTuple):
    commits: list[Eligibility]  # Newest first.
    skipped: list[Eligibility]


def eligible(terminal: Terminal, repo: str, count: int, choices: Overrides) -> Found:
    found = Found([], [])
    after = None
    in_a_row = 0
    while len(found.commits) < count and in_a_row < MAX_RED:
        entry = terminal.call(FindCommit(repo, after, choices))
        if not entry.commit:
            break
        after = entry.commit
        if entry.why_not:
            in_a_row += 1
            found.skipped.append(entry)
            terminal.say(f"{entry.commit[:10]} is skipped. {entry.why_not}")
        else:
            in_a_row = 0
            found.commits.append(entry)
            terminal.say(f"{entry.commit[:10]} is eligible: {entry.title}")
    if not found.commits:
        raise Error(
            "No commit is eligible. One must change code and tests, and be green, as its parent.",
            "`folkmoot init` shows whether the tests can run.",
        )
    return found


def replay(terminal: Terminal, repo: str, found: Found, name: str, choices: Overrides) -> None:
    whole: list[Replay] = []
    broken: list[Replay] = []
    for number, entry in enumerate(found.commits, 1):
        for replays in (whole, broken):
            request = ReplayCommit(repo, entry.commit, replays is broken, name, choices)
            while not (played := terminal.call(request)).done:
                pass
            replays.append(played)
        label = f"[{number}/{len(found.commits)}] {entry.commit[:10]}"
        terminal.say(f"{label}: {_ending(whole[-1])}. With a hunk left out: {_ending(broken[-1])}.")
    passed = Share.among([played.passed for played in whole])
    exact = Share.among([played.passed and not played.differs for played in whole])
    false_passes = Share.among([played.suite == "red" for played in broken])
    harmless = sum(played.suite == "green" for played in broken)
    rows = (
        ("Commits that pass", passed),
        ("Commits that pass, and that apply gives exactly", exact),
        ("With a hunk left out: no pass", sum(not played.passed for played in broken)),
        ("With a hunk left out: a pass, and the suite is green", harmless),
        ("With a hunk left out: a false pass", false_passes),
    )
    misses = [line for played in whole if (line := _miss(played))]
    misses += [
        f"{p.commit[:10]} passes falsely without {p.left_out}" for p in broken if p.suite == "red"
    ]
    terminal.result(
        {
            "passed": passed,
            "exact": exact,
            "false_passes": false_passes,
            "commits": [
                {**asdict(played), "title": entry.title, "broken": variant}
                for entry, played, variant in zip(found.commits, whole, broken, strict=True)
            ],
            "skipped": found.skipped,
        },
        drawing.table("", counted(len(whole), "commit"), rows=rows),
        *(plain(line, "red") for line in misses),
        plain("In brackets, 95% intervals."),
        plain(SCRIPTED, "yellow"),
    )


def _ending(played: Replay) -> str:
    if not played.passed:
        return "no pass"
    return "a false pass" if played.suite == "red" else "pass"


def _miss(played: Replay) -> str:
    if not played.passed:
        return f"{played.commit[:10]} is refused (run {played.run}): {played.cause}"
    if played.differs:
        return f"{played.commit[:10]} passes, but apply differs in {', '.join(played.differs)}"
    return ""
