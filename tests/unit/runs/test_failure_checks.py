"""What follows from a reading of a failing test."""

import pytest
from folkmoot.actors.agents.control_tools.reports import Reading
from folkmoot.actors.runs.verifying.failures import conclusion_of

REQUIREMENT = "Add `double(n)`. It returns twice\nthe number, and 0 for None."


@pytest.mark.parametrize(
    ("finding", "quote", "is_old", "conclusion"),
    [
        ("required", "the number", False, "unchecked"),
        ("required", "it returns twice the number", False, "required"),
        ("required", '"It returns … 0 for None"', False, "required"),
        ("required", "It returns thrice the number", False, "unchecked"),
        ("required", "...", False, "unchecked"),
        ("required", "a", False, "unchecked"),
        ("required", "", False, "unchecked"),
        ("test_invented", "", False, "invented"),
        ("criterion_invented", "", False, "invented"),
        ("contradicted", "0 for None", False, "invented"),
        ("other_names", "", False, "untestable"),
        ("contradicted", "0 for None", True, "superseded"),
        ("contradicted", "1 for None", True, "required"),
        ("test_invented", "0 for None", True, "required"),
    ],
)
def test_only_the_requirements_own_words_decide(finding, quote, is_old, conclusion):
    reading = Reading(test=1, finding=finding, quote=quote, reason="Because.")
    assert conclusion_of(reading, REQUIREMENT, is_old=is_old) == conclusion
