"""Keeping the usual run of the tests short."""

import pytest


def heavy(*cases):
    """Parameters that only `pytest -m heavy` tries."""
    return [pytest.param(case, marks=pytest.mark.heavy) for case in cases]
