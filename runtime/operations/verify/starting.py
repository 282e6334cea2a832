"""Starting a verification."""

from typing import Annotated

import msgspec

from ...config.settings import Overrides
from ..base import Operation
from ..runs.starting import Started


class StartVerification(Operation[Started], frozen=True):
    """Judge a change that exists already. With no `heads` and no `patch`, it is the folder's."""

    ROUTE = "POST /api/verifications"
    NEEDS = "start"
    WAKES = True
    repo: Annotated[str, msgspec.Meta(description="An absolute path, in a git repository.")]
    requirement: Annotated[str, msgspec.Meta(description="With none, no model is called.")] = ""
    base: Annotated[str, msgspec.Meta(description="A git ref. By default, the main branch.")] = ""
    heads: Annotated[list[str], msgspec.Meta(description="Git refs, each a change.")] = []
    patch: Annotated[bytes | None, msgspec.Meta(description="A change to the base.")] = None
    patch_name: str = ""
    fix: Annotated[bool, msgspec.Meta(description="Have a coder repair what fails.")] = False
    choices: Overrides = Overrides()
