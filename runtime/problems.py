"""What a caller is told of an exception: in the terminal, on the socket, over HTTP and by MCP."""

import logging

import msgspec

from ..storage.errors import Error, explain
from ..storage.text import clean

log = logging.getLogger(__name__)


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    error: str  # A code, for programs.
    detail: str
    hint: str
    valid_transitions: list[str] | None = None  # After an illegal move of a task.
    confirm_with: list[str] | None = None  # The fields that, if true, let the request through.

    @property
    def facts(self) -> dict[str, list[str]]:
        facts = {"valid_transitions": self.valid_transitions, "confirm_with": self.confirm_with}
        return {name: values for name, values in facts.items() if values is not None}


def to_problem(error: Exception, *, hide_cause: bool = False, log_name: str = "the log") -> Problem:
    """Describe `error`. Any but an `Error` or an `OSError` is a fault in Folkmoot, and is logged.

    With `hide_cause`, only the log says what the fault was.
    """
    if isinstance(error, Error):
        return Problem(
            error.code,
            clean(error.message),
            clean(error.hint),
            valid_transitions=error.facts.get("valid_transitions"),
            confirm_with=error.facts.get("confirm_with"),
        )
    if isinstance(error, OSError):
        return Problem(Error.code, f"{explain(error)}.", "")
    log.error("A call failed", exc_info=error)
    if hide_cause:
        return Problem("fault", "This is a fault in Folkmoot.", "The service's log has the cause.")
    hint = f"This is a fault in Folkmoot, unless `folkmoot check` finds damage. See {log_name}."
    return Problem("fault", explain(error), clean(hint))
