"""Showing the runtime's advice on a page: each command becomes a link to the button that does it.

Errors, notices and suspensions are worded once, for the terminal. They write a command in
backticks, or after a colon at the end of a line. `tests/unit/test_page_text.py` fails for advice
in the source that has no entry here.

A command only ever becomes a link, and never an action, since such text can quote a model.
"""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from ..operations.names import Names, Piece


class Control(NamedTuple):
    """Where a page offers what a command does."""

    label: str
    page: str = ""  # `{id}` takes the command's first argument. A `#name` opens that dialog.


# By a command's first words, and then an option if that matters. The first that fits is taken.
COMMANDS = {
    "agent list": Control("the agents", "/agents"),
    "apply --markers": Control("“Write conflict markers”", "/runs/{id}/apply"),
    "apply --patch": Control("apply the run's “Patch”", "/runs/{id}"),
    "apply": Control("“Apply”", "/runs/{id}/apply"),
    "approvals": Control("the permission requests", "/permissions"),
    "check": Control("“Check the store”", "/settings#upkeep"),
    "demo": Control("“Watch the demo”", "/#demo"),
    "gc": Control("“Free space”", "/settings#upkeep"),
    "goal budget": Control("the goal's “Budget”", "/goals/{id}#budget"),
    "goal list": Control("the goals", "/goals"),
    "goal plan": Control("the goal's plan", "/goals/{id}"),
    "lesson list": Control("the lessons", "/lessons"),
    "meeting decide --budget": Control("“Adjust the strategy”", "/meetings/{id}#adjust-strategy"),
    "meeting decide": Control("the meeting room", "/meetings/{id}"),
    "meeting list": Control("what needs you", "/"),
    "meeting open": Control("“Call a meeting”", "/runs/{id}"),
    "meeting show --diff": Control("the scratch copy", "/meetings/{id}/scratch"),
    "meeting show": Control("the meeting room", "/meetings/{id}"),
    "project add": Control("“Add a project”", "/projects#add"),
    "project list": Control("the projects", "/projects"),
    "project set": Control("the project's settings", "/projects"),
    "project": Control("the project's page", "/projects/{id}"),
    "resume": Control("“Resume”", "/runs/{id}"),
    "run --continue": Control("“Follow up”", "/runs/{id}#follow-up"),
    "skill list": Control("the skills", "/lessons#skills"),
    "status": Control("the run's page", "/runs/{id}"),
    "task list": Control("the board", "/board"),
    "task revert": Control("the task's “Revert”", "/tasks/{id}#revert"),
    "task": Control("the task's page", "/tasks/{id}"),
    "trust": Control("“Trust a repository”", "/trust?repo={id}"),
    "user list": Control("the people", "/settings#users"),
}
GROUPS = ("project", "task")  # Their second word is a verb, and no argument.
# What the forms call each option.
OPTIONS = {
    "--agent": "the coding agent",
    "--allow": "“Allow the step”",
    "--budget": "budget",
    "--drop-edits": "“Drop the scratch edits”",
    "--edits": "“Write the scratch edits”",
    "--git-branch": "“Commit to a git branch”",
    "--keep-merged": "“Keep the merged work”",
    "--model": "the model",
    "--overrule": "“Reverse their decision”",
    "--prompt": "the text box",
    "--replace": "“Take its files as they are”",
    "--target": "“Target”",
    "--untested": "“Deliver it untested”",
    "--yes": "“Go on all the same”",
    "--without-work": "“Make it done”",
}
_COMMAND = re.compile(r"`folkmoot ([^`\n]{1,1000})`|(?<=: )folkmoot ([^`\n]{1,1000})$", re.M)
_OPTION = re.compile(r"(?<!\S)(?P<verb>(?:[Aa]dd|[Pp]ass) )?(?P<name>--[a-z]+(?:-[a-z]+)*)")


def in_text(text: str, names: Names) -> Iterator[Piece]:
    """Split the runtime's `text` into plain stretches, and links for its commands and ids."""
    position = 0
    for match in _COMMAND.finditer(text):
        yield from names.pieces(text[position : match.start()])
        # What no page does stays as it must be typed.
        yield _link(match[1] or match[2], names) or Piece(match[0])
        position = match.end()
    yield from names.pieces(text[position:])


def in_error(text: str, names: Names) -> list[Piece]:
    """As `in_text`, and with options too. Other text may be about the options of users' code."""
    return [
        piece if _is_kept_whole(piece) else Piece(_OPTION.sub(_option_label, piece.text))
        for piece in in_text(text, names)
    ]


def _is_kept_whole(piece: Piece) -> bool:
    return bool(piece.page) or piece.text.startswith(("folkmoot ", "`folkmoot "))


def _option_label(option: re.Match[str]) -> str:
    label = OPTIONS.get(option["name"], option["name"])
    verb = option["verb"] or ""
    if verb and label.startswith("“"):  # That of a control, which is not typed.
        verb = "Choose " if verb.istitle() else "choose "
    return verb + label


def _link(command: str, names: Names) -> Piece | None:
    try:
        words = shlex.split(command.partition(" | ")[0])
    except ValueError:
        return None
    options = [word for word in words if word.startswith("--")]
    others = [word for word in words if word not in options]
    for key, control in COMMANDS.items():
        verb, _, option = key.partition(" --")
        length = len(verb.split())
        if others[:length] != verb.split() or (option and f"--{option}" not in options):
            continue
        arguments = others[length + 1 :] if key in GROUPS else others[length:]
        return Piece(control.label, _page(control, arguments, names))
    return None


def _page(control: Control, arguments: list[str], names: Names) -> str:
    """Return the control's page, or "" if the command does not say whose it is."""
    if "{id}" not in control.page:
        return control.page
    if not arguments or arguments[0].isupper():  # A placeholder, such as RUN.
        return ""
    id = quote(arguments[0], safe="")
    if control.page.endswith("/apply") and not names.find(arguments[0][:100]):
        return f"/projects/{id}"  # `apply` takes a project too.
    return control.page.format(id=id)
