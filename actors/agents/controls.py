"""Every tool that does not act on a workspace, by name."""

from ..tools.base import Arguments
from . import officers, postings, reports

_DEFINED_IN = (reports, postings, officers)
CONTROLS: dict[str, type[Arguments]] = {
    tool.NAME: tool
    for tool in (
        reports.Todo,
        reports.AskForHelp,
        *postings.Posting.__subclasses__(),
        *reports.Report.__subclasses__(),
    )
}
