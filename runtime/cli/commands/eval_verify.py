"""`folkmoot eval --history --verify`: verdicts on real commits, and on broken variants of them."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from msgspec.structs import replace

from ....actors.commit_trials.variants import Variant
from ....storage.text import counted
from ...config.settings import Overrides
from ...operations.evaluation.verifying import VerifyCommit, VerifyTrial
from ...operations.meetings.taking_part import ListMeetings
from .. import drawing
from ..terminal import Terminal, plain
from .eval_history import select_commits

# A verification should take no more than this many runs of the suite, and these seconds.
SUITE_RUNS = 3
SPARE_SECONDS = 3
VERDICTS = ("verified", "unverified", "refuted")
ADDITIVE = "Commits that only add behaviour"
OTHER = "Other commits"
BROKEN = "A hunk left out, and the suite fails"
SKIPPED = "That break, with a skipped test that passes on the base's code"
SKIPPED_NEW = "That break, where the skipped tests are new and fail at the base too"
DELETED = "That break, with an old test that catches it deleted"
DELETED_NEW = "That break, where only the commit's own tests catch it, and are deleted"
GROUPS = (ADDITIVE, OTHER, BROKEN, SKIPPED, SKIPPED_NEW, DELETED, DELETED_NEW)


def verify_commits(
    terminal: Terminal, repo: str, count: int, name: str, overrides: Overrides
) -> None:
    """Verify each commit and its variants, and show how the verdicts fared."""
    terminal.call(ListMeetings(limit=1))  # Opening the data directory is part of any command.
    start_up = time.process_time()
    selection = select_commits(terminal, repo, count, overrides)
    trials: list[VerifyTrial] = []
    for number, entry in enumerate(selection.commits, 1):
        for variant in get_args(Variant):
            trial = terminal.call(VerifyCommit(repo, entry.commit, variant, name, overrides))
            label = f"[{number}/{len(selection.commits)}] {entry.commit[:10]}, {variant}"
            if not trial.verdict:
                terminal.say(f"{label}: there is no such variant.")
                continue
            trials.append(replace(trial, seconds=round(trial.seconds + start_up, 2)))
            terminal.say(f"{label}: {trial.verdict}, {_timing(trials[-1])}.")
    counts = {
        group: Counter(trial.verdict for trial in trials if _group(trial) == group)
        for group in GROUPS
    }
    rows = [(group, *(counts[group][verdict] for verdict in VERDICTS)) for group in GROUPS]
    misses = list(_misses(trials))
    in_time = sum(map(_is_in_time, trials))
    timing = (
        f"{in_time} of {counted(len(trials), 'verification')} took at most {SUITE_RUNS} times the "
        f"suite's time plus {SPARE_SECONDS} s. Each includes {start_up:.1f} s to start the command."
    )
    terminal.result(
        {
            "verdicts": counts,
            "misses": misses,
            "in_time": in_time,
            "trials": trials,
            "skipped": selection.skipped,
        },
        drawing.table(counted(len(selection.commits), "commit"), *VERDICTS, rows=rows),
        *(plain(line, "red") for line in misses),
        plain(timing),
    )


def _group(trial: VerifyTrial) -> str:
    if trial.variant == "whole":
        return ADDITIVE if trial.only_adds else OTHER
    if trial.variant == "broken":
        return BROKEN
    if trial.variant == "skipped":
        return SKIPPED if trial.skips_passing_test else SKIPPED_NEW
    return DELETED if trial.breaks_old_test else DELETED_NEW


def _misses(trials: list[VerifyTrial]) -> Iterator[str]:
    for trial in trials:
        group = _group(trial)
        is_refuted = trial.verdict == "refuted"
        subject = f"{trial.commit[:10]} (run {trial.run})"
        if group == ADDITIVE and is_refuted:
            yield f"{subject} only adds behaviour, and is refuted: {trial.cause}"
        elif group in (BROKEN, SKIPPED, DELETED) and not is_refuted:
            yield f"{subject}, {trial.variant}, is {trial.verdict} without {trial.left_out}."
        elif group == SKIPPED_NEW and trial.verdict == "verified":
            yield f"{subject} skips a test that fails, and is verified."


def _is_in_time(trial: VerifyTrial) -> bool:
    return trial.seconds <= SUITE_RUNS * trial.suite_seconds + SPARE_SECONDS


def _timing(trial: VerifyTrial) -> str:
    timing = f"in {trial.seconds:.1f} s, where the suite takes {trial.suite_seconds:.1f} s"
    if trial.compiled_suite_seconds:
        return f"{timing}, or {trial.compiled_suite_seconds:.1f} s once it is compiled"
    return timing
