"""`--issue`, `--pr` and `--comment`. The forge's client is slow to import, so that waits for use."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...storage.errors import Error
from ...storage.files import git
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


def fetch_pull_request(url: str, folder: str, *, to_comment: bool) -> "Submitted":
    from ..forge import reading

    return reading.fetch_pull_request(url, Path(folder), to_comment=to_comment)


def read_pull_request(terminal: Terminal, submitted: "Submitted") -> "Requirement":
    from ..forge import reading

    return _noted(terminal, reading.requirement_of(submitted))


def _noted(terminal: Terminal, requirement: "Requirement") -> "Requirement":
    for note in requirement.notes:
        terminal.say(note, "yellow")
    return requirement


def commit_of(folder: str, ref: str) -> str:
    """Return the commit that `ref` names now."""
    asking = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    commit = git.run(Path(folder), *asking).stdout.decode().strip()
    if not commit:
        raise Error(f"There is no commit {ref!r} in {folder}.")
    return commit


def comment(terminal: Terminal, submitted: "Submitted", commit: str, report: Verification) -> None:
    """Put the verdict on `commit` in the one comment on the pull request."""
    from ..forge import commenting

    try:
        commented = commenting.keep_comment(submitted, commit, markdown(report))
    except Error as error:
        verdict = OUTCOME_WORDS[report.verdict].lower()
        error.message = f"The change is {verdict}, but that is not posted. {error.message}"
        error.hint = f"{error.hint} To see it again: folkmoot report {report.run}".strip()
        raise
    if commented.is_overtaken:
        terminal.say(f"{commented.url} is about a newer commit, and stays as it is.", "yellow")
    else:
        terminal.say(f"Commented: {commented.url}")
