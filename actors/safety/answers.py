"""Which answers fit a request for permission, and what may be granted more than once."""

from ...storage.errors import Error
from .approvals import Answer, Request


def require_fitting(request: Request, answer: Answer, password: str) -> None:
    """Raise unless `answer` and `password`, which is empty if there is none, fit the request."""
    allows = answer.outcome == "allowed"
    needs_password = allows and request.need.kind == "password"
    if needs_password != bool(password) or "\0" in password or "\n" in password:
        raise Error("A password, of one line, goes with allowing a request for one.")
    if answer.scope != "once" and (needs_password or request.task or not allows):
        raise Error("Only the network or a path can be granted for more than once.")
    if answer.scope == "once" and (answer.patterns or answer.seconds):
        raise Error("A pattern or an expiry needs a grant.", "Allow it for the run, or always.")
