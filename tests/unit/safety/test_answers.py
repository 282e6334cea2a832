"""Which answers fit a permission request."""

import pytest
from folkmoot.actors.safety.answers import require_fitting
from folkmoot.actors.safety.approvals import Answer, Need, Request
from folkmoot.storage.errors import Error


def refusal(need, outcome="allowed", password="", task="", **fields):
    """Return why the answer does not fit, or None if it does."""
    request = Request(
        id="q", run="r", branch="", agent="", command="make", need=Need(need), said="", time=0
    )
    request.task = task
    try:
        require_fitting(request, Answer(request="q", outcome=outcome, **fields), password)
    except Error as error:
        return error.message
    return None


def test_a_password_goes_only_with_allowing_a_request_for_one():
    assert refusal("password", password="sesame") is None
    assert refusal("password", "denied") is None
    assert "A password" in refusal("password")
    assert "A password" in refusal("password", "denied", password="sesame")
    assert "A password" in refusal("network", password="sesame")


@pytest.mark.parametrize("password", ["two\nlines", "nul\0"])
def test_a_password_is_one_line(password):
    assert "of one line" in refusal("password", password=password)


@pytest.mark.parametrize("scope", ["run", "always"])
def test_only_the_network_or_a_path_is_granted_more_than_once(scope):
    assert refusal("network", scope=scope) is None
    assert refusal("write", scope=scope) is None
    assert "more than once" in refusal("password", password="sesame", scope=scope)
    assert "more than once" in refusal("approval", task="a", scope=scope)
    assert "more than once" in refusal("network", "denied", scope=scope)


@pytest.mark.parametrize("limit", [{"patterns": ["make *"]}, {"seconds": 60}])
def test_a_pattern_or_an_expiry_needs_a_grant(limit):
    assert "needs a grant" in refusal("network", **limit)
    assert refusal("network", scope="run", **limit) is None
