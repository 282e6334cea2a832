"""What a caller is told of an exception."""

import errno

import pytest
from folkmoot.runtime import mcp_server
from folkmoot.runtime.http import errors
from folkmoot.runtime.operations import scratch_edits
from folkmoot.runtime.problems import Problem, to_problem
from folkmoot.storage.errors import Conflict, coded
from litestar.exceptions import NotFoundException


def test_an_error_keeps_its_code_its_words_and_its_facts(caplog):
    facts = {"valid_transitions": ["claimed"]}
    problem = to_problem(coded("conflict", "No \udcff.", "Claim it.", facts))
    assert problem == Problem("conflict", "No \\udcff.", "Claim it.", ["claimed"])
    assert problem.facts == facts
    assert not caplog.records


@pytest.mark.parametrize(
    ("error", "code"),
    [(OSError(errno.EACCES, "Permission denied", "a.txt"), "invalid"), (KeyError("x"), "fault")],
)
def test_mcp_gives_the_code_that_http_gives(error, code):
    assert errors.describe(error).problem.error == code
    assert mcp_server._failed_call(error).meta == {"folkmoot/error": code}


def test_a_fault_is_logged_and_http_does_not_tell_its_cause(caplog):
    fault = ValueError("a private value")
    answer = errors.describe(fault)
    assert answer.status == 500
    assert "private" not in answer.problem.detail + answer.problem.hint
    assert [record.exc_info[1] for record in caplog.records] == [fault]
    assert to_problem(fault).detail == "ValueError: a private value"


def test_only_the_api_points_to_the_list_of_routes():
    assert b"GET /openapi.json" in errors.to_response(NotFoundException()).content
    assert errors.describe(NotFoundException()).problem.hint == ""


def test_a_request_that_only_needs_confirming_names_the_field():
    with pytest.raises(Conflict) as refusal:
        scratch_edits.require_none({"main": ["calc.py"]})
    problem = to_problem(refusal.value)
    assert problem.error == "conflict"
    assert problem.facts == {"confirm_with": ["drop_edits"]}
