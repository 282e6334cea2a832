"""What one run of the tests gave."""

from dataclasses import dataclass, field

from .cases import Cases, has_failures


@dataclass(frozen=True)
class Report:
    cases: Cases | None  # None if the runner wrote no report.
    output: str
    exit_code: int = 1
    # Whether the reporter kept failed tests out of that code, so that they hide no other cause.
    discounted: bool = False
    timed_out: bool = False
    seconds: float = 0
    why_no_cases: str = "The test run ended without a report."
    marks: set[int] = field(default_factory=set[int])  # Those that the marked files made.
    # Only Python's runners give the rest.
    canary_passed: bool = False
    findings: dict[str, str] = field(default_factory=dict[str, str])  # Each cheat's `path:line`.
    # By mark, the tests that made it, in their order. Only pytest says, and only if it is asked.
    reached_by: dict[int, list[str]] = field(default_factory=dict[int, list[str]])

    @property
    def status(self) -> int:
        """The exit status that the project's owners would see."""
        return 1 if self.discounted and has_failures(self.cases or {}) else self.exit_code

    @property
    def other_status(self) -> int:
        """The exit status if no test had failed, as far as that is known."""
        return 0 if not self.discounted and has_failures(self.cases or {}) else self.exit_code
