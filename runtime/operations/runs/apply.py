"""Applying a run's accepted work."""

from typing import Annotated

import msgspec

from ....actors.user_files.requests import Deliver, Delivered, Export, Form
from ..base import Caller, Operation

TestsOnly = Annotated[bool, msgspec.Meta(description="The blind tests alone, accepted or not.")]


class Apply(Operation[Delivered], frozen=True):
    """Bring a run's accepted work into its directory, onto a git branch, or out as a patch."""

    ROUTE = "POST /api/runs/{run}/apply"
    NEEDS = "manage"
    run: str
    form: Form = "files"
    branch: str = ""
    dry_run: bool = False
    tests_only: TestsOnly = False

    def perform(self, caller: Caller) -> Delivered:
        run = caller.run(self.run).id
        request = Deliver(run, self.form, self.branch, self.dry_run, tests_only=self.tests_only)
        return caller.ask_user_files(request, Delivered, run)


class ExportPatch(Operation[Delivered], frozen=True):
    """Give a run's accepted work, with its blind tests, as a patch for `git apply`."""

    ROUTE = "GET /api/runs/{run}/patch"
    NEEDS = "view"
    run: str
    tests_only: TestsOnly = False

    def perform(self, caller: Caller) -> Delivered:
        run = caller.run(self.run)
        snapshot = run.accepted.snapshot if run.accepted else ""
        for area in ("code", "tests"):
            caller.authorise_read(area, run.id, snapshot)
        request = patch_request(caller, run.id, tests_only=self.tests_only)
        return caller.ask_user_files(request, Delivered, run.id)


def patch_request(
    caller: Caller, id: str, *, line: bool = False, tests_only: bool = False
) -> Deliver | Export:
    """Return the request for a patch. Only one that an owner takes counts as a delivery."""
    if caller.is_owner:
        return Deliver(id, "patch", line=line, tests_only=tests_only, untested=True)
    return Export(id, line, tests_only)
