"""Which branch a meeting recommends."""

import pytest
from folkmoot.actors.evidence.appraisal import Appraisal
from folkmoot.actors.runs.outcome import recommendation
from folkmoot.actors.verdicts.records import Verdict
from run_driver import forked, in_meeting, planning, under_test


@pytest.fixture
def both_pass(store):
    manager = forked(store)
    manager.hand_in("b1", ok=True)
    manager.hand_in("b2", ok=True)
    return manager


def recommend(store, run, **changes):
    """`changes` has, by branch, fields to replace in what is measured of it."""
    measured = recommendation.measure_branches(store, run)
    for id, fields in changes.items():
        measured[id] = measured[id]._replace(**fields)
    return recommendation.recommend(run, measured)


def test_nothing_is_recommended_before_there_is_a_spec(store):
    result = recommend(store, planning(store).run)
    assert (result.best, result.reason) == (None, "No branch passes.")


def test_only_a_branch_that_passes_is_ranked(store):
    assert recommend(store, in_meeting(store).run).ranking == ["b1"]


def test_the_smaller_diff_wins_between_equals(store, both_pass):
    run = both_pass.run
    longer = both_pass.tree({"more.py": "a = 1\nb = 2\n"}, run.branches["b1"].tree)
    run.branches["b1"].tree = longer
    measured = recommendation.measure_branches(store, run)
    assert measured["b1"].changes.lines_added == measured["b2"].changes.lines_added + 2
    result = recommend(store, both_pass.run, b1={"changes": measured["b1"].changes})
    assert result.ranking == ["b2", "b1"]
    assert result.reason == "2 pass. Beside b1, it has the smaller diff."


def test_caught_faults_count_but_less_than_leaving_the_tests_alone(store, both_pass):
    thorough = {"appraisal": Appraisal(tried=4, caught=4)}
    assert recommend(store, both_pass.run, b2=thorough).best == "b2"
    touches_tests = thorough | {"verdict": Verdict(touched=["tests/test_half.py"])}
    assert recommend(store, both_pass.run, b2=touches_tests).best == "b1"


def test_an_abandoned_branch_is_not_recommended(store, both_pass):
    run = both_pass.run
    run.branches["b1"].abandoned = True
    assert recommend(store, run).ranking == ["b2"]
    run.branches["b2"].abandoned = True
    assert recommend(store, run) == ([], "Every branch that passes is abandoned.")


def test_a_branch_with_an_unverified_criterion_is_not_recommended(store):
    manager = under_test(store)
    manager.hand_in(ok=True, unchecked=[1])
    result = recommend(store, manager.run)
    assert result.best is None
    assert "have an unverified criterion" in result.reason
