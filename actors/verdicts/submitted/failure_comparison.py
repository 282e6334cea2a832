"""Comparing a test's failure on a change with its failure on the base's code."""

import posixpath

from ...parsing.assertions import steps_of
from ...parsing.blocks import Block
from ..runners.cases import Case, frames_of


def breaks_an_earlier_assertion(test: Block, on_change: Case, on_base: Case) -> bool:
    """Whether `test` fails on the change at an assertion that it gets past on the base."""
    line_on_change = _first_line_in(test, on_change)
    line_on_base = _first_line_in(test, on_base)
    return any(
        step.asserts and line_on_change in step.lines and line_on_base >= step.lines.stop
        for step in steps_of(test.node)
    )


def _first_line_in(test: Block, case: Case) -> int:
    """Return the first line of `test` that a failure names, or 0. Go names no folder."""
    name = posixpath.basename(test.path)
    last = test.node.end_point.row + 1
    lines = (line for path, line in frames_of(case) if posixpath.basename(path) == name)
    return min((line for line in lines if test.line <= line <= last), default=0)
