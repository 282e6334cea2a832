"""Saving a file from an editor, in a person's folder or in a meeting's scratch copy."""

from typing import Annotated

import msgspec

from ....actors.tools.base import Result
from ....actors.tools.files import Save
from ....actors.user_files.requests import TryOut, UseTool
from ....storage.errors import Conflict, Error
from ...config.settings import Overrides
from ...launch.configuring import configure
from ..base import Caller, Operation
from ..edits import Seen
from ..finding import find_run_meeting
from ..meetings.taking_part import announce_edit


class Saved(msgspec.Struct, frozen=True):
    path: str
    version: str


class Saving(Operation[Saved], frozen=True, kw_only=True):
    path: Annotated[str, msgspec.Meta(max_length=4096)]
    text: str = ""
    seen: Seen = {}

    def arguments(self) -> bytes:
        """Return the tool's arguments. It compares the version in the same step as it writes."""
        version = self.seen.get("version", "")
        if self.seen.keys() - {"version"} or not isinstance(version, str):
            raise Error("For a file, `seen` takes only its `version`, as text.")
        return msgspec.json.encode(Save(self.path, self.text, version))

    def saved(self, result: Result) -> Saved:
        if not result.ok:
            raise Conflict(result.output)
        return Saved(self.path, result.output)


class SaveFile(Saving, frozen=True, kw_only=True):
    """Create a file beneath `dir` or, given the `version` that was seen, replace one."""

    ROUTE = "POST /api/folders"
    NEEDS = "manage"
    dir: str

    def perform(self, caller: Caller) -> Saved:
        # This reads no settings, so it can fix a broken folkmoot.toml.
        folder = caller.folder(self.dir)
        settings = configure(caller.runtime, folder, Overrides(files=False)).settings
        request = UseTool(Save.NAME, caller.store.put(self.arguments()), settings)
        return self.saved(caller.ask_user_files(request, Result))


class SaveScratchFile(Saving, frozen=True, kw_only=True):
    """Create a file in a meeting's scratch copy of a branch or, given the `version` that was seen,
    replace one."""

    ROUTE = "POST /api/meetings/{meeting}/scratch/{branch}"
    NEEDS = "decide"
    meeting: str
    branch: str

    def perform(self, caller: Caller) -> Saved:
        meeting = find_run_meeting(caller, self.meeting)
        request = TryOut(meeting.id, self.branch.lower(), Save.NAME, self.arguments().decode())
        saved = self.saved(caller.ask_user_files(request, Result, meeting.run))
        announce_edit(caller, meeting, request.branch)
        return saved
