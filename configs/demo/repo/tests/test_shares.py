import pytest
from splitbill.shares import split_evenly


def test_odd_cents_go_to_the_first_named():
    assert split_evenly(1000, ["ana", "bo", "cy"]) == {"ana": 334, "bo": 333, "cy": 333}


def test_somebody_must_pay():
    with pytest.raises(ValueError):
        split_evenly(1000, [])
