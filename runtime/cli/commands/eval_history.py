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

MAX_SKIPPED_IN_A_ROW = 25  # Past that, the history is too old for the environment.
SCRIPTED = "The maintainers' own work was handed in, so this says nothing of a model's skill."


class Selection(NamedTuple):
    commits: list[Eligibility]  # Newest first.
    skipped: list[Eligibility]


def select_commits(terminal: Terminal, repo: str, count: int, overrides: Overrides) -> Selection:
    """Walk back through the history until `count` commits are eligible."""
    selection = Selection([], [])
    after = None
    skipped_in_a_row = 0
    while len(selection.commits) < count and skipped_in_a_row < MAX_SKIPPED_IN_A_ROW:
        entry = terminal.call(FindCommit(repo, after, overrides))
        if not entry.commit:
            break
        after = entry.commit
        if entry.why_not:
            skipped_in_a_row += 1
            selection.skipped.append(entry)
            terminal.say(f"{entry.commit[:10]} is skipped. {entry.why_not}")
        else:
            skipped_in_a_row = 0
            selection.commits.append(entry)
            terminal.say(f"{entry.commit[:10]} is eligible: {entry.title}")
    if not selection.commits:
        raise Error(
            "No commit is eligible. One must change code and tests, and be green, as its parent.",
            "`folkmoot init` shows whether the tests can run.",
        )
    return selection


def replay(
    terminal: Terminal, repo: str, selection: Selection, name: str, overrides: Overrides
) -> None:
    """Hand in each commit whole and with a hunk left out, and show how the verdict fared."""
    whole: list[Replay] = []
    broken: list[Replay] = []
    for number, entry in enumerate(selection.commits, 1):
        for replays, is_broken in ((whole, False), (broken, True)):
            request = ReplayCommit(
                repo, entry.commit, broken=is_broken, name=name, choices=overrides
            )
            replays.append(_finish_replay(terminal, request))
        label = f"[{number}/{len(selection.commits)}] {entry.commit[:10]}"
        terminal.say(
            f"{label}: {_outcome(whole[-1])}. With a hunk left out: {_outcome(broken[-1])}."
        )
    _show_results(terminal, selection, whole, broken)


def _finish_replay(terminal: Terminal, request: ReplayCommit) -> Replay:
    while True:
        played = terminal.call(request)
        if played.done:
            return played


def _show_results(
    terminal: Terminal, selection: Selection, whole: list[Replay], broken: list[Replay]
) -> None:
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
    misses = [line for played in whole if (line := _describe_miss(played))]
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
                for entry, played, variant in zip(selection.commits, whole, broken, strict=True)
            ],
            "skipped": selection.skipped,
        },
        drawing.table("", counted(len(whole), "commit"), rows=rows),
        *(plain(line, "red") for line in misses),
        plain("In brackets, 95% intervals."),
        plain(SCRIPTED, "yellow"),
    )


def _outcome(played: Replay) -> str:
    if not played.passed:
        return "no pass"
    return "a false pass" if played.suite == "red" else "pass"


def _describe_miss(played: Replay) -> str:
    """Say what went wrong with a whole commit, or return "" if nothing did."""
    if not played.passed:
        return f"{played.commit[:10]} is refused (run {played.run}): {played.cause}"
    if played.differs:
        return f"{played.commit[:10]} passes, but apply differs in {', '.join(played.differs)}"
    return ""
