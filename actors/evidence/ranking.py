"""Which passing branch to recommend, and which blind tests to doubt."""

from collections.abc import Collection, Iterable, Mapping

from ..verdicts.records import Failure
from .appraisal import Appraisal

Measures = dict[str, float]


def measures(
    appraisal: Appraisal, *, touched: int, removed: int, flaky: int, lines: int
) -> Measures:
    """Return what ranks one passing branch above another, weightiest first. Less is better."""
    return {
        "changes fewer existing tests": touched,
        "removes fewer public names": removed,
        "has more of its planted faults caught": -round(appraisal.score, 1),
        "has more of its changed statements run": -round(appraisal.coverage, 1),
        "has fewer flaky tests": flaky,
        "has the smaller diff": lines,
    }


def rank(passing: Mapping[str, Measures], abandoned: Collection[str]) -> tuple[list[str], str]:
    """Return the branches, best first, and a sentence on why the first is ahead."""
    ranked = [id for id in passing if id not in abandoned]
    ranked.sort(key=lambda id: list(passing[id].values()))
    if not ranked:
        return [], "Every branch that passes is abandoned." if passing else "No branch passes."
    if len(ranked) == 1:
        return ranked, "It is the only branch that passes."
    best = passing[ranked[0]]
    second = passing[ranked[1]]
    advantage = next((why for why in best if best[why] != second[why]), "measures the same")
    return ranked, f"{len(ranked)} pass. Beside {ranked[1]}, it {advantage}."


def suspect_tests(tested: Collection[tuple[str, Iterable[Failure]]]) -> list[str]:
    """Return the tests that all branches fail with one message, though their code differs.

    `tested` has each branch's tree, with its failures.
    """
    if len({tree for tree, _ in tested}) < 2:
        return []
    by_branch = (
        {(f.test, f.message) for f in failures if f.outcome == "failed"} for _, failures in tested
    )
    return sorted(test for test, _ in set[tuple[str, str]].intersection(*by_branch))
