"""Every tool that does not act on a workspace, by name."""

from ...tools.base import Arguments
from . import board_tools, commander_tools, reports

# `__subclasses__` finds only the tools of modules that have been imported.
_DEFINED_IN = (reports, board_tools, commander_tools)
CONTROLS: dict[str, type[Arguments]] = {
    tool.NAME: tool
    for tool in (
        reports.Todo,
        reports.AskForHelp,
        *board_tools.BoardTool.__subclasses__(),
        *reports.Report.__subclasses__(),
    )
}
