"""Telling a person where a project's accepted changes stand."""

from rich.console import RenderableType

from ..operations import labels
from ..operations.board.main_line_views import ChangeView, LineView
from . import drawing
from .terminal import plain


def draw(line: LineView) -> list[RenderableType]:
    parts: list[RenderableType] = []
    if line.problem:
        parts.append(plain(f"{line.problem} This is the main line as it was last seen.", "red"))
    changes = [*reversed(line.earlier), *line.changes]
    if changes:
        rows = ((change.name, _standing(change), change.title) for change in changes)
        parts.append(drawing.table("Change", "State", "Title", rows=rows))
    if files := drawing.changed_files(line.added, line.modified, line.removed):
        parts += [plain(f"\nThe folder lacks these. Next: folkmoot apply {line.project}"), *files]
    elif not any(change.conflicts for change in line.changes):
        parts.append("The folder has all of the main line.")
    for change in line.changes:
        if change.conflicts:
            parts.append(plain(_ways_on(line.project, change), "yellow"))
    return parts


def _standing(change: ChangeView) -> str:
    text = labels.CHANGES[change.state].text
    if change.commit:
        return f"{text} in {change.commit[:10]}"
    if change.branch and change.state == "waiting":
        return f"On the branch {change.branch}, not merged"
    return text


def _ways_on(project: str, change: ChangeView) -> str:
    paths = ", ".join(change.conflicts)
    sync = f"folkmoot project sync {project}"
    if change.state == "marked":
        return f"\n{change.name} has conflict markers in {paths}. Edit them out, then: {sync}"
    resolve = f"folkmoot project resolve {project} {change.name}"
    ways = [f"Merge it yourself:   folkmoot apply {project} --task {change.name} --markers"]
    if change.task and not change.is_revert:
        ways.append(f"Have it done again:  {resolve} redo")
    ways.append(f"Keep your files:     {resolve} delivered")
    ways.append(f"Or change them, and: {sync}")
    heading = f"\n{change.name} conflicts with your files in {paths}. The project's tasks wait."
    return "\n  ".join([heading, *ways])
