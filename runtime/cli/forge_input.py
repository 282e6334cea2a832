"""`--issue`, `--pr` and `--comment`. The forge's client is slow to import, so it comes late."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...storage.errors import Error
from ..config.settings import Overrides
from ..operations.verify.markdown import markdown
from ..operations.verify.records import OUTCOME_WORDS, Verification
from .terminal import Terminal

if TYPE_CHECKING:
    from ..forge.reading import Requirement, Submitted

issue_option = click.option(
    "--issue", metavar="URL", help="Read the requirement from an issue on GitHub or Gitea."
)


def read_issue(terminal: Terminal, url: str) -> "Requirement":
    from ..forge import reading

    return _noted(terminal, reading.read_issue(url))


def fetch_pull_request(
    terminal: Terminal, url: str, repo: str, head: str, *, to_comment: bool
) -> "Submitted":
    from ..forge import reading

    folder = Path(terminal.local_path(repo))
    return reading.fetch_pull_request(url, folder, head, to_comment=to_comment)


def read_pull_request(terminal: Terminal, submitted: "Submitted") -> "Requirement":
    from ..forge import reading

    return _noted(terminal, reading.requirement_of(submitted))


def _noted(terminal: Terminal, requirement: "Requirement") -> "Requirement":
    for note in requirement.notes:
        terminal.say(note, "yellow")
    return requirement


def guarded_against(terminal: Terminal, submitted: "Submitted", overrides: Overrides) -> Overrides:
    """Keep the person's variables and secret files from a fork's code, which may be anyone's."""
    if not submitted.is_from_fork:
        return overrides
    terminal.say("It comes from a fork, so tests.pass_env and tests.bind do not count.")
    return Overrides({"tests": {"pass_env": [], "bind": []}}).over(overrides)


def comment(terminal: Terminal, submitted: "Submitted", report: Verification) -> None:
    """Put the verdict in the one comment on the pull request."""
    from ..forge import commenting

    try:
        commented = commenting.keep_comment(submitted, markdown(report))
    except Error as error:
        verdict = OUTCOME_WORDS[report.verdict].lower()
        error.message = f"The change is {verdict}, but that is not posted. {error.message}"
        error.hint = f"{error.hint} To see it again: folkmoot report {report.run}".strip()
        raise
    if commented.is_overtaken:
        terminal.say(f"{commented.url} is about a newer commit, and stays as it is.", "yellow")
    else:
        terminal.say(f"Commented: {commented.url}")
