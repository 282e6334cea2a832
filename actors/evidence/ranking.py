"""Which passing branch to recommend, and which blind tests to doubt."""

from collections.abc import Collection, Iterable, Mapping

from ..verdicts.records import Failure
from .appraisal import Appraisal

Measures = dict[str, float]


def measures(found: Appraisal, *, touched: int, removed: int, flaky: int, lines: int) -> Measures:
    """What ranks one passing branch above another, weightiest first. Less is better."""
    return {
        "changes fewer existing tests": touched,
        "removes fewer public names": removed,
        "has more of its planted faults caught": -round(found.score, 1),
        "has more of its changed statements run": -round(found.coverage, 1),
        "has fewer flaky tests": flaky,
        "has the smaller diff": lines,
    }


def rank(passing: Mapping[str, Measures], abandoned: Collection[str]) -> tuple[list[str], str]:
    """The branches, best first, and the grounds for the first."""
    order = [id for id in passing if id not in abandoned]
    order.sort(key=lambda id: list(passing[id].values()))
    if not order:
        return [], "Every branch that passes is abandoned." if passing else "No branch passes."
    if len(order) == 1:
        return order, "It is the only branch that passes."
    best, second = passing[order[0]], passing[order[1]]
    ahead = next((why for why in best if best[why] != second[why]), "measures the same")
    return order, f"{len(order)} pass. Beside {order[1]}, it {ahead}."


def suspect_tests(tested: Collection[tuple[str, Iterable[Failure]]]) -> list[str]:
    """Blind tests that different trees, and all of them, fail with the same value."""
    if len({tree for tree, _ in tested}) < 2:
        return []
    each = (
        {(f.test, f.message) for f in failures if f.criterion and f.outcome == "failed"}
        for _, failures in tested
    )
    return sorted(test for test, _ in set[tuple[str, str]].intersection(*each))
